"""Corrected poses against true ones in generated scenes, and how soon a moved camera is noticed.

    python benchmarks/robot_scenes.py [--weights FILE] [--cache DIR] [--seeds N...]

The scenes are drawn and go through the model, once for each weights file. Each has two arms with
joint errors, 80 ms of lag, and an endoscope that moves near its end: 9 mm across, or 15 mm
straight in or out.
"""

import argparse
import copy
import math
import pickle
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from surgtool_detector import Detector, StereoDetector
from surgtool_detector.core.files import checksum
from surgtool_detector.core.records import REGION_95
from surgtool_detector.inference.robot.camera import Camera
from surgtool_detector.inference.robot.robot import Robot
from surgtool_detector.inference.stereo.calibration import Calibration, make_eye
from surgtool_detector.model.info import weights_path
from surgtool_detector.synthetic.robot import CameraMove, RobotScene, forward_kinematics

START, SECONDS = 20.0, 21.5
MOVES = {
    'across': CameraMove(START),
    'in': CameraMove(START, shift=(0, 0, -0.015)),
    'out': CameraMove(START, shift=(0, 0, 0.015)),
}


def clips(seed, options):
    """Return each move's detections, frame by frame. The frames before the move are shared."""
    path = options.cache / checksum(weights_path(options.weights))[:12] / f'scenes-{seed}.pickle'
    if not path.exists():
        eyes = map(Calibration.from_fields, RobotScene(seed).calibrations)
        stereo = StereoDetector(*eyes, detector=Detector(options.weights))

        def detect(stereo, scene, start, end):
            indices = range(round(start * scene.fps), round(end * scene.fps))
            pairs = ((scene.frame(i)[0], scene.frame(i, 1)[0], i / scene.fps) for i in indices)
            return [stereo(*pair).detections for pair in pairs]

        found, before = {}, detect(stereo, RobotScene(seed), 0, START)
        for name, move in MOVES.items():
            own = copy.deepcopy(stereo, {id(model := stereo.detector.predictor): model})
            found[name] = before + detect(own, RobotScene(seed, move=move), START, SECONDS)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(found))
    return pickle.loads(path.read_bytes())


def is_inside(error, covariance):
    return error @ np.linalg.solve(covariance, error) <= REGION_95


def run(scene, frames, eyes):
    """Return a row of errors for each pose before the move, and the seconds until none is given."""
    robot, rows, last = Robot(list(scene.arms)), [], 0.0
    camera = Camera(make_eye(Calibration.from_fields(scene.calibrations[0])))
    for index, found in enumerate(frames):
        time = index / scene.fps
        for arm, reading in scene.readings(index):
            robot.add_pose(arm, reading._replace(time=1 + reading.time))
        robot.name(
            found if eyes == 2 else [replace(d, positions={}) for d in found], 1 + time, camera
        )
        for arm, pose in robot.correct().items():
            truth, last = scene.skeleton(arm, time), time
            turn = Rotation.from_matrix(truth.rotation @ pose.rotation.T).as_rotvec()
            reported = forward_kinematics(scene.arms[arm].motors(time))
            if time < START:
                rows.append(
                    (
                        1e3 * math.dist(pose.tip, truth.tip),
                        1e3 * math.dist(reported.tip, scene.arms[arm].skeleton(time).tip),
                        math.degrees(math.hypot(*turn)),
                        is_inside(pose.position - truth.hinge, pose.covariance[:3, :3]),
                        is_inside(turn, pose.covariance[3:, 3:]),
                    )
                )
        if time > START - 1:  # Drawing is slow, and until then the tissue is still.
            robot.watch(scene.frame(index)[0])
        robot.learn()
    return rows, last + 1 / scene.fps - START


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--weights')
    parser.add_argument('--cache', type=Path, default=Path(tempfile.gettempdir(), 'surgtool-robot'))
    parser.add_argument('--seeds', type=int, nargs='+', default=(0, 1, 3))
    options = parser.parse_args()
    found = {seed: clips(seed, options) for seed in options.seeds}
    for eyes in (1, 2):
        results = {
            name: [run(RobotScene(seed, move=move), own[name], eyes) for seed, own in found.items()]
            for name, move in MOVES.items()
        }
        rows = np.concatenate([rows for rows, _ in results['across']])
        tip, robot, turn, inside, turn_inside = rows.T
        print(
            f'{eyes} eye(s), {len(tip)} poses, with joints that err by {np.median(robot):.1f} mm:\n'
            f'  the tip is off by a median of {np.median(tip):.2f} mm (95th centile '
            f'{np.percentile(tip, 95):.1f}), and the axes by {np.median(turn):.1f} degrees\n'
            f'  the 95% region holds {inside.mean():.1%} of positions and '
            f'{turn_inside.mean():.1%} of orientations'
        )
        for name, own in results.items():
            delays = ', '.join(f'{delay:.2f}' for _, delay in own)
            print(f'  poses stop {delays} s after the endoscope starts to move {name}')


if __name__ == '__main__':
    main()
