"""Positions against the robot's own, on stereo trials that have no calibration.

    python benchmarks/stereo_real.py JIGSAWS [--weights FILE] [--every N]

JIGSAWS holds videos/TRIAL.avi, stereo/TRIAL_right_eye.avi and stereo/TRIAL_kinematics.csv.
The first half of a trial gives the epipolar geometry, from SIFT matches, and for each arm one
projective map from (x, y, disparity) to the robot's position. The errors are the second half's.

The robot's point lies nearer the wrist than the tip, so the box's centre is mapped as well.
"""

import argparse
import csv
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import least_squares

from surgtool_detector import Detector
from surgtool_detector.data.sources import open_source
from surgtool_detector.inference.stereo.matching import NO_TIP, Match, match
from surgtool_detector.inference.stereo.rig import Eye, Rig

ARMS = ('left', 'right')
FRAMES_FOR_GEOMETRY = 8
PIXEL_NOISE = (5.0, 5.0, 0.5)
"""Of x, y and disparity."""


def estimate_rig(pairs) -> Rig:
    """Rectify with an affine epipolar geometry: the eyes are nearly parallel."""
    sift, matcher, points = cv2.SIFT_create(600), cv2.BFMatcher(crossCheck=True), []
    for pair in pairs:
        (a, in_a), (b, in_b) = (sift.detectAndCompute(rgb, None) for rgb in pair)
        points += [(*a[m.queryIdx].pt, *b[m.trainIdx].pt) for m in matcher.match(in_a, in_b)]
    x, y, x_right, y_right = np.array(points).T
    terms = np.column_stack([x_right, y_right, np.ones_like(x), x - x_right])
    start = [0, 1, np.median(y - y_right), 0]
    a, b, c, e = least_squares(lambda fit: terms @ fit - y, start, loss='cauchy', f_scale=0.5).x
    height, width = pairs[0][0].shape[:2]
    matrix = np.array([[width, 0, width / 2], [0, width, height / 2], [0, 0, 1]])
    warps = [[1, 0, 0], [-e, 1, 0], [0, 0, 1]], [[1, 0, 0], [a - e, b, c], [0, 0, 1]]
    left, right = (
        Eye((width, height), matrix, np.zeros(5), np.linalg.inv(matrix) @ warp @ matrix)
        for warp in warps
    )
    return Rig(left, right, 1.0, np.eye(3))


def projected(matrix, points):
    mapped = np.column_stack([points, np.ones(len(points))]) @ matrix.T
    return mapped[:, :3] / mapped[:, 3:]


def projective_fit(source, target, noise):
    """Return the 4 x 4 map that best takes centred (n, 3) points to others with that `noise`."""

    def misfit(entries):
        matrix = np.append(entries, 1).reshape(4, 4)
        return ((projected(matrix, source) - target) / noise).ravel()

    start = np.eye(4)
    start[:3, :3] = np.linalg.lstsq(source, target, rcond=None)[0].T
    entries = least_squares(misfit, start.ravel()[:-1], loss='soft_l1', x_scale='jac').x
    return np.append(entries, 1).reshape(4, 4)


def errors(rows, half):
    """The second half's errors, with the misfit measured in pixels and in millimetres.

    Each row is the frame, then x, y and disparity in pixels, then the robot's x, y and z.
    """
    first, second = rows[rows[:, 0] < half], rows[rows[:, 0] >= half]
    middle = first.mean(0)
    first, second = first - middle, second - middle
    seen, places = first[:, 1:4], first[:, 4:]
    maps = np.linalg.inv(projective_fit(places, seen, PIXEL_NOISE)), projective_fit(seen, places, 1)
    return [np.linalg.norm(projected(m, second[:, 1:4]) - second[:, 4:], axis=1) for m in maps]


def measurements(rig: Rig, found: Match):
    """The ray and the disparity of the tip and of the box's centre, unrefined and refined."""
    left, right = (
        eye.rays([each.detection.tip, np.reshape(each.detection.box, (2, 2)).mean(0)])
        for eye, each in ((rig.left, found.left), (rig.right, found.right))
    )
    for point, ray, other in zip(('tip', 'box centre'), left, right, strict=True):
        yield f'{point}, unrefined', (*ray, ray[0] - other[0])
        yield f'{point}, refined', (*ray, found.disparity(ray)[0])


def read_robot(path: Path):
    with path.open() as file:
        return {
            (int(row['frame']), row['instrument']): [1e3 * float(row[axis]) for axis in 'xyz']
            for row in csv.DictReader(file)
        }


def observe(detector: Detector, videos, frames):
    """Yield each frame's index, its two pictures, and the detections in each."""
    detector.reset()
    for left, right in zip(*(open_source(each).frames(frames) for each in videos), strict=False):
        found = detector(left.rgb, left.stamp_ns / 1e9).detections
        others = detector.predictor(right.rgb, detector.threshold, turns=detector.turns).detections
        yield left.index, (left.rgb, right.rgb), found, others


def report(trial: str, rig: Rig, observations, robot, half: int) -> None:
    rows, outcomes = defaultdict(lambda: defaultdict(list)), Counter()
    for frame, pictures, found, others in observations:
        for detection, each in zip(found, match(rig, pictures, found, others), strict=True):
            if (place := robot.get((frame, detection.id))) is None:
                continue
            if isinstance(each, Match) and not (detection.tip and each.right.detection.tip):
                each = NO_TIP
            outcomes['matched' if isinstance(each, Match) else each] += 1
            if isinstance(each, Match):
                for way, rays in measurements(rig, each):
                    pixels = np.multiply(rays, rig.left.focal)
                    rows[way][detection.id].append((frame, *pixels, *place))
    print(f'{trial}: median mm for both arms (left, right), on the same matches in each row')
    print(f'  {"":24}{"fitted in pixels":24}fitted in mm')
    for way, arms in rows.items():
        cells = (
            f'{np.median([*left, *right]):.2f} ({np.median(left):.2f}, {np.median(right):.2f})'
            for left, right in zip(*(errors(np.array(arms[a]), half) for a in ARMS), strict=True)
        )
        print(f'  {way:24}' + ''.join(f'{cell:24}' for cell in cells))
    print(f'  of {outcomes.total()} detections:')
    for outcome, count in outcomes.most_common():
        print(f'  {count / outcomes.total():6.1%} {outcome}')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('jigsaws', type=Path)
    parser.add_argument('--weights')
    parser.add_argument('--every', type=int, default=5, help='use every Nth frame')
    options = parser.parse_args()
    detector = Detector(options.weights)
    for table in sorted(options.jigsaws.glob('stereo/*_kinematics.csv')):
        trial = table.name.removesuffix('_kinematics.csv')
        videos = options.jigsaws / f'videos/{trial}.avi', table.with_name(f'{trial}_right_eye.avi')
        robot = read_robot(table)
        count = max(frame for frame, _ in robot) + 1
        some = range(0, count // 2, count // 2 // FRAMES_FOR_GEOMETRY)
        rig = estimate_rig([pictures for _, pictures, _, _ in observe(detector, videos, some)])
        observations = observe(detector, videos, range(0, count, options.every))
        report(trial, rig, observations, robot, count // 2)


if __name__ == '__main__':
    main()
