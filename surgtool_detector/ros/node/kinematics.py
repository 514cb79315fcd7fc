"""An arm's topics, which the model's thread reads once a frame.

A callback for each of 400 messages a second would keep the executor busy when a frame arrives.
"""

from geometry_msgs.msg import PoseStamped
from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState

from surgtool_detector.core.poses import Reading
from surgtool_detector.data.messages.poses import jaw_topic, pose_topic, read_jaw, unpack_pose

_QUEUE = 300


class _Polled(CallbackGroup):
    """Keeps its subscriptions out of the executor's wait set."""

    def can_execute(self, entity: object) -> bool:
        return False

    def beginning_execution(self, entity: object) -> bool:
        return False

    def ending_execution(self, entity: object) -> None:
        pass


class ArmTopics:
    def __init__(self, node: Node, arm: str) -> None:
        self._node, self._jaw = node, 0.0
        # Best effort hears every publisher, and a lost pose is soon replaced.
        self._poses, self._jaws = (
            node.create_subscription(
                kind,
                topic,
                lambda _: None,
                QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT),
                callback_group=_Polled(),
            )
            for kind, topic, depth in (
                (PoseStamped, pose_topic(arm), _QUEUE),
                (JointState, jaw_topic(arm), 1),
            )
        )
        self.topic = self._poses.topic_name

    def close(self) -> None:
        self._node.destroy_subscription(self._poses)
        self._node.destroy_subscription(self._jaws)

    def take_poses(self) -> list[tuple[Reading, str]]:
        """Return the poses that have arrived since the last call, each with its frame."""
        found: list[tuple[Reading, str]] = []
        with (handle := self._poses.handle):
            while len(found) < _QUEUE and (taken := handle.take_message(PoseStamped, True)):
                found.append(unpack_pose(taken[0], self._jaw))
        return found

    def take_jaw(self) -> None:
        """Note the newest angle of the jaws, for the poses to come."""
        with (handle := self._jaws.handle):
            if taken := handle.take_message(JointState, False):
                self._jaw = read_jaw(taken[0])
