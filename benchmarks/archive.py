"""Measure `predict` on what an archive holds: its codecs, its motion, its speed and its memory.

scripts/run python benchmarks/archive.py codecs | paths | speed VIDEO | memory
scripts/run python benchmarks/archive.py robot JIGSAWS --out DIR
"""

import argparse
import csv
import tempfile
import time
from collections import defaultdict, deque
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
import psutil

from surgtool_detector import Detection, Detector, Keypoint, Result
from surgtool_detector.archive.recordings import named_recordings
from surgtool_detector.archive.run import Job, predict_many, predict_one
from surgtool_detector.core.geometry import resize
from surgtool_detector.data.labels import read_table
from surgtool_detector.data.sources import open_source, video_writer
from surgtool_detector.inference.offline import detect, weights_named
from surgtool_detector.synthetic import Scene

CODECS = {
    'H.264': ('.mp4', 'libx264', 'yuv420p', {'crf': '18'}),
    'MPEG-2': ('.mpg', 'mpeg2video', 'yuv420p', {'b': '8M'}),
    'DV': ('.dv', 'dvvideo', 'yuv420p', {}),
    'ProRes': ('.mov', 'prores_ks', 'yuv422p10le', {}),
    'AV1': ('.mkv', 'libsvtav1', 'yuv420p', {'crf': '20', 'preset': '10'}),
}
ARMS = {'left': 'PSM2', 'right': 'PSM1'}
NOISE = 5
"""Grey levels."""


def encode(path, pictures, codec, pixels, options, interlaced):
    """Write PAL video, with the bottom field first if it is interlaced."""
    with av.open(str(path), 'w') as container:
        fields = {'flags': '+ildct+ilme', 'field_order': 'bb'} if interlaced else {}
        stream = container.add_stream(codec, 25, options=options | fields)
        context, graph = stream.codec_context, av.filter.Graph()
        context.width, context.height, context.pix_fmt = 720, 576, pixels
        filters = ('setfield', 'bff' if interlaced else 'prog'), ('format', pixels), ('buffersink',)
        source = graph.add_buffer(None, 720, 576, 'rgb24', time_base=Fraction(1, 25))
        graph.link_nodes(source, *(graph.add(*each) for each in filters)).configure()
        for index, rgb in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(rgb, 'rgb24')
            frame.pts = index
            graph.push(frame)
            container.mux(stream.encode(graph.pull()))
        container.mux(stream.encode(None))


def codecs(detector, scratch):
    """Print how far each codec moves the tips of still scenes from those of progressive H.264."""
    errors, same = defaultdict(list), defaultdict(list)
    for seed in range(4):
        still, reference = Scene(seed, (720, 576)).frame(10)[0], None
        for name, (suffix, *settings) in CODECS.items():
            for interlaced in (False, True)[: 1 if name == 'AV1' else 2]:
                encode(path := scratch / f'still{suffix}', [still] * 8, *settings, interlaced)
                frames = open_source(path).frames()
                tips = [{d.id: d.tip for d in detect(detector, f).detections} for f in frames]
                reference, key = reference or tips, f'{name}{" interlaced" * interlaced}'
                for ours, theirs in zip(tips, reference, strict=True):
                    seen = [{id for id, tip in each.items() if tip} for each in (ours, theirs)]
                    same[key].append(ours.keys() == theirs.keys() and seen[0] == seen[1])
                    errors[key] += [length([ours[i], theirs[i]]) for i in seen[0] & seen[1]]
    for key, own in errors.items():
        print(
            f'{key}: the same ids and tips in {sum(same[key])} of {len(same[key])} frames; '
            f'tips move {np.median(own):.2f} px, at most {max(own):.2f}'
        )


def length(points):
    """Return a path's length. A step to or from a NaN does not count."""
    return np.nansum(np.linalg.norm(np.diff(points, axis=0), axis=1))


def summary_of(folder):
    with (folder / 'summary.csv').open() as file:
        return {(row['recording'], row['id']): row for row in csv.DictReader(file)}


def tips_of(frames, id):
    return [next((d.tip for d in each if d.id == id and d.tip), (np.nan,) * 2) for each in frames]


def paths(detector, scratch):
    """Print each path's length against the truth, on noisy clips that move or stand still."""
    rng = np.random.default_rng(0)
    for seed in range(3, 8):
        scene, labels = Scene(seed), []
        still = scene.frame(10)[0]
        with (
            video_writer(scratch / 'moving.mp4', scene.fps) as write_moving,
            video_writer(scratch / 'still.mp4', scene.fps) as write_still,
        ):
            for index in range(360):
                rgb, instruments = scene.frame(index)
                noise = NOISE * rng.standard_normal(rgb.shape, np.float32)
                write_moving((rgb + noise).clip(0, 255).astype(np.uint8))
                write_still((still + noise).clip(0, 255).astype(np.uint8))
                labels.append(instruments)
        job = Job(open_source, lambda: detector)
        predict_many(job, named_recordings([scratch]), out := scratch / 'out')
        rows, table = summary_of(out), read_table(out / 'moving/detections.csv', labels=False)
        for id in ARMS:
            # A scene stops labelling an instrument that leaves before the model stops seeing it.
            in_view = [any(d.id == id for d in frame.instruments) for frame in table]
            true = [scene.tip(id, i) if seen else (np.nan,) * 2 for i, seen in enumerate(in_view)]
            truth, labelled = length(true), length(tips_of(labels, id))
            raw = length(tips_of((frame.instruments for frame in table), id))
            moving, rest = (float(rows[n, id]['path_length'] or 'nan') for n in ('moving', 'still'))
            print(
                f'scene {seed}, {id}: {truth:.0f} px while detected; raw {raw / truth - 1:+.1%}, '
                f'summary {moving / truth - 1:+.1%} ({moving / labelled - 1:+.1%} of the labelled '
                f'path); still, {rest / moving:.1%} of that',
                flush=True,
            )


