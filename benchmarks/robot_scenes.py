"""Corrected poses against true ones in generated scenes, and how soon a moved camera is noticed.

    python benchmarks/robot_scenes.py [--weights FILE] [--cache DIR] [--seeds N...]

The scenes are drawn and go through the model, once for each weights file. Each has two arms with
joint errors, 80 ms of lag, and an endoscope that moves 9 mm near its end.
"""

import argparse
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

MOVE = CameraMove(start=20.0)
SECONDS = 21.5


def detections(scene, seed, options):
    path = options.cache / checksum(weights_path(options.weights))[:12] / f'scene-{seed}.pickle'
    if not path.exists():
        eyes = map(Calibration.from_fields, scene.calibrations)
        stereo = StereoDetector(*eyes, detector=Detector(options.weights))
        frames = [
            stereo(scene.frame(index)[0], scene.frame(index, 1)[0], index / scene.fps).detections
            for index in range(round(SECONDS * scene.fps))
        ]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(frames))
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
            if time < MOVE.start:
                rows.append(
                    (
                        1e3 * math.dist(pose.tip, truth.tip),
                        1e3 * math.dist(reported.tip, scene.arms[arm].skeleton(time).tip),
                        math.degrees(math.hypot(*turn)),
                        is_inside(pose.position - truth.hinge, pose.covariance[:3, :3]),
                        is_inside(turn, pose.covariance[3:, 3:]),
                    )
                )
        robot.learn()
    return rows, last + 1 / scene.fps - MOVE.start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--weights')
    parser.add_argument('--cache', type=Path, default=Path(tempfile.gettempdir(), 'surgtool-robot'))
    parser.add_argument('--seeds', type=int, nargs='+', default=(0, 1, 3))
    options = parser.parse_args()
    scenes = {seed: RobotScene(seed, move=MOVE) for seed in options.seeds}
    clips = {seed: detections(scene, seed, options) for seed, scene in scenes.items()}
    for eyes in (1, 2):
        results = [run(scenes[seed], clips[seed], eyes) for seed in scenes]
        tip, robot, turn, inside, turn_inside = np.concatenate([rows for rows, _ in results]).T
        print(
            f'{eyes} eye(s), {len(tip)} poses, with joints that err by {np.median(robot):.1f} mm:\n'
            f'  the tip is off by a median of {np.median(tip):.2f} mm (95th centile '
            f'{np.percentile(tip, 95):.1f}), and the axes by {np.median(turn):.1f} degrees\n'
            f'  the 95% region holds {inside.mean():.1%} of positions and '
            f'{turn_inside.mean():.1%} of orientations\n'
            f'  poses stop {", ".join(f"{delay:.2f}" for _, delay in results)} s after the '
            'endoscope starts to move'
        )


if __name__ == '__main__':
    main()
