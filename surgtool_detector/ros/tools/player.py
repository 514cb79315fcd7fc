"""Publishes frames as a camera would."""

import array
import itertools
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import cv2
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import Picture
from surgtool_detector.data.kinematics import Kinematics
from surgtool_detector.data.messages.detections import make_header
from surgtool_detector.data.sources import Frame, Source
from surgtool_detector.data.sources.bag import BagSource
from surgtool_detector.ros.conversions import image_message, message_type
from surgtool_detector.ros.tools.pose_player import PosePlayer
from surgtool_detector.ros.tools.session import background_node

Item = TypeVar('Item')


def paced(items: Iterable[Item], rate: float) -> Iterator[Item]:
    """Yield `rate` items a second. Like a camera, it makes up for a stall with no burst."""
    period, due = 1 / rate, time.monotonic()
    for item in items:
        time.sleep(max(0.0, due - time.monotonic()))
        due = max(due + period, time.monotonic() + period / 2)
        yield item


class Player:
    """A camera's publisher: `rgb8`, or JPEG on a topic that ends in /compressed."""

    def __init__(self, node: Node, topic: str, reliable: bool = True) -> None:
        self._compressed = topic.endswith('/compressed')
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        try:
            self.publisher = node.create_publisher(
                CompressedImage if self._compressed else Image,
                topic,
                QoSProfile(depth=1, reliability=policy),
            )
        except InvalidTopicNameException as error:
            raise SurgtoolError(f'{topic!r} is not a valid topic name') from error

    def wait_until_heard(self, timeout: float) -> None:
        """Give a subscriber up to `timeout` seconds to connect."""
        deadline = time.monotonic() + timeout
        while not self.publisher.get_subscription_count() and time.monotonic() < deadline:
            time.sleep(0.02)

    def message(self, rgb: Picture) -> Any:
        header = make_header(0, '', message_type)
        if not self._compressed:
            return image_message(rgb, 'rgb8', header)
        _, jpeg = cv2.imencode('.jpg', cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
        return CompressedImage(
            header=header,
            format='rgb8; jpeg compressed bgr8',
            data=array.array('B', jpeg.tobytes()),
        )

    def send(self, message: Any, frame_id: str, stamp_ns: int | None = None) -> int:
        """Publish with this header, by default stamped now, and return the time now."""
        now = time.time_ns()
        message.header = make_header(now if stamp_ns is None else stamp_ns, frame_id, message_type)
        self.publisher.publish(message)
        return now

    def flush(self) -> None:
        """Wait for the last frame to arrive, which it might not if the publisher ended first."""
        self.publisher.wait_for_all_acked(Duration(seconds=1))


def play(
    source: Source,
    topic: str,
    *,
    rate: float | None,
    loop: bool,
    reliable: bool,
    wait: float,
    kinematics: Kinematics | None = None,
) -> int:
    """Publish a source and return how many frames that was. Only a bag's keep their stamps."""
    keep_stamps = isinstance(source, BagSource)
    frames: Iterator[Frame] = source.frames()
    if loop:
        frames = itertools.chain.from_iterable(source.frames() for _ in itertools.count())
    sent = 0
    with background_node('surgtool_player') as node:
        player = Player(node, topic, reliable)
        speed = (rate or source.fps) / source.fps
        poses = PosePlayer(node, kinematics, speed) if kinematics else None
        player.wait_until_heard(wait)
        messages = ((frame, player.message(frame.rgb)) for frame in frames)
        total = None if loop else source.count
        for frame, message in progress(paced(messages, rate or source.fps), 'Playing', total):
            stamp = frame.stamp_ns if keep_stamps else time.time_ns()
            if poses:
                poses.send(frame, None if keep_stamps else stamp)
            player.send(message, frame.frame_id, stamp)
            sent += 1
        player.flush()
    return sent
