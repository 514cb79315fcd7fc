"""A subscription to a camera that follows its publisher's type and QoS."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from rclpy.timer import Timer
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

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

RAW, COMPRESSED = 'sensor_msgs/msg/Image', 'sensor_msgs/msg/CompressedImage'
TYPES = {RAW: Image, COMPRESSED: CompressedImage}
LOOK_EVERY = 0.2
"""Seconds between looks at the topic's publishers."""
PATIENCE = 1.0
"""Seconds to give one reliability, where publishers of both are listed."""
_HAS_MESSAGE_INFO = hasattr(Subscription, 'CallbackType')
"""Humble's callbacks get the message alone."""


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


def steady_timer(node: Node, period: float, callback: Callable[[], None]) -> Timer:
    """A timer on the steady clock, since simulated time may stand still."""
    return node.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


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
    """Hands each fresh message on `topic` to `deliver`, on the executor's thread."""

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
        self._subscription: Any = None
        self._heard = self._subscribed = time.monotonic()
        self._follow()
        self._timer = steady_timer(node, LOOK_EVERY, self._follow)

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        self._node.destroy_subscription(self._subscription)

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
        stamp, clock = stamp_ns(message.header), self._node.get_clock()
        data = np.frombuffer(message.data if self._type == RAW else b'', np.uint8)
        envelope = Envelope(
            self._heard,
            stamp / NANOSECONDS,
            (clock.now().nanoseconds - stamp) / NANOSECONDS,
            (wall - (info.get('source_timestamp') or wall)) / NANOSECONDS,
            (wall - (info.get('received_timestamp') or wall)) / NANOSECONDS,
            info.get('publication_sequence_number'),
            message.header.frame_id,
            data[:: data.size // 251 + 1],
            self._node.get_parameter('use_sim_time').value,
        )
        if (sent := self.freshness.admit(envelope)) is not None:
            self._deliver(Arrival(message, self._heard, sent, self))

    def _lose(self, event: Any) -> None:
        self.events.add('lost', count=event.total_count_change)

    def _follow(self) -> None:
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
        reliable = choose_reliable(offered, self._reliable, silent_for)
        if self._subscription is None or (type_name, reliable) != (self._type, self._reliable):
            self._subscribe(type_name, reliable)

    def _subscribe(self, type_name: str, reliable: bool) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._type, self._reliable, self._subscribed = type_name, reliable, time.monotonic()
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        # The default callbacks would warn of a mismatch that the next look mends.
        events = SubscriptionEventCallbacks(message_lost=self._lose, use_default_callbacks=False)
        receive: Any = self._receive if _HAS_MESSAGE_INFO else lambda each: self._receive(each, {})
        self._subscription = self._node.create_subscription(
            TYPES[type_name],
            self._name,
            receive,
            QoSProfile(depth=1, reliability=policy),
            event_callbacks=events,
        )
