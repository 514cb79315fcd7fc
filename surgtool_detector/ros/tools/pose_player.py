"""Publishes recorded poses as a robot would."""

from collections.abc import Sequence

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from sensor_msgs.msg import JointState

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.poses import Reading
from surgtool_detector.data.kinematics import Feed, Kinematics
from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.messages.poses import jaw_topic, pose_topic, reading_messages
from surgtool_detector.data.sources import Frame
from surgtool_detector.inference.robot.names import check_arms
from surgtool_detector.ros.conversions import message_type


class ArmPublishers:
    """Each arm's `measured_cp` and `jaw/measured_js`."""

    def __init__(self, node: Node, arms: Sequence[str]) -> None:
        check_arms(arms)
        self._publishers = {
            arm: (
                node.create_publisher(PoseStamped, pose_topic(arm), 100),
                node.create_publisher(JointState, jaw_topic(arm), 100),
            )
            for arm in arms
        }

    def send(self, arm: str, reading: Reading, frame: str = '') -> None:
        messages = reading_messages(reading, frame or f'{arm}_base', message_type)
        for publisher, message in zip(self._publishers[arm], messages, strict=True):
            publisher.publish(message)


class PosePlayer:
    """Sends the poses up to each frame, just before it."""

    def __init__(self, node: Node, kinematics: Kinematics, speed: float = 1.0) -> None:
        if kinematics.problem:
            raise SurgtoolError(kinematics.problem)
        self._publishers = ArmPublishers(node, kinematics.arms)
        self._kinematics, self._speed, self._feed = kinematics, speed, Feed(kinematics)

    def send(self, frame: Frame, stamp_ns: int | None) -> None:
        """With the frame's new `stamp_ns`, move the poses' stamps with it."""
        if not frame.follows_on:
            self._feed = Feed(self._kinematics)
        recorded = frame.stamp_ns / NANOSECONDS
        for arm, reading, base, _ in self._feed.until(recorded):
            if stamp_ns is not None and reading.time:
                time = stamp_ns / NANOSECONDS + (reading.time - recorded) / self._speed
                reading = reading._replace(time=time)
            self._publishers.send(arm, reading, base)
