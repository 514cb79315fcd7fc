"""The node's part in following a robot: names for the ids, and poses and transforms to publish."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rclpy.node import Node
from std_msgs.msg import Header

from surgtool_detector.core.geometry import Region, Size
from surgtool_detector.core.records import Picture, Result
from surgtool_detector.data.messages import topics
from surgtool_detector.data.messages.detections import tf_frame
from surgtool_detector.data.messages.poses import POSE_TYPE, pose_message, tf_message
from surgtool_detector.inference.robot.arm import LATE
from surgtool_detector.inference.robot.background import Learner
from surgtool_detector.inference.robot.camera import CameraChoice
from surgtool_detector.inference.robot.files import errors, read_registration
from surgtool_detector.inference.robot.frames import transforms
from surgtool_detector.inference.robot.history import NO_POSE
from surgtool_detector.inference.robot.robot import Robot
from surgtool_detector.inference.stereo.rig import Eye
from surgtool_detector.ros.conversions import message_type
from surgtool_detector.ros.node.health import Problem, Status
from surgtool_detector.ros.node.kinematics import ArmTopics
from surgtool_detector.ros.node.outputs import Answer, Outputs
from surgtool_detector.ros.node.parameters import NodeSettings


class RobotStage:
    """`name`, `publish`, `learn` and `reset` belong to the model's thread."""

    def __init__(self, node: Node, settings: NodeSettings, outputs: Outputs) -> None:
        path = settings.registration and Path(settings.registration).expanduser()
        self._saved = read_registration(path) if path else None
        self._outputs, self._cameras = outputs, CameraChoice()
        self._tf = outputs.advertise(message_type('tf2_msgs/msg/TFMessage'), topics.TF_TOPIC, 100)
        kind = message_type('geometry_msgs/msg/PoseWithCovarianceStamped')
        self._poses = {
            a: outputs.advertise(kind, f'{topics.POSES_TOPIC}/{a}') for a in settings.arms
        }
        self._topics = {arm: ArmTopics(node, arm) for arm in settings.arms}
        self._learner = Learner()
        self._robot = Robot(settings.arms, self._saved, self._learner.submit)

    def close(self) -> None:
        self._learner.close()
        for each in self._topics.values():
            each.close()

    def reset(self) -> None:
        self._robot.reset()

    def name(
        self, result: Result, stamp: float, eye: Eye | None, size: Size, region: Region
    ) -> Result:
        """Return `result` with the arms' names. Without an `eye`, a registration's own is used."""
        # Pictures usually lag, so the newest poses can wait until the detections are out.
        self._take_poses(name for name, arm in self._robot.arms.items() if arm.lacks_pose(stamp))
        if not eye and self._saved and self._saved.camera.calibrated:
            eye = self._saved.camera.eye
        camera = self._cameras.update(eye, size, region)
        return replace(result, detections=self._robot.name(result.detections, stamp, camera))

    def publish(self, answer: Answer) -> None:
        """Publish the poses and transforms for the frame that was just named."""
        header = Header(stamp=answer.header.stamp, frame_id=tf_frame(answer.header.frame_id))
        self._take_poses(self._topics)
        poses, links = self._robot.correct(), []
        for name, pose in poses.items():
            message = pose_message(header, pose.matrix, pose.covariance, message_type)
            self._outputs.send(self._poses[name], message, answer.is_fresh)
        if poses and self._outputs.wanted(self._tf):
            for name, pose in poses.items():
                links += transforms(name, self._robot.arms[name], pose, header.frame_id)
            self._outputs.send(self._tf, tf_message(header, links, message_type), answer.is_fresh)

    def learn(self, rgb: Picture) -> None:
        """Do what can wait until a frame's answers are out. `rgb` is the part searched."""
        for each in self._topics.values():
            each.take_jaw()
        self._robot.watch(rgb)
        self._robot.learn()

    def statuses(self) -> list[Status]:
        return [self._status(name) for name in self._robot.arms]

    def _take_poses(self, arms: Iterable[str]) -> None:
        for arm in arms:
            for reading, frame in self._topics[arm].take_poses():
                self._robot.add_pose(arm, reading, frame)

    def _status(self, name: str) -> Status:
        arm, topic, camera = self._robot.arms[name], self._topics[name].topic, self._cameras.camera
        fit, fault, doubt = arm.registration, arm.pose_problem, arm.fit_problem
        if not camera:
            return Status(name, [], summary='waiting for the first frame')
        problems = []
        if fault:
            cure = f': start the robot, which must publish {POSE_TYPE}' * (fault == NO_POSE)
            problems.append(
                Problem('poses', f'{topic}: {fault}{cure}', fault not in (NO_POSE, LATE))
            )
        elif doubt:
            problems.append(Problem(doubt[:24], f'{name} has no pose or transform: {doubt}'))
        if self._cameras.problem:
            text = f'fitting the focal length instead, since {self._cameras.problem}'
            problems.append(Problem('calibration', text))
        values: dict[str, object] = {'tracker_id': arm.id, 'calibrated': camera.calibrated}
        if fit and not doubt:
            values |= errors(fit) | {
                'lag_ms': round(1e3 * fit.lag),
                'focal_px': round(camera.eye.focal * fit.zoom),
            }
        return Status(name, problems, values, 'registered')
