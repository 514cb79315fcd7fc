"""A model's accuracy on real operations, on JIGSAWS, and on pictures with nothing to find.

    scripts/run python benchmarks/real_operations.py DATA [--weights FILE] [--split val]

DATA holds wild/, jigsaws/ and m2cai16/. Every frame is judged alone, with no tracking. The shipped
models were trained on wild/val.csv too, so its figures mean something only for other weights.
"""

import argparse
import csv
import math
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from surgtool_detector import Detector
from surgtool_detector.core.geometry import resize
from surgtool_detector.core.records import MIN_SCORE, Detection, LabelledFrame, Picture
from surgtool_detector.data.labels import labelled_pictures, read_labels
from surgtool_detector.data.sources import open_source
from surgtool_detector.evaluation.metrics import score
from surgtool_detector.evaluation.negatives import bare_crop
from surgtool_detector.training.splits import hold_out, negative_frames

Detect = Callable[[Picture], list[Detection]]
CUT = 25
"""How far outside a cut frame the tip lies, in pixels."""
JUMP, STILL = 20, 0.0005
"""A tip jumps if it moves this many pixels while the robot moves under this many metres."""
ARMS = {'left': 'PSM2', 'right': 'PSM1'}


def labelled(detector: Detector, table: Path) -> None:
    """Print the headline metrics of `evaluate`."""
    frames, found, widths = [], [], []
    for frame, rgb in labelled_pictures(read_labels([table]).frames):
        frames.append(frame)
        found.append(detector(rgb).detections)
        widths.append(rgb.shape[1])
    metrics = score(frames, found, detector.default_threshold, widths)
    tips, hinges = (metrics['keypoints'][name] for name in ('tip', 'hinge'))
    rates = {
        'found': metrics['found_rate'],
        'tips published': tips['published_rate'],
        'hit': tips['hit_rate'],
        'off': tips['off_rate'],
        'made up': tips['made_up_rate'],
        'hinges hit': hinges['hit_rate'],
        'tools': metrics['tool_accuracy'],
        "inside sigma's 90%": metrics['sigma_coverage'],
        'AP50': metrics['ap50'],
        'AP50:95': metrics['ap'],
    }
    alarms = metrics['false_positives'] + metrics['on_other']
    shown = ', '.join(f'{name} {rate:.1%}' for name, rate in rates.items() if rate is not None)
    print(f'{table.parent.name}/{table.name}: {shown}, false alarms {alarms},', end='')
    print(f' tip error {tips["error"]:.1f} px, 95th centile {tips["error_p95"]:.1f}')


def cut_tips(detect: Detect, table: Path) -> None:
    """Print how many instruments have a tip in a frame that is cut just short of it."""
    cut = with_tip = 0
    for frame, rgb in labelled_pictures(read_labels([table]).frames):
        for label in frame.instruments:
            if not label.tip or label.instrument not in ARMS:
                continue
            centre = np.reshape(label.box, (2, 2)).mean(0)
            axis = int(np.abs(label.tip - centre).argmax())
            low, high = np.zeros(2, int), np.array(rgb.shape[1::-1])
            if label.tip[axis] > centre[axis]:
                high[axis] = label.tip[axis] - CUT
            else:
                low[axis] = label.tip[axis] + CUT
            if high[axis] - low[axis] < 64:
                continue
            found = detect(np.ascontiguousarray(rgb[low[1] : high[1], low[0] : high[0]]))
            box = np.subtract(label.box, np.tile(low, 2))
            own = [d for d in found if d.instrument == label.instrument and _holds(box, d.box)]
            cut, with_tip = cut + 1, with_tip + any(d.tip for d in own)
    print(f'{table.parent.name}, tip {CUT} px outside: {with_tip} of {cut} have one')


def _holds(box: np.ndarray, other: tuple[float, ...]) -> bool:
    centre = np.reshape(other, (2, 2)).mean(0)
    return bool(((box[:2] <= centre) & (centre <= box[2:])).all())


def jumps(detect: Detect, table: Path) -> None:
    """Print how often a tip jumps between frames in which the robot all but stands still."""
    for video in dict.fromkeys(frame.source for frame in read_labels([table]).frames):
        with (table.parent / f'kinematics/{video.stem}.csv').open() as file:
            rows = csv.DictReader(file)
            robot = {(int(r['frame']), r['arm']): [float(r[a]) for a in 'xyz'] for r in rows}
        tips = [
            {d.instrument: d.tip for d in reversed(detect(frame.rgb))}
            for frame in open_source(video).frames()
        ]
        steps = [
            math.dist(before[side], after[side])
            for index, (before, after) in enumerate(pairwise(tips))
            for side, arm in ARMS.items()
            if before.get(side) and after.get(side) and (index + 1, arm) in robot
            if math.dist(robot[index, arm], robot[index + 1, arm]) < STILL
        ]
        print(f'{video.stem}: {sum(step > JUMP for step in steps)} jumps in {len(steps)} steps')


def negatives(detect: Detect, name: str, frames: list[LabelledFrame]) -> None:
    """Print how many pictures with no robotic instrument get a detection."""
    alarms = sum(bool(detect(rgb)) for _, rgb in labelled_pictures(frames))
    print(f'{name}: a detection in {alarms} of {len(frames)} pictures')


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


def bare_tissue(detect: Detect, labels: Path) -> None:
    """Print how many instrument-free crops get a detection, bare and under a console."""
    rng, alarms, crops = np.random.default_rng(0), Counter(), 0
    for frame, rgb in labelled_pictures(read_labels([labels]).frames):
        if (crop := bare_crop(rgb, frame.instruments)) is not None:
            bare = resize(crop, (640, 480))
            crops += 1
            alarms['bare'] += bool(detect(bare))
            alarms['under a console'] += bool(detect(with_console(bare, rng)))
    for kind, count in alarms.items():
        print(f'tissue cut from m2cai16, {kind}: a detection in {count} of {crops} pictures')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('data', type=Path)
    parser.add_argument('--weights')
    parser.add_argument('--split', default='test', help="JIGSAWS' and m2cai16's")
    parser.add_argument('--no-video', action='store_true', help='leave the jumps out')
    arguments = parser.parse_args()
    detector, wild = Detector(arguments.weights, track=False), arguments.data / 'wild'
    everything = Detector(detector.predictor, threshold=MIN_SCORE, track=False)
    bench = arguments.data / f'jigsaws/{arguments.split}.csv'

    def detect(rgb: Picture) -> list[Detection]:
        return detector(rgb).detections

    for table in (wild / 'val.csv', bench):
        labelled(everything, table)
        cut_tips(detect, table)
    for name in ('tissue', 'elsewhere'):
        negatives(detect, f'wild/{name}, held out', hold_out(negative_frames(wild / name))[1])
    hand_held = arguments.data / f'm2cai16/ImageSets/Main/{arguments.split}.txt'
    negatives(detect, "m2cai16's hand-held tools", negative_frames(hand_held))
    bare_tissue(detect, hand_held)
    if not arguments.no_video:
        jumps(detect, bench)


if __name__ == '__main__':
    main()
