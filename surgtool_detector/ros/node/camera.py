"""A subscription to a camera that follows its publisher's type and QoS."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from rclpy.clock import ROSClock
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region, cut
from surgtool_detector.core.records import Picture
from surgtool_detector.data.messages.detections import NANOSECONDS, stamp_ns
from surgtool_detector.data.messages.images import BitDepth, decode_image
from surgtool_detector.ros.node.freshness import Envelope, Freshness
from surgtool_detector.ros.node.health import (
    EventCounter,
    Status,
    camera_problems,
    freshness_problems,
)
from surgtool_detector.ros.node.listener import LOOK_EVERY, Polled

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

RAW, COMPRESSED = 'sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage'
TYPES = {RAW: Image, COMPRESSED: CompressedImage}
PATIENCE = 1.0
"""Seconds to give one reliability, where publishers of both are listed."""
_QUEUE = 3
"""Frames that can wait to be taken. All are counted, though only the newest is answered."""


class Arrival(NamedTuple):
    """A frame that its camera has admitted."""

    message: Any
    """An Image or a CompressedImage."""
    time: float
    """On the monotonic clock."""
    sent: float
    """When the camera published it, on the same clock."""
    camera: 'Camera'
    partner: Any = None
    """In stereo, the right eye's arrival that goes with this one."""

    @property
    def stamp(self) -> float:
        """The header's, in seconds."""
        return stamp_ns(self.message.header) / NANOSECONDS

    def is_fresh(self) -> bool:
        """Whether its answer may be published at this moment."""
        return self.camera.freshness.allows(self.sent)

    def decode(self, crop: Region | None = None) -> 'Picture | None':
        """Return the whole picture, unless it is broken, lacks `crop` or is frozen."""
        camera = self.camera
        try:
            rgb = decode_image(self.message, camera.bit_depth)
            if crop:
                cut(rgb, crop)
        except SurgtoolError as error:
            camera.events.add('refused', str(error))
            return None
        if camera.freshness.is_frozen(rgb, self.sent):
            return None
        camera.events.add('usable')
        return rgb


def choose_reliable(offered: set[bool], current: bool, silent_for: float) -> bool:
    """Whether to subscribe reliably, given whether each publisher is reliable.

    A reliable subscription hears nothing from a best-effort camera, and a best-effort one loses
    most large frames from a reliable camera. A camera that crashed stays listed for a while
    beside its successor: then keep to whichever works.
    """
    if len(offered) > 1:
        return current if silent_for < PATIENCE else not current
    return False not in offered


class Camera:
    """Hands each fresh message on `topic` to `deliver`, whenever `take` is called."""

    def __init__(
        self,
        node: Node,
        topic: str,
        deliver: Callable[[Arrival], None],
        max_age: Callable[[], float],
    ) -> None:
        self.topic = node.resolve_topic_name(topic)
        self.events, self.bit_depth = EventCounter(), BitDepth()
        self.freshness = Freshness(self.events, max_age, lambda: node.count_publishers(self.topic))
        self._node = node
        self._name = topic
        self._deliver = deliver
        self._type = COMPRESSED if self.topic.endswith('/compressed') else RAW
        self._reliable = True
        self._published_types: set[str] = set()
        self._clock = cast(ROSClock, node.get_clock())
        self._heard = self._subscribed = self._looked = time.monotonic()
        self.frames = self._subscribe(*self._choose())

    def close(self) -> None:
        self.frames.close()

    def take(self) -> None:
        for message, info in self.frames.take():
            self._receive(message, info)

    def follow(self) -> float:
        """Subscribe anew if the publishers call for that. Return the seconds to the next look."""
        if (now := time.monotonic()) >= self._looked + LOOK_EVERY:
            self._looked = now
            if (chosen := self._choose()) != (self._type, self._reliable):
                self.frames.close()
                self.frames = self._subscribe(*chosen)
        return self._looked + LOOK_EVERY - now

    def status(self) -> Status:
        window, offset = self.events.take(), self.freshness.stamp_offset
        silent_for = time.monotonic() - self._heard
        argument = self._name.partition('/')[0]
        problems = camera_problems(
            self.topic, window, silent_for, self._published_types, self._type, argument
        ) + freshness_problems(self.topic, window, offset)
        values = {
            'topic': self.topic,
            'reliability': 'reliable' if self._reliable else 'best effort',
            'input_hz': window.rate('received'),
            'stamp_offset_s': round(offset, 3),
            **window.total('received', 'lost', 'refused', 'stale', 'frozen', 'foreign'),
        }
        summary = 'ok' if window.totals['received'] else 'waiting for the first frame'
        return Status(self._name, problems, values, summary)

    def _receive(self, message: Any, info: dict[str, Any]) -> None:
        self._heard, wall = time.monotonic(), time.time_ns()
        self.events.add('received')
        stamp, sim_time = stamp_ns(message.header), self._clock.ros_time_is_active
        now = self._clock.now().nanoseconds if sim_time else wall
        data = np.frombuffer(message.data if isinstance(message, Image) else b'', np.uint8)
        envelope = Envelope(
            self._heard,
            stamp / NANOSECONDS,
            (now - stamp) / NANOSECONDS,
            (wall - (info.get('source_timestamp') or wall)) / NANOSECONDS,
            (wall - (info.get('received_timestamp') or wall)) / NANOSECONDS,
            info.get('publication_sequence_number'),
            message.header.frame_id,
            data[:: data.size // 251 + 1],
            sim_time,
        )
        if (sent := self.freshness.admit(envelope)) is not None:
            self._deliver(Arrival(message, self._heard, sent, self))

    def _lose(self, event: Any) -> None:
        self.events.add('lost', count=event.total_count_change)

    def _choose(self) -> tuple[str, bool]:
        """Return the type and the reliability that suit the topic's publishers."""
        publishers = self._node.get_publishers_info_by_topic(self._name)
        self._published_types = {publisher.topic_type for publisher in publishers}
        usable = self._published_types & TYPES.keys()
        type_name = usable.pop() if len(usable) == 1 else self._type
        offered = {
            publisher.qos_profile.reliability != ReliabilityPolicy.BEST_EFFORT
            for publisher in publishers
            if publisher.topic_type == type_name
        }
        silent_for = time.monotonic() - max(self._heard, self._subscribed)
        return type_name, choose_reliable(offered, self._reliable, silent_for)

    def _subscribe(self, type_name: str, reliable: bool) -> Polled:
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        # The default callbacks would warn of a mismatch that the next look mends.
        events = SubscriptionEventCallbacks(message_lost=self._lose, use_default_callbacks=False)
        qos = QoSProfile(depth=_QUEUE, reliability=policy)
        frames = Polled(self._node, TYPES[type_name], self._name, qos, event_callbacks=events)
        self._type, self._reliable, self._subscribed = type_name, reliable, time.monotonic()
        return frames
