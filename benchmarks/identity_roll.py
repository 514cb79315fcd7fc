"""How far the picture can roll before the sides swap, and whether a steady roll keeps the ids.

    python benchmarks/identity_roll.py LABELS [--weights FILE]

Real frames are turned about their centre, which leaves their corners black.
"""

import argparse
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from identity_scenes import id_pairs

from surgtool_detector import Detection, Detector
from surgtool_detector.core.records import Picture
from surgtool_detector.data.labels import read_labels
from surgtool_detector.data.sources import open_source
from surgtool_detector.synthetic import rolled

ANGLES = 0, 30, 45, 60, 75, 90, 120, 180
RATES = 10, -45
"""Degrees a second, clockwise."""
FINAL = 180
FRAMES = 660
Labels = dict[int, list[Detection]]


def summary(labels: list[list[Detection]], found: list[list[Detection]], threshold: float) -> str:
    """Count detections by side, so that an untracked one, which has no id, goes by its class."""
    sides = [[replace(d, id=d.id or d.instrument) for d in frame] for frame in found]
    counts: Counter[str] = Counter()
    for (true, given), count in id_pairs(labels, sides, threshold).items():
        counts['own' if given == true else 'spare' if given.startswith(true) else 'other'] += count
    return (
        f'{sum(map(len, labels)):4} labels: {counts["own"]:4} under their own id, '
        f"{counts['other']:4} under the other arm's, {counts['spare']:3} under a further one"
    )


def report_angles(detector: Detector, frames: Iterable[tuple[Picture, list[Detection]]]) -> None:
    """The model alone, on each frame turned one way or, for every other frame, the other way."""
    frames = list(frames)
    for angle in ANGLES:
        labels, found = [], []
        for index, frame in enumerate(frames):
            rgb, truth = rolled(*frame, angle * (-1) ** index)
            labels.append(truth)
            found.append(detector(rgb).detections)
        print(f'untracked, {angle:3} degrees: {summary(labels, found, detector.threshold)}')


def report_steady(detector: Detector, video: Path, labelled: Labels, rate: float) -> None:
    """The tracking detector, while the picture rolls upside down and then stays so."""
    source, labels, found = open_source(video), [], []
    detector.reset()
    for frame in source.frames(range(FRAMES)):
        time = frame.index / source.fps
        angle = max(-FINAL, min(rate * time, FINAL))
        rgb, truth = rolled(frame.rgb, labelled.get(frame.index, []), angle)
        detections = detector(rgb, time).detections
        if frame.index in labelled:
            labels.append(truth)
            found.append(detections)
    print(f'{video.name}, {rate:3} degrees/s: {summary(labels, found, detector.threshold)}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('labels', type=Path)
    parser.add_argument('--weights')
    args = parser.parse_args()
    videos: dict[Path, Labels] = {}
    for frame in read_labels([args.labels]).frames:
        named = [replace(label, id=label.instrument) for label in frame.instruments]
        videos.setdefault(frame.source, {})[frame.frame] = named

    report_angles(
        Detector(args.weights, track=False),
        (
            (frame.rgb, labelled[frame.index])
            for video, labelled in videos.items()
            for frame in open_source(video).frames(labelled)
        ),
    )
    detector = Detector(args.weights)
    for video, labelled in videos.items():
        for rate in RATES:
            report_steady(detector, video, labelled, rate)


if __name__ == '__main__':
    main()
