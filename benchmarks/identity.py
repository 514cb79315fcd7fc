"""Ids over every frame of labelled videos: untracked, tracked, and by ByteTrack.

    python benchmarks/identity.py LABELS... [--weights FILE] [--cache DIR]

All three get the same detections, first as the model gave them and then with faults put in.
ByteTrack's row needs the `supervision` package, and is left out without it. The last table
has the tracker alone, on all the videos at lower frame rates.
"""

import argparse
import hashlib
import importlib.util
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from surgtool_detector import Detection, Detector
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import MIN_SCORE, LabelledFrame
from surgtool_detector.data.labels import read_labels, read_table, table_writer
from surgtool_detector.data.sources import open_source
from surgtool_detector.evaluation.matching import Matches
from surgtool_detector.evaluation.metrics import summarise
from surgtool_detector.inference.tracking import Tracker
from surgtool_detector.model.info import ModelInfo, read_info, weights_path

FAULT_RATE = 0.05
Clip = list[list[Detection]]
"""The detections in each frame of a video."""
Method = Callable[[Path, Clip, ModelInfo], Clip]


def detect(video: Path, weights: Path, cache: Path, threshold: float = MIN_SCORE) -> Clip:
    """Run the model without tracking, once for each video and weights file."""
    key = hashlib.sha256(weights.read_bytes() + bytes(video)).hexdigest()[:12]
    table = cache / f'{video.stem}-{key}-{threshold:g}.csv'
    if not table.exists():
        detector, source = Detector(weights, threshold=threshold, track=False), open_source(video)
        with table_writer(table) as write:
            for frame in progress(source.frames(), video.name, source.count):
                write(video, frame.index, detector(frame.rgb).detections)
    return [list(frame.instruments) for frame in read_table(table, labels=False)]


def untracked(video: Path, clip: Clip, info: ModelInfo) -> Clip:
    """Name each frame by itself: the best of a class gets the class's name."""

    def numbered(found: list[Detection]) -> Iterator[Detection]:
        counts: Counter[str] = Counter()
        for each in sorted(found, key=lambda each: -each.score):
            counts[each.instrument] += 1
            suffix = f'_{counts[each.instrument]}' if counts[each.instrument] > 1 else ''
            yield replace(each, id=each.instrument + suffix)

    return [list(numbered(found)) for found in clip]


def tracked(video: Path, clip: Clip, info: ModelInfo, stride: int = 1, speed: int = 1) -> Clip:
    """With a `stride`, every such frame is one stream, which plays at `speed` times real time."""
    source = open_source(video)
    height, width = next(source.frames()).rgb.shape[:2]
    trackers = [Tracker(info.classes, info.threshold) for _ in range(stride)]
    return [
        trackers[i % stride].update(found, (0, 0, width, height), i / source.fps / speed)
        for i, found in enumerate(clip)
    ]


def bytetrack(video: Path, clip: Clip, info: ModelInfo) -> Clip:
    """ByteTrack's defaults, with the model's threshold as the one that starts a track."""
    import supervision

    # It starts a track 0.1 above its activation threshold.
    tracker = supervision.ByteTrack(info.threshold - 0.1, frame_rate=round(open_source(video).fps))
    named = []
    for found in clip:
        kept = tracker.update_with_detections(
            supervision.Detections(
                np.array([d.box for d in found]).reshape(-1, 4),
                confidence=np.array([d.score for d in found]),
                class_id=np.arange(len(found)),  # It ignores classes; this carries our index.
            )
        )
        pairs = zip(kept.class_id, kept.tracker_id, strict=True)
        named.append([replace(found[index], id=str(number)) for index, number in pairs])
    return named


def with_faults(clip: Clip, info: ModelInfo, rng: np.random.Generator) -> Clip:
    """Give some detections the wrong side, a double of either side, or drop them: a third each."""
    opposite = {a: b for pair in info.mirrored for a, b in (pair, pair[::-1])}

    def spoil(found: Detection) -> list[Detection]:
        if rng.random() >= FAULT_RATE:
            return [found]
        wrong = replace(found, instrument=opposite[found.instrument])
        right, down = rng.normal(0, 4, 2).tolist()
        double = replace(
            (wrong if rng.random() < 0.5 else found).transformed(
                lambda x, y: (x + right, y + down)
            ),
            score=min(1.0, found.score * rng.uniform(0.85, 1.1)),
        )
        return [[wrong], [found, double], []][rng.integers(3)]

    return [[each for found in frame for each in spoil(found)] for frame in clip]


