"""Measure `predict` on what an archive holds: its codecs, its motion, its speed and its memory.

scripts/run python benchmarks/archive.py codecs | paths | speed VIDEO | memory
scripts/run python benchmarks/archive.py robot JIGSAWS --out DIR
"""

import argparse
import csv
import os
import tempfile
import time
from collections import defaultdict, deque
from fractions import Fraction
from functools import lru_cache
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
from surgtool_detector.inference.pipelined import PipelinedDetector
from surgtool_detector.synthetic import Scene

CODECS = {
    'H.264': ('.mp4', 'libx264', 'yuv420p', {'crf': '18'}),
    'MPEG-2': ('.mpg', 'mpeg2video', 'yuv420p', {'b': '8M'}),
    'DV': ('.dv', 'dvvideo', 'yuv420p', {}),
    'ProRes': ('.mov', 'prores_ks', 'yuv422p10le', {}),
    'AV1': ('.mkv', 'libsvtav1', 'yuv420p', {'crf': '20', 'preset': '10'}),
}
ARMS = {'left': 'PSM2', 'right': 'PSM1'}
CLIP = 240
"""Frames. In a scene's first clip only `left` leaves the view, and in its second only `right`."""
SPEED_FRAMES = 600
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
    # As root, SVT-AV1 leaves its caller at real-time priority, where it starves all else.
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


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
    tips = ([d.tip for d in each if d.id == id and d.tip] for each in frames)
    return np.array([own[0] if own else (np.nan, np.nan) for own in tips])


def paths(detector, scratch):
    """Print each path's length against the truth, on noisy clips that move or stand still."""
    rng = np.random.default_rng(0)
    for seed in range(3, 8):
        scene = Scene(seed)
        clips = {'first': range(CLIP), 'second': range(CLIP, 2 * CLIP), 'still': [10] * CLIP}
        labels, draw = {}, lru_cache(1)(scene.frame)
        for name, indices in clips.items():
            with video_writer(scratch / f'{name}.mp4', scene.fps) as write:
                for index in indices:
                    rgb, labels[index] = draw(index)
                    noise = NOISE * rng.standard_normal(rgb.shape, np.float32)
                    write((rgb + noise).clip(0, 255).astype(np.uint8))
        job = Job(open_source, lambda: detector)
        predict_many(job, named_recordings([scratch]), out := scratch / 'out')
        found = {key: float(row['path_length'] or 'nan') for key, row in summary_of(out).items()}
        for id, stays, leaves in (('left', 'second', 'first'), ('right', 'first', 'second')):
            true = {name: np.array([scene.tip(id, i) for i in clips[name]]) for name in clips}
            raw = {name: tips_of(detections_in(out / name), id) for name in (stays, leaves)}
            whole = length(true[stays])
            inside = ((true[leaves] >= 0) & (true[leaves] < scene.size)).all(1, keepdims=True)
            truths = {
                'published': true[leaves] + 0 * raw[leaves],
                'labelled': tips_of(map(labels.get, clips[leaves]), id),
                'in the picture': np.where(inside, true[leaves], np.nan),
            }
            print(
                f'scene {seed}, {id}: in view throughout, {found[stays, id] / whole - 1:+.1%} '
                f'(raw {length(raw[stays]) / whole - 1:+.1%}); '
                f'still, {found["still", id] / found[stays, id]:.1%} of that; leaving, '
                + ', '.join(
                    f'{found[leaves, id] / length(truth) - 1:+.1%} while {name}'
                    for name, truth in truths.items()
                ),
                flush=True,
            )


def detections_in(folder):
    return [frame.instruments for frame in read_table(folder / 'detections.csv', labels=False)]


def robot(weights, jigsaws, out):
    """Print how the summary correlates with the robot's own record of the same trials."""
    files = sorted((jigsaws / 'kinematics').glob('*.csv'))
    videos = {file.stem: jigsaws / f'videos/{file.stem}.avi' for file in files}
    detector = PipelinedDetector(weights)
    settings = weights_named(weights) | {'threshold': detector.threshold}
    predict_many(Job(open_source, lambda: detector, settings=settings), videos, out)
    rows, pairs = summary_of(out), []
    for file in files:
        with file.open() as text:
            poses = list(csv.DictReader(text))
        for id, arm in ARMS.items():
            own = [[float(row[axis]) for axis in 'xyz'] for row in poses if row['arm'] == arm]
            pairs.append((float(rows[file.stem, id]['path_length']), length(own)))
    for name, own in (('arms', np.array(pairs)), ('trials', np.reshape(pairs, (-1, 2, 2)).sum(1))):
        print(f'path lengths of {len(own)} {name}: r = {np.corrcoef(own.T)[0, 1]:.3f}')


def speed(weights, video, scratch):
    """Print the cost of decoding, of the model and of `predict`, each the best of three in turn.

    The model is a `Detector` that has all cores to itself. Loading it is not timed.
    """
    alone, pipelined = Detector(weights), PipelinedDetector(weights)
    job = Job(open_source, lambda: pipelined)
    for size in ((640, 480), (1920, 1080)):
        with video_writer(path := scratch / 'clip.mp4', 30) as write:
            for frame in islice(open_source(video).frames(), SPEED_FRAMES):
                write(resize(frame.rgb, size))
        costs, count = defaultdict(list), open_source(path).count
        for _ in range(3):
            costs['decoding'].append(cost_of(deque, open_source(path).frames(), 0))
            costs['the model'].append(model_cost(alone, path))
            costs['predict'].append(cost_of(predict_one, job, path, scratch / 'out'))
        wall, cpu = np.transpose([np.min(each, 0) for each in costs.values()]) * 1e3 / count
        for name, ms, busy in zip(costs, wall, cpu, strict=True):
            print(f'{size[1]}p, {name}: {ms:.2f} ms a frame, and {busy:.2f} ms of CPU time')
        print(
            f'{size[1]}p: predict runs at {max(wall[:2]) / wall[2]:.0%} of the slower', flush=True
        )


def cost_of(function, *arguments):
    """Return a call's seconds: on the clock, and of all threads' CPU time."""
    clocks = time.perf_counter, time.process_time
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
    """In place of a model, gives two moving skeletons. It notes the process's memory."""

    classes, has_tips = tuple(ARMS), True

    def __init__(self, every):
        self.calls, self.every, self.megabytes = 0, every, []

    def reset(self):
        pass

    def __call__(self, rgb, stamp):
        self.calls += 1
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
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, weights = Path(name), args.weights
        {
            'codecs': lambda: codecs(Detector(weights), scratch),
            'paths': lambda: paths(PipelinedDetector(weights), scratch),
            'robot': lambda: robot(weights, args.data, args.out or scratch),
            'speed': lambda: speed(weights, args.data, scratch),
            'memory': lambda: memory(scratch),
        }[args.what]()
