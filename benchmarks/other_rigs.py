"""How a model fares away from its training data: an unseen rig, and pictures with no instrument.

    scripts/run python benchmarks/other_rigs.py DATA [--weights FILE] [--split val]

DATA holds endovis15/boxes.csv and m2cai16/. Every frame is judged alone, with no tracking. The
shipped model was trained on EndoVis, so that rig is unseen only to other weights.
"""

import argparse
import math
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from surgtool_detector import Detector
from surgtool_detector.core.geometry import resize
from surgtool_detector.data.labels import labelled_pictures, read_labels
from surgtool_detector.evaluation.negatives import bare_crop

HIT = 25
"""A tip within this many pixels of its label is a hit."""


def unseen_rig(detector: Detector, table: Path) -> None:
    """Print each side's recall and precision."""
    labelled, found, hits = Counter(), Counter(), Counter()
    for frame, rgb in labelled_pictures(read_labels([table]).frames):
        detections = detector(rgb).detections
        found.update(detection.instrument for detection in detections)
        for label in frame.instruments:
            own = [d for d in detections if d.instrument == label.instrument]
            if label.tip:
                labelled[label.instrument] += 1
                hits[label.instrument] += any(math.dist(d.tip, label.tip) <= HIT for d in own)
    for side, count in sorted(labelled.items()):
        recall, precision = hits[side] / count, hits[side] / max(found[side], 1)
        print(f'{side}: recall {recall:.1%}, precision {precision:.1%}, of {count} tips')


def with_console(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a console of another design, and by another library, than training's."""
    picture = Image.fromarray(rgb)
    draw, font = ImageDraw.Draw(picture, 'RGBA'), ImageFont.load_default(int(rng.integers(11, 20)))
    for x in (0, 610):  # Hatched side bars, as for an instrument that is out of view.
        for y in range(int(rng.integers(200)), int(rng.integers(260, 480)), 16):
            draw.polygon(
                [(x, y), (x + 30, y + 14), (x + 30, y + 22), (x, y + 8)], (250, 220, 40, 220)
            )
    for place in range(3):
        x = 50 + 185 * place
        draw.rounded_rectangle((x, 8, x + 170, 44), 16, (205, 210, 215, 200), 'white', 2)
        draw.text((x + 14, 17), f'{place + 1} Prograsp  {rng.integers(10, 99)} W', 'black', font)
    for x, y in rng.integers((60, 80), (580, 420), (3, 2)).tolist():
        radius = int(rng.integers(14, 34))
        draw.regular_polygon(
            (x, y, radius), 6, int(rng.integers(60)), (30, 34, 40, 230), 'silver', 3
        )
        draw.pieslice(
            (x - 10, y - 10, x + 10, y + 10), *rng.integers(360, size=2).tolist(), 'white'
        )
    return np.asarray(picture)


def false_alarms(detector: Detector, labels: Path) -> None:
    """Print how many instrument-free crops get a detection, bare and under a console."""
    rng, alarms, crops = np.random.default_rng(0), Counter(), 0
    for frame, rgb in labelled_pictures(read_labels([labels]).frames):
        if (crop := bare_crop(rgb, frame.instruments)) is not None:
            bare = resize(crop, (640, 480))
            crops += 1
            alarms['bare'] += bool(detector(bare).detections)
            alarms['under a console'] += bool(detector(with_console(bare, rng)).detections)
    for kind, count in alarms.items():
        print(f'false alarms, {kind}: {count} of {crops} crops')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('data', type=Path)
    parser.add_argument('--weights', type=Path)
    parser.add_argument('--split', default='test', help="m2cai16's, for the false alarms")
    arguments = parser.parse_args()
    detector = Detector(arguments.weights, track=False)
    print(f'threshold {detector.threshold}')
    unseen_rig(detector, arguments.data / 'endovis15/boxes.csv')
    false_alarms(detector, arguments.data / f'm2cai16/ImageSets/Main/{arguments.split}.txt')


if __name__ == '__main__':
    main()
