"""What a stereo input hears besides frames: which of them pair up, and the calibration."""

import time
from collections.abc import Callable, Sequence

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CameraInfo

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.data.messages.detections import stamp_ns
from surgtool_detector.inference.stereo.calibration import (
    Calibration,
    are_rectified,
    info_topic,
    make_eye,
    make_rig,
)
from surgtool_detector.inference.stereo.pairing import Pairer, Pairs
from surgtool_detector.inference.stereo.rig import Eye, Rig
from surgtool_detector.ros.node.camera import LOOK_EVERY, Arrival, steady_timer
from surgtool_detector.ros.node.health import FILES_CURE, SILENCE, Problem

EYES = ('left/', 'right/')
_TICK = 0.005
"""Seconds between looks at a left frame that is waiting."""
_GONE_AFTER = 3
"""Left frames that wait in vain before the right eye counts as silent, and none waits for it."""


class Pairing:
    """Hands each left frame to `deliver`: with its partner, or alone after `max_wait` seconds."""

    def __init__(
        self, node: Node, max_skew: float, max_wait: float, deliver: Callable[[Arrival], None]
    ) -> None:
        self._node, self._max_wait, self._deliver = node, max_wait, deliver
        self._pairer: Pairer[Arrival] = Pairer(max_skew)
        self._in_vain = 0
        self._timer = steady_timer(node, _TICK, self._expire)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)

    def left(self, arrival: Arrival) -> None:
        pairs = self._pairer.add_left(stamp_ns(arrival.message.header), arrival)
        self._release(pairs + (self._pairer.give_up() if self._in_vain >= _GONE_AFTER else []))

    def right(self, arrival: Arrival) -> None:
        self._in_vain = 0
        self._release(self._pairer.add_right(stamp_ns(arrival.message.header), arrival))

    def _expire(self) -> None:
        oldest = self._pairer.waiting
        overdue = oldest is not None and time.monotonic() > oldest.time + self._max_wait
        self._in_vain += overdue
        self._release(self._pairer.give_up(1) if overdue else [])

    def _release(self, pairs: Pairs[Arrival]) -> None:
        if self._pairer.waiting:
            self._timer.reset()
        else:
            self._timer.cancel()
        for left, right in pairs:
            self._deliver(left._replace(partner=right))


class Calibrations:
    """The eyes' `files`, or else their `camera_info`. `eyes` are their topics' prefixes.

    `eye` is the newest of the left or only eye, and `rig` that of a pair, if they are usable.
    """

    def __init__(
        self,
        node: Node,
        rectified: bool | None,
        files: Sequence[Calibration],
        eyes: Sequence[str] = EYES,
    ) -> None:
        images = [node.resolve_topic_name(f'{eye}image') for eye in eyes]
        self.rig: Rig | None = None
        self.eye: Eye | None = None
        self._node, self._images, self._rectified = node, images, rectified
        self._topics = [_topic(node, *each) for each in zip(eyes, images, strict=True)]
        self._heard = dict(enumerate(files))
        self._fault = ''
        self._began = time.monotonic()
        if files:
            with located(' and '.join(f'{eye}calibration'.replace('/', '_') for eye in eyes)):
                self._adopt()
        # Best effort hears every publisher. Only a latching one's past needs more.
        live = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        unknown = () if files else range(len(eyes))
        self._subscriptions = {(eye, False): self._subscribe(eye, live) for eye in unknown}
        self._timer = steady_timer(node, LOOK_EVERY, self._find_latched)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        for subscription in self._subscriptions.values():
            self._node.destroy_subscription(subscription)

    def problems(self) -> list[Problem]:
        if missing := [topic for eye, topic in enumerate(self._topics) if eye not in self._heard]:
            text = (
                f'no calibration on {" and ".join(missing)}: '
                f'name its topics with left_info:= and right_info:=, or {FILES_CURE}'
            )
            return (
                [Problem('uncalibrated', text)] if time.monotonic() > self._began + SILENCE else []
            )
        text = f'{self._fault}; or {FILES_CURE}'
        return [Problem('calibration', text, severe=True)] if self._fault else []

    def _adopt(self) -> None:
        rectified = are_rectified(*self._images) if self._rectified is None else self._rectified
        if len(self._heard) == 1:
            self.eye = make_eye(self._heard[0], rectified)
        else:
            self.rig = make_rig(self._heard[0], self._heard[1], rectified)
            self.eye = self.rig.left_optical

    def _subscribe(self, eye: int, qos: QoSProfile) -> Subscription:
        return self._node.create_subscription(
            CameraInfo, self._topics[eye], lambda info: self._receive(eye, info), qos
        )

    def _find_latched(self) -> None:
        latched = DurabilityPolicy.TRANSIENT_LOCAL
        for eye, topic in enumerate(self._topics):
            if eye not in self._heard and (eye, True) not in self._subscriptions:
                publishers = self._node.get_publishers_info_by_topic(topic)
                if any(each.qos_profile.durability == latched for each in publishers):
                    qos = QoSProfile(depth=1, durability=latched)
                    self._subscriptions[eye, True] = self._subscribe(eye, qos)

    def _receive(self, eye: int, info: CameraInfo) -> None:
        calibration = Calibration.from_message(info)
        if self._heard.get(eye) == calibration:
            return
        self._heard[eye] = calibration
        if len(self._heard) < len(self._topics):
            return
        try:
            self._adopt()
            self._fault = ''
        except SurgtoolError as error:
            self.rig, self.eye, self._fault = None, None, str(error)


def _topic(node: Node, eye: str, image: str) -> str:
    """The eye's `camera_info` if that is remapped, or else the one beside its images."""
    name = f'{eye}camera_info'
    remapped = node.resolve_topic_name(name) != node.resolve_topic_name(name, only_expand=True)
    return node.resolve_topic_name(name if remapped else info_topic(image))
