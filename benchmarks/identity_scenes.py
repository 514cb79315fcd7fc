"""The whole detector on generated clips: ids with a third instrument, and a still tip's jitter.

python benchmarks/identity_scenes.py [--weights FILE] [--seeds N]
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

from surgtool_detector import Detection, Detector
from surgtool_detector.core.records import LabelledFrame, Picture
from surgtool_detector.data.sources import open_source
from surgtool_detector.evaluation.matching import Matches
from surgtool_detector.synthetic import Scene

SECONDS = 17
"""Long enough for the crossing and for each of three instruments' absences."""
NOISE = 2, 5
"""Standard deviations of the sensor's noise, in grey levels of 255."""


def id_pairs(
    labels: list[list[Detection]], found: list[list[Detection]], threshold: float
) -> Counter[tuple[str, str]]:
    """Count the true id and the given id of each detection that overlaps a label."""
    truth = [LabelledFrame(Path(), index, tuple(each)) for index, each in enumerate(labels)]
    matches = Matches(truth, found, threshold)
    by_overlap = np.argsort(matches.overlaps[2])
    label_of = dict(zip(*(matches.overlaps[side][by_overlap] for side in (1, 0)), strict=True))
    true, given = matches.labels.ids, matches.detections.ids
    return Counter((true[label], given[detection]) for detection, label in label_of.items())


def report_ids(detector: Detector, seed: int) -> None:
    scene, labels, found = Scene(seed, instruments=('left', 'right', 'right_2')), [], []
    detector.reset()
    for index in range(round(SECONDS * scene.fps)):
        rgb, truth = scene.frame(index)
        labels.append(truth)
        found.append(detector(rgb, index / scene.fps).detections)
    pairs = id_pairs(labels, found, detector.threshold)
    # Which of two right instruments is the first is arbitrary, when both are there from the start.
    swap = {'right': 'right_2', 'right_2': 'right'}
    held = max(
        sum(count for (true, given), count in pairs.items() if names.get(true, true) == given)
        for names in ({}, swap)
    )
    print(
        f'scene {seed}: {sum(map(len, labels))} labels, {pairs.total()} found, '
        f'{pairs.total() - held} of them under another id'
    )


def report_jitter(detector: Detector, name: str, rgb: Picture) -> None:
    rng = np.random.default_rng(0)
    for noise in NOISE:
        detector.reset()
        tips: dict[str, list] = {}
        for _ in range(60):
            noisy = rgb + noise * rng.standard_normal(rgb.shape, np.float32)
            for each in detector(noisy.round().clip(0, 255).astype(np.uint8)).detections:
                if each.tip:
                    tips.setdefault(each.id, []).append(each.tip)
        spread = (f'{key} {np.linalg.norm(np.std(tips[key], 0)):.2f} px' for key in sorted(tips))
        print(f'{name}, noise {noise}: tip jitter', ', '.join(spread))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('--weights')
    parser.add_argument('--seeds', type=int, default=3)
    parser.add_argument('--still', type=Path, help='also measure jitter on frames of this video')
    args = parser.parse_args()
    detector = Detector(args.weights)
    for seed in range(args.seeds):
        report_ids(detector, seed)
    for seed in range(args.seeds):
        report_jitter(detector, f'scene {seed}', Scene(seed).frame(0)[0])
    if args.still:
        for frame in open_source(args.still).frames((100, 400, 700)):
            report_jitter(detector, f'{args.still.name} frame {frame.index}', frame.rgb)


if __name__ == '__main__':
    main()
