"""Naming and correction on JIGSAWS, with no calibration.

    python benchmarks/robot_real.py FOLDER [--weights FILE] [--cache DIR] [--trials NAME...]

FOLDER has videos/, kinematics/ and the label tables train.csv, val.csv and test.csv. The model runs
once for each weights file.
"""

import argparse
import copy
import math
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np

from surgtool_detector import Detector
from surgtool_detector.core.files import checksum
from surgtool_detector.data.kinematics import open_kinematics
from surgtool_detector.data.labels import read_table
from surgtool_detector.data.sources import open_source
from surgtool_detector.inference import offline
from surgtool_detector.inference.robot.camera import Camera
from surgtool_detector.inference.robot.robot import Robot
from surgtool_detector.model.info import weights_path

SIDES = {'PSM1': 'right', 'PSM2': 'left'}
CAMERA = Camera.uncalibrated((0, 0, 640, 480))
MOVING = 0.005
"""Metres from its first position at which an arm counts as moving."""
WITHHELD = 15
"""Frames before a labelled one that get no detections. Nor does that one."""
AHEAD = 4
"""Frames by which the poses are given early, as a recording's are."""
SAME_INSTRUMENT = 50
"""Pixels between the centres of a label's box and of the detection that it judges."""
FOREIGN_FRAMES = 1000


class Trial:
    def __init__(self, video, options):
        out = options.cache / checksum(weights_path(options.weights))[:12] / video.stem
        source = open_source(video)
        if not (out / offline.TABLE).exists():
            offline.predict(detector(options.weights), source, out)
        self.name, self.source = video.stem, source
        self.frames = [each.instruments for each in read_table(out / offline.TABLE, labels=False)]
        self.poses = {arm: [] for arm in SIDES}
        for each in open_kinematics(source, options.folder / f'kinematics/{video.stem}.csv'):
            self.poses[each.arm].append(each.reading)
        self.times = [each.time for each in self.poses['PSM1']]

    @property
    def both_moving(self):
        return max(
            next(each.time for each in own if math.dist(each.position, own[0].position) > MOVING)
            for own in self.poses.values()
        )

    def step(self, robot, names, index, detections):
        """Give `robot` this trial's poses under `names`, and a frame."""
        for arm, own in self.poses.items():
            for reading in own[index + AHEAD if index else 0 : index + AHEAD + 1]:
                robot.add_pose(names[arm], reading)
        return robot.name(detections, self.times[index], CAMERA), robot.correct()


@cache
def detector(weights):
    return Detector(weights)


def centre(detection):
    return np.reshape(detection.box, (2, 2)).mean(0)


def withheld_errors(trial, robot, names, index, labels):
    """Run a copy on to a labelled frame unseen. Return the pixels from each labelled tip."""
    robot = copy.deepcopy(robot, {id(CAMERA): CAMERA})
    for later in range(index, index + WITHHELD + 1):
        trial.step(robot, names, later, [])
    errors = []
    for arm, side in SIDES.items():
        own = robot.arms[names[arm]]
        fit = own.registration
        pose = fit and own.pose(trial.times[later] - fit.lag)
        for label in labels:
            if label.instrument == side and label.tip:
                tip = CAMERA.pixels(fit.rays(pose.tip[None]))[0] if pose else (math.inf, math.inf)
                errors.append(math.dist(tip, label.tip))
    return errors


def run(trial, labels, seed):
    shuffled = np.random.default_rng(seed).permutation(['PSM1', 'PSM2', 'PSM3'])[:2].tolist()
    names = dict(zip(SIDES, shuffled, strict=True))
    sides = {names[arm]: side for arm, side in SIDES.items()}
    robot, named_at, posed_at, counts, errors = Robot(sorted(sides)), {}, {}, Counter(), []
    frames = min(len(trial.frames), len(trial.times))
    pictures = (frame.rgb for frame in trial.source.frames())
    for index, (detections, rgb) in enumerate(zip(trial.frames[:frames], pictures, strict=False)):
        if frames / 2 <= index + WITHHELD < frames and (later := labels.get(index + WITHHELD)):
            errors += withheld_errors(trial, robot, names, index, later)
        named, poses = trial.step(robot, names, index, detections)
        robot.watch(rgb)
        robot.learn()
        since = trial.times[index] - trial.both_moving
        named_at = {each.id: since for each in named if each.id in sides} | named_at
        posed_at = dict.fromkeys(poses, since) | posed_at
        counts.update(posed=len(poses), due=len(posed_at))
        for each in named if labels.get(index) else ():
            label = min(labels[index], key=lambda label: math.dist(centre(label), centre(each)))
            if math.dist(centre(label), centre(each)) < SAME_INSTRUMENT:
                if each.id in sides:
                    counts['right' if sides[each.id] == label.instrument else 'wrong'] += 1
                elif len(named_at) == len(sides):
                    counts['unnamed'] += 1
    both = [max(each.values()) if len(each) == 2 else math.inf for each in (named_at, posed_at)]
    return both, counts, errors


def foreign_names(trial, other):
    """Count the detections that get a name from another trial's poses."""
    robot, names, count = Robot(list(SIDES)), {arm: arm for arm in SIDES}, 0
    for index, detections in enumerate(trial.frames[:FOREIGN_FRAMES]):
        count += sum(each.id in SIDES for each in other.step(robot, names, index, detections)[0])
        robot.learn()
    return count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('folder', type=Path)
    parser.add_argument('--weights')
    parser.add_argument('--cache', type=Path, default=Path(tempfile.gettempdir(), 'surgtool-robot'))
    parser.add_argument('--trials', nargs='*', help='By default, all that have kinematics.')
    parser.add_argument('--others', type=int, default=2, help="Other trials' poses tried on each.")
    options = parser.parse_args()
    names = options.trials or sorted(p.stem for p in options.folder.glob('kinematics/*.csv'))
    trials = [Trial(options.folder / f'videos/{name}.avi', options) for name in names]
    labels, splits = {}, {}
    for split in ('train', 'val', 'test'):
        for frame in read_table(options.folder / f'{split}.csv'):
            labels.setdefault(frame.source.stem, {})[frame.frame] = frame.instruments
            splits[frame.source.stem] = split

    print('trial                   named, s  posed, s  right  unnamed  wrong  with a pose  px')
    delays, errors = [], {}
    for seed, trial in enumerate(trials):
        (named, posed), counts, own = run(trial, labels[trial.name], seed)
        delays.append(named)
        errors.setdefault(splits[trial.name], []).extend(own)
        print(
            f'{trial.name:23} {named:8.1f} {posed:9.1f} {counts["right"]:6} {counts["unnamed"]:8} '
            f'{counts["wrong"]:6} {counts["posed"] / max(counts["due"], 1):12.0%} '
            f'{np.median(own) if own else math.nan:4.1f}'
        )
    print(
        f'both arms named after a median of {np.median(delays):.1f} s, {max(delays):.1f} at worst'
    )
    for split, own in errors.items():
        print(f'{split}: a median of {np.median(own):.1f} px from {len(own)} labelled tips')
    pairs = [
        (n, (n + k + 1) % len(trials)) for n in range(len(trials)) for k in range(options.others)
    ]
    count = sum(foreign_names(trials[one], trials[other]) for one, other in pairs if one != other)
    print(f"{count} detections named with another trial's poses, in {len(pairs)} pairings")


if __name__ == '__main__':
    main()
