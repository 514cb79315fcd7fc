"""Servoes a simulated arm's tip to a pixel, through the real node: python servo_to_pixel.py [X Y]

The arm wanders until the node has named and registered it. After that, the controller uses only
what the node publishes: the tip in the picture, its depth, and the camera's turn from the base.
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml
from geometry_msgs.msg import PoseWithCovarianceStamped
from scipy.spatial.transform import Rotation
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray

from surgtool_detector.data.messages.detections import stamp_ns
from surgtool_detector.ros.tools.harness import running_detector
from surgtool_detector.ros.tools.player import Player
from surgtool_detector.ros.tools.pose_player import ArmPublishers
from surgtool_detector.ros.tools.session import Inbox
from surgtool_detector.synthetic.robot import RobotScene, forward_kinematics

ARM = 'PSM1'
GAIN = 0.07  # The share of the error that is taken off in each frame.
MAX_STEP = 0.001  # Metres a frame.
TOLERANCE = 3.0  # Pixels.
MAX_SECONDS = 60


class Simulator:
    """The camera and the robot. Its clock goes on by a frame with each step."""

    def __init__(self, node, scene):
        self.scene, self.arm = scene, scene.arms[ARM]
        self.camera, self.robot = Player(node, 'image'), ArmPublishers(node, [ARM])
        self.began, self.now = time.time(), 0.0
        self.wander, self.arm.motors = self.arm.motors, self.motors
        self.commands = []

    def motors(self, when):
        past = (joints for since, joints in reversed(self.commands) if since <= when)
        return next(past, self.wander(when))

    def step(self, index):
        """Publish a pose and a frame, and return their stamp."""
        self.now = index / self.scene.fps
        reading, stamp = self.arm.reading(self.now), round((self.began + self.now) * 1e9)
        self.robot.send(ARM, reading._replace(time=self.began + self.now))
        self.camera.send(self.camera.message(self.scene.frame(index)[0]), 'camera', stamp)
        return stamp

    def move(self, shift):
        """Move the hinge by `shift` in the base frame, with the first three joints."""
        joints = self.motors(self.now).copy()
        hinges = [forward_kinematics(joints + 1e-5 * e).hinge for e in np.eye(4, 7, -1)]
        joints[:3] += np.linalg.solve((np.array(hinges[1:]) - hinges[0]).T / 1e-5, shift)
        self.commands.append((self.now, joints))


def control(error, focal, pose, transforms):
    """Return a step in the base frame, for the tip's error in pixels."""
    (link,) = (each for each in transforms if each.child_frame_id == f'{ARM}_registered_base')
    q = link.transform.rotation
    in_camera = GAIN * np.append(error, 0) * pose.position.z / focal
    step = Rotation.from_quat([q.x, q.y, q.z, q.w]).inv().apply(in_camera)
    return step / max(1, np.linalg.norm(step) / MAX_STEP)


def servo(harness, scene, target):
    simulator, errors = Simulator(harness.node, scene), []
    tips = Inbox(harness.node, Detection2DArray, 'instruments/tips')
    poses = Inbox(harness.node, PoseWithCovarianceStamped, f'instruments/poses/{ARM}')
    tf = Inbox(harness.node, TFMessage, '/tf')
    harness.warm_up(simulator.camera, scene.frame(0)[0], [tips])
    for index in itertools.count():
        if index > MAX_SECONDS * scene.fps:
            sys.exit(f'gave up after {MAX_SECONDS} s: {harness.detector.last_words}')
        stamp = simulator.step(index)
        seen = [each for each in harness.answer(tips, stamp).message.detections if each.id == ARM]
        pose = poses.find(lambda header, now=stamp: stamp_ns(header) == now, 0.03)
        links = tf.take_all()
        if not (seen and pose and links):
            continue  # A controller holds still unless this very frame gave it all three.
        if not errors:
            print(f'{ARM} is registered after {simulator.now:.1f} s', flush=True)
        tip = seen[0].bbox.center.position
        errors.append(target - (tip.x, tip.y))
        if len(errors) > 10 and np.linalg.norm(errors[-10:], axis=1).mean() < TOLERANCE:
            truth = scene.pixel(scene.skeleton(ARM, simulator.now).tip)
            print(
                f'Arrived after {simulator.now:.1f} s, {abs(truth - complex(*target)):.1f} px off'
            )
            return
        simulator.move(
            control(errors[-1], scene.focal, pose.message.pose.pose, links[-1].message.transforms)
        )


if __name__ == '__main__':
    scene = RobotScene(seed=2, arms=[ARM])
    with tempfile.TemporaryDirectory() as folder:
        calibration = Path(folder, 'camera.yaml')
        calibration.write_text(yaml.safe_dump(scene.calibrations[0]))
        with running_detector({'arms': [ARM], 'calibration': calibration, 'max_age': 0}) as harness:
            servo(harness, scene, np.array(sys.argv[1:3] or (300, 200), float))
