"""Checks `evaluate` itself: against reference tools, across sources, and for its cost.

    python benchmarks/evaluation.py references LABELS [--weights FILE] [--any-class]
    python benchmarks/evaluation.py sources TABLE [--weights FILE] [--replay]
    python benchmarks/evaluation.py cost TABLE [--weights FILE]

`references` scores the model's detections with our code, pycocotools and py-motmetrics. `sources`
scores a table's one video as it is, as uncompressed MCAP and sqlite3 bags (in the temporary
folder), and with `--replay` through the node, which needs ROS. `cost` repeats the table's frames
and their detections up to 2,000 and 20,000, and times their scoring against the detector.
"""

import argparse
import shutil
import tempfile
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from time import perf_counter

from references import coco_ap, mot_identity
from rosbags.rosbag2 import StoragePlugin, Writer

from surgtool_detector import Detector
from surgtool_detector.core.records import MIN_SCORE
from surgtool_detector.data.bags.types import typestore
from surgtool_detector.data.labels import read_labels, table_writer
from surgtool_detector.data.messages.detections import make_header
from surgtool_detector.data.sources import open_source
from surgtool_detector.evaluation.evaluate import EvaluationConfig, evaluate
from surgtool_detector.evaluation.loaders import from_model
from surgtool_detector.evaluation.matching import Matches
from surgtool_detector.evaluation.metrics import score, summarise
from surgtool_detector.evaluation.report.page import render_report


def write_images(path, frames, storage):
    """Write the frames as an uncompressed bag of `sensor_msgs/Image`."""
    store, kind = typestore(), 'sensor_msgs/msg/Image'
    with Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()]) as writer:
        topic = writer.add_connection('/endoscope/image_raw', kind, typestore=store)
        for frame in frames:
            header = make_header(frame.stamp_ns, frame.frame_id, store.types.__getitem__)
            height, width = frame.rgb.shape[:2]
            image = store.types[kind](
                header, height, width, 'rgb8', 0, 3 * width, frame.rgb.ravel()
            )
            writer.write(topic, frame.stamp_ns, store.serialize_cdr(image, kind))
    return path


def detect(options):
    truth = read_labels([options.labels], split='test').frames
    detector = Detector(options.weights, threshold=MIN_SCORE)
    predictions = from_model(detector, truth, detector.default_threshold)
    return (
        truth,
        [predictions.detections[frame.source, frame.frame] for frame in truth],
        predictions,
    )


def references(options):
    truth, found, predictions = detect(options)
    if options.any_class:
        found = [[replace(each, instrument='any') for each in frame] for frame in found]
        truth = [
            replace(f, instruments=tuple(replace(each, instrument='any') for each in f.instruments))
            for f in truth
        ]
    ours = score(truth, found, predictions.threshold)
    for name, theirs in zip(('ap50', 'ap'), coco_ap(truth, found), strict=True):
        print(f'{name:12} ours {ours[name]:.6f}  pycocotools {theirs:.6f}')
    if len({frame.source for frame in truth}) == 1 and ours['idf1'] is not None:
        confident = [
            [each for each in frame if each.score >= predictions.threshold] for frame in found
        ]
        for name, theirs in zip(
            ('id_switches', 'idf1'), mot_identity(truth, confident), strict=True
        ):
            print(f'{name:12} ours {ours[name]:.6g}  py-motmetrics {theirs:.6g}')


def sources(options):
    truth = read_labels([options.labels]).frames
    (video,) = {frame.source for frame in truth}
    with tempfile.TemporaryDirectory() as scratch:
        table, bag = Path(scratch, 'labels.csv'), Path(scratch, 'bag')

        def show(name, source, replay=None):
            with table_writer(table) as write:
                for frame in truth:
                    write(source, frame.frame, frame.instruments)
            got = evaluate(
                EvaluationConfig([table], Path(scratch), replay=replay, weights=options.weights)
            )
            names = ('ap50', 'ap', 'idf1', 'tip_error', 'unanswered_frames')
            print(f'{name:8}', *(f'{each} {got[each] or 0:.6g} ' for each in names), flush=True)

        show('video', video)
        for storage in ('mcap', 'sqlite3'):
            show(storage, write_images(bag, open_source(video).frames(), storage))
            if options.replay and storage == 'mcap':
                show('replay', bag, options.replay)
            shutil.rmtree(bag)


def cost(options):
    truth, found, predictions = detect(options)
    per_frame = median(predictions.latencies) / 1000
    print(f'detector {per_frame * 1000:.2f} ms a frame, without decoding')
    for count in (2_000, 20_000):
        frames = [replace(f, frame=index) for index, f in enumerate(islice(cycle(truth), count))]
        repeated = list(islice(cycle(found), count))
        start = perf_counter()
        score(frames, repeated, predictions.threshold)
        seconds = perf_counter() - start
        print(f'{count:6} frames: scoring {seconds:.3f} s, {seconds / count / per_frame:.1%} of it')
    matches = Matches(truth, found, predictions.threshold)
    extras = {'label_files': [], 'detections_from': '', 'warnings': [], 'latency_ms': None}
    extras['weights'] = None
    start = perf_counter()
    render_report(summarise(matches) | extras, matches, predictions, None, None)
    print(f'report for the table as it is: {perf_counter() - start:.1f} s')


def main():
    checks = {check.__name__: check for check in (references, sources, cost)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('check', choices=checks)
    parser.add_argument('labels', type=Path)
    parser.add_argument('--weights', type=Path)
    parser.add_argument('--any-class', action='store_true')
    parser.add_argument('--replay', action='store_true')
    options = parser.parse_args()
    if options.replay:  # Before any work, because ROS from wheels restarts Python on import.
        from surgtool_detector.ros.tools.replay import replay

        options.replay = replay
    checks[options.check](options)


if __name__ == '__main__':
    main()
