"""The calibration of one eye or two."""

import time
from collections.abc import Sequence

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.inference.stereo.calibration import (
    Calibration,
    are_rectified,
    info_topic,
    make_eye,
    make_rig,
)
from surgtool_detector.inference.stereo.rig import Eye, Rig
from surgtool_detector.ros.node.health import FILES_CURE, SILENCE, Problem
from surgtool_detector.ros.node.listener import LOOK_EVERY, Polled

EYES = ('left/', 'right/')


class Calibrations:
    """The eyes' `files`, or else their `camera_info`. `eyes` are their topics' prefixes.

    `eye` is the newest of the left or only eye, and `rig` that of a pair, if they are usable.
    """

    def __init__(
        self,
        node: Node,
        rectified: bool | None,
        files: Sequence[Calibration],
        eyes: Sequence[str],
    ) -> None:
        images = [node.resolve_topic_name(f'{eye}image') for eye in eyes]
        self.rig: Rig | None = None
        self.eye: Eye | None = None
        self._node, self._images, self._rectified = node, images, rectified
        self._topics = [_topic(node, *each) for each in zip(eyes, images, strict=True)]
        self._heard = dict(enumerate(files))
        self._fault = ''
        self._began = self._looked = time.monotonic()
        if files:
            with located(' and '.join(f'{eye}calibration'.replace('/', '_') for eye in eyes)):
                self._adopt()
        # Best effort hears every publisher. Only a latching one's past needs more.
        live = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        unknown = () if files else range(len(eyes))
        self._subscriptions = {(eye, False): self._subscribe(eye, live) for eye in unknown}

    def close(self) -> None:
        for subscription in self._subscriptions.values():
            subscription.close()

    def update(self) -> float:
        """Take the `camera_info` that has arrived. Return the seconds to the next look."""
        if time.monotonic() >= self._looked + LOOK_EVERY:
            self._looked = time.monotonic()
            self._find_latched()
        for (eye, _), subscription in self._subscriptions.items():
            for info, _ in subscription.take():
                self._receive(eye, info)
        return LOOK_EVERY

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

    def _subscribe(self, eye: int, qos: QoSProfile) -> Polled:
        return Polled(self._node, CameraInfo, self._topics[eye], qos)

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