def measure(truth: list[LabelledFrame], clips: dict[Path, Clip], threshold: float) -> dict:
    """Add to the usual figures the wrong ids: detections on an instrument but not under its id."""
    matches = Matches(truth, [clips[frame.source][frame.frame] for frame in truth], threshold)
    on, named = set(), set()
    for label, found in zip(*matches.overlaps[:2], strict=True):
        on.add(found)
        if matches.detections.ids[found] == matches.classes[matches.labels.kind[label]]:
            named.add(found)
    return summarise(matches) | {
        'found': int(matches.found.sum() + matches.wrong_arm.sum()),
        'other_arm': int(matches.wrong_arm.sum()),
        'wrong_ids': len(on - named),
    }


def report_rates(labels: list[Path], weights: Path, cache: Path) -> None:
    """All the videos together, at lower frame rates, and sped up by as much."""
    info, truth = read_info(weights), read_labels(labels).frames
    videos = sorted({frame.source for frame in truth})
    clips = {video: detect(video, weights, cache, info.threshold) for video in videos}
    total = sum(len(found) for clip in clips.values() for found in clip)
    print(
        f'\n{len(clips)} videos, {total} detections\nstride  speed  other arm  suffixed  withheld'
    )
    for stride, speed in sorted({(k, speed) for k in range(1, 7) for speed in (1, k)}):
        named = {video: tracked(video, clip, info, stride, speed) for video, clip in clips.items()}
        ids = [(d.id, d.instrument) for clip in named.values() for found in clip for d in found]
        suffixed = sum(name != instrument for name, instrument in ids)
        other_arm = measure(truth, named, info.threshold)['other_arm']
        print(f'{stride:6}{speed:7}{other_arm:11}{suffixed:10}{total - len(ids):10}')


def report(labels: Path, weights: Path, cache: Path, seeds: int) -> None:
    info, truth = read_info(weights), read_labels([labels]).frames
    raw = {video: detect(video, weights, cache) for video in sorted({f.source for f in truth})}
    rng = np.random.default_rng(0)
    spoilt = [{v: with_faults(clip, info, rng) for v, clip in raw.items()} for _ in range(seeds)]
    methods: list[Method] = [untracked, tracked]
    if importlib.util.find_spec('supervision'):
        methods.append(bytetrack)

    print(f'\n{labels}: {sum(map(len, raw.values()))} frames, threshold {info.threshold:.2f}')
    print(f'{"":28}found  other arm  wrong ids  switches   AP50   IDF1')
    for title, runs in (('as detected', [raw]), (f'{seeds} faulty runs', spoilt)):
        for method in methods:
            named = ({v: method(v, clip, info) for v, clip in run.items()} for run in runs)
            figures = [measure(truth, clips, info.threshold) for clips in named]
            total = {key: sum(each[key] for each in figures) for key in _COLUMNS}
            wrong_ids = '-' if method is bytetrack else total['wrong_ids']  # Its ids name no arm.
            print(
                f'{title:16}{method.__name__:10}{total["found"]:7}{total["other_arm"]:11}'
                f'{wrong_ids:>11}{total["id_switches"]:10}'
                f'{100 * total["ap50"] / len(runs):7.1f}{100 * total["idf1"] / len(runs):7.1f}'
            )


_COLUMNS = 'found', 'other_arm', 'wrong_ids', 'id_switches', 'ap50', 'idf1'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('labels', type=Path, nargs='+')
    parser.add_argument('--weights', type=weights_path, default='default')
    parser.add_argument('--cache', type=Path, help='keep the detections here, to use them again')
    parser.add_argument('--seeds', type=int, default=10, help='runs with faults; 0: only the rates')
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for labels in args.labels if args.seeds else ():
            report(labels, args.weights, args.cache or Path(scratch), args.seeds)
        report_rates(args.labels, args.weights, args.cache or Path(scratch))


if __name__ == '__main__':
    main()
