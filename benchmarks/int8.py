"""What int8 costs: a model's accuracy and jitter with it, and in float32.

    scripts/run python benchmarks/int8.py LABELS [--weights FILE]

Jitter is the root mean square distance of a tip from its mean, in a labelled frame that is
shown again and again with new sensor noise.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from surgtool_detector import Detector
from surgtool_detector.core.records import Picture
from surgtool_detector.data.labels import labelled_pictures, read_labels
from surgtool_detector.evaluation.metrics import score
from surgtool_detector.model.info import weights_path
from surgtool_detector.model.weights import load_model, save_model

NOISE = 2
"""The standard deviation of the sensor's noise, in grey levels."""
REPEATS, FRAMES = 12, 36


def jitters(detector: Detector, rgb: Picture) -> list[float]:
    """Return the jitter of each class's best instrument, if it has a tip every time."""
    rng, tips = np.random.default_rng(0), defaultdict(list)
    for _ in range(REPEATS):
        noise = NOISE * rng.standard_normal(rgb.shape, np.float32)
        found = detector((rgb + noise).round().clip(0, 255).astype(np.uint8)).detections
        for name, tip in {d.instrument: d.tip for d in reversed(found)}.items():
            tips[name] += [tip] if tip else []
    return [np.var(each, 0).sum() ** 0.5 for each in tips.values() if len(each) == REPEATS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('labels', type=Path)
    parser.add_argument('--weights')
    arguments = parser.parse_args()
    frames, pictures = zip(*labelled_pictures(read_labels([arguments.labels]).frames), strict=True)
    widths, model = [rgb.shape[1] for rgb in pictures], load_model(weights_path(arguments.weights))
    for name, ranges in (('int8', model.info.ranges), ('float32', ())):
        model.info = replace(model.info, ranges=ranges)
        with tempfile.TemporaryDirectory() as folder:
            save_model(model, Path(folder, name))
            detector = Detector(Path(folder, name), 'cpu', track=False)
        found = [detector(rgb).detections for rgb in pictures]
        metrics = score(frames, found, detector.threshold, widths)
        tips, shown = metrics['keypoints']['tip'], pictures[:: len(pictures) // FRAMES + 1]
        middle, high = np.percentile([j for rgb in shown for j in jitters(detector, rgb)], [50, 90])
        print(
            f'{name}: found {metrics["found_rate"]:.1%}, tips hit {tips["hit_rate"]:.1%},',
            f'median error {tips["error"]:.2f} px; jitter {middle:.2f} px, 90th centile {high:.2f}',
        )


if __name__ == '__main__':
    main()