def robot(detector, jigsaws, out, weights):
    """Print how the summary correlates with the robot's own record of the same trials."""
    files = sorted((jigsaws / 'kinematics').glob('*.csv'))
    videos = {file.stem: jigsaws / f'videos/{file.stem}.avi' for file in files}
    predict_many(
        Job(open_source, lambda: detector, settings=record(detector, weights)), videos, out
    )
    rows, pairs = summary_of(out), []
    for file in files:
        with file.open() as text:
            poses = list(csv.DictReader(text))
        for id, arm in ARMS.items():
            own = [[float(row[axis]) for axis in 'xyz'] for row in poses if row['arm'] == arm]
            pairs.append((float(rows[file.stem, id]['path_length']), length(own)))
    for name, own in (('arms', np.array(pairs)), ('trials', np.reshape(pairs, (-1, 2, 2)).sum(1))):
        print(f'path lengths of {len(own)} {name}: r = {np.corrcoef(own.T)[0, 1]:.3f}')


def record(detector, weights):
    return weights_named(weights) | {'threshold': detector.threshold}


def speed(detector, video, scratch):
    """Print the cost of decoding, of the model and of `predict`, each the best of three in turn."""
    for size, count in (((640, 480), 600), ((1920, 1080), 120)):
        with video_writer(path := scratch / 'clip.mp4', 30) as write:
            for frame in islice(open_source(video).frames(), count):
                write(resize(frame.rgb, size))
        costs = defaultdict(list)
        for _ in range(3):
            costs['decoding'].append(cost_of(deque, open_source(path).frames(), 0))
            costs['the model'].append(model_cost(detector, path))
            job = Job(open_source, lambda: detector)
            costs['predict'].append(cost_of(predict_one, job, path, scratch / 'out'))
        (wall, cpu, own) = np.transpose([np.min(each, 0) for each in costs.values()]) * 1e3 / count
        for name, ms, busy in zip(costs, wall, cpu, strict=True):
            print(f'{size[1]}p, {name}: {ms:.2f} ms a frame, and {busy:.2f} ms of CPU time')
        print(
            f'{size[1]}p: predict runs at {max(wall[:2]) / wall[2]:.0%} of the slower, and adds '
            f"{own[2] - own[1]:.2f} ms of CPU time to the model's thread",
            flush=True,
        )


def cost_of(function, *arguments):
    """Return a call's seconds: on the clock, of all threads' CPU time, and of this thread's."""
    clocks = time.perf_counter, time.process_time, time.thread_time
    before = [clock() for clock in clocks]
    function(*arguments)
    return np.subtract([clock() for clock in clocks], before)


def model_cost(detector, path):
    """Time the detector alone, on frames that are decoded beforehand, 60 at a time."""
    cost, frames = 0, open_source(path).frames()
    while batch := list(islice(frames, 60)):
        cost += cost_of(deque, (detect(detector, frame) for frame in batch), 0)
    return cost


class StandIn:
    """In place of a model, waits and gives two moving skeletons. It notes the process's memory."""

    classes, has_tips = tuple(ARMS), True

    def __init__(self, every=10**9, seconds=0.0):
        self.calls, self.every, self.seconds, self.megabytes = 0, every, seconds, []

    def reset(self):
        pass

    def __call__(self, rgb, stamp):
        self.calls += 1
        time.sleep(self.seconds)
        if self.calls % self.every == 0:
            self.megabytes.append(round(psutil.Process().memory_info().rss / 1e6, 1))
        x, gape = 30 + 20 * np.sin(stamp), 4 + 4 * np.sin(2 * stamp)
        places = {'tip': (x, 9), 'jaw1': (x - gape, 9), 'jaw2': (x + gape, 9), 'hinge': (x, 29)}
        points = {name: Keypoint(*place, 1) for name, place in places.items()}
        found = [Detection(name, (9, 9, 50, 30), points, 0.9, name) for name in ARMS]
        return Result(found, np.zeros((2, 8, 8), np.float32))


def memory(scratch):
    """Print the resident memory at each fifth of a run, with 64x48 frames and no model."""
    rgb = Scene(0, (64, 48)).frame(0)[0]
    for files, frames in ((200, 60), (1, 30 * 3600)):
        folder = scratch / f'{files} of {frames} frames'
        for number in range(files):
            with video_writer(folder / f'{number}.mp4', 30) as write:
                for _ in range(frames):
                    write(rgb)
        stand_in = StandIn(files * frames // 5)
        job = Job(open_source, lambda stand_in=stand_in: stand_in)
        predict_many(job, named_recordings([folder]), folder / 'out')
        print(f'{folder.name}, MB:', *stand_in.megabytes, flush=True)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('what', choices=['codecs', 'paths', 'robot', 'speed', 'memory'])
    parser.add_argument('data', type=Path, nargs='?', help='a video, or the JIGSAWS folder')
    parser.add_argument('--out', type=Path, help="keeps robot's results, for a rerun to skip")
    parser.add_argument('--weights')
    parser.add_argument('--wait', type=float, help='for speed: ms a frame, in place of the model')
    args = parser.parse_args()
    if args.wait is None and args.what != 'memory':
        model = Detector(args.weights)
    else:
        model = StandIn(seconds=(args.wait or 0) / 1000)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        {
            'codecs': lambda: codecs(model, scratch),
            'paths': lambda: paths(model, scratch),
            'robot': lambda: robot(model, args.data, args.out or scratch, args.weights),
            'speed': lambda: speed(model, args.data, scratch),
            'memory': lambda: memory(scratch),
        }[args.what]()
