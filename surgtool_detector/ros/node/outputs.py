"""The topics under `instruments/`."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import cv2
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray

from surgtool_detector.core.drawing import annotate
from surgtool_detector.core.records import Picture, Result
from surgtool_detector.data.messages.detections import detections_message, tips_message
from surgtool_detector.data.messages.topics import DETECTIONS_TOPIC, TIPS_TOPIC
from surgtool_detector.ros.conversions import image_message, message_type
from surgtool_detector.ros.names import OVERLAY_TOPIC, heatmap_topics
from surgtool_detector.ros.node.worker import Worker


class Answer(NamedTuple):
    header: Header
    rgb: Picture
    result: Result
    deadline: float
    """The time on the monotonic clock after which none of it may be published."""


class Outputs:
    """Publishes answers from any thread, while enabled. Extras are made only for a subscriber."""

    def __init__(
        self,
        node: Node,
        classes: Sequence[str],
        has_tips: bool,
        failed: Callable[[Exception], None],
    ) -> None:
        self._node = node
        self._classes = classes
        self._lock = threading.Lock()
        self._overlay_lock = threading.Lock()  # Its own, as sending a large picture is slow.
        self._enabled = False
        self._boxes: Detection2DArray | None = None
        self._publishers: list[Publisher] = []
        self._detections = self.advertise(Detection2DArray, DETECTIONS_TOPIC)
        self._tips = self.advertise(Detection2DArray, TIPS_TOPIC) if has_tips else None
        self._heatmaps = [self.advertise(Image, topic) for topic in heatmap_topics(classes)]
        self._overlay = self.advertise(Image, OVERLAY_TOPIC)
        # Drawing can take longer than the model, and a viewer must not hold up a controller.
        self._painter = Worker('overlay', self._paint, failed)

    def advertise(self, kind: type, topic: str) -> Publisher:
        """Add a topic for `send`: reliable, with depth 1."""
        self._publishers.append(self._node.create_publisher(kind, topic, 1))
        return self._publishers[-1]

    def enable(self, enabled: bool) -> None:
        with self._overlay_lock, self._lock:
            self._enabled = enabled

    def close(self) -> None:
        self.enable(False)
        self._painter.stop(timeout=0.5)
        for publisher in self._publishers:
            self._node.destroy_publisher(publisher)

    def publish_boxes(self, answer: Answer) -> bool:
        """Return whether they were in time. Call it from one thread only."""
        header, _, result, deadline = answer
        self._boxes = detections_message(result.detections, header, message_type, self._boxes)
        return self.send(self._detections, self._boxes, deadline)

    def publish_extras(self, answer: Answer) -> None:
        header, _, result, deadline = answer
        if self._tips and self.wanted(self._tips):
            self.send(self._tips, tips_message(result.detections, header, message_type), deadline)
        for publisher, heatmap in zip(self._heatmaps, result.heatmaps, strict=True):
            if self.wanted(publisher):
                levels = cv2.convertScaleAbs(heatmap, alpha=255)
                self.send(publisher, image_message(levels, 'mono8', header), deadline)
        if self.wanted(self._overlay):
            self._painter.offer(answer)

    def wanted(self, publisher: Publisher) -> bool:
        with self._lock:
            return self._enabled and publisher.get_subscription_count() > 0

    def send(self, publisher: Publisher, message: Any, deadline: float) -> bool:
        """Publish `message` unless it is late, and return whether it was in time."""
        with self._overlay_lock if publisher is self._overlay else self._lock:
            in_time = time.monotonic() <= deadline
            if in_time and self._enabled:
                publisher.publish(message)
        return in_time

    def _paint(self, answer: Answer) -> None:
        header, rgb, result, deadline = answer
        began = time.thread_time()
        picture = annotate(rgb, result.detections, result.heatmaps, self._classes)
        self.send(self._overlay, image_message(picture, 'rgb8', header), deadline)
        # Rest, so that large overlays skip frames instead of taking the model's processor.
        time.sleep(min(3 * (time.thread_time() - began), 0.1))
