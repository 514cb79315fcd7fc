"""An arm's topics, which the model's thread reads once a frame.

A callback for each of 400 messages a second would hold the interpreter when a frame arrives.
"""

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState

from surgtool_detector.core.poses import Reading
from surgtool_detector.data.messages.poses import jaw_topic, pose_topic, read_jaw, unpack_pose
from surgtool_detector.ros.node.listener import Polled

_QUEUE = 300


class ArmTopics:
    def __init__(self, node: Node, arm: str) -> None:
        # Best effort hears every publisher, and a lost pose is soon replaced.
        queue, newest = (
            QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)
            for depth in (_QUEUE, 1)
        )
        self._poses = Polled(node, PoseStamped, pose_topic(arm), queue, raw=True)
        self._jaws, self._jaw = Polled(node, JointState, jaw_topic(arm), newest), 0.0
        self.topic = self._poses.subscription.topic_name

    def close(self) -> None:
        self._poses.close()
        self._jaws.close()

    def take_poses(self) -> list[tuple[Reading, str]]:
        """Return the poses that have arrived since the last call, each with its frame."""
        return [unpack_pose(data, self._jaw) for data, _ in self._poses.take()]

    def take_jaw(self) -> None:
        """Note the newest angle of the jaws, for the poses to come."""
        for message, _ in self._jaws.take():
            self._jaw = read_jaw(message)
