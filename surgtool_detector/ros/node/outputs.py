"""The topics under `instruments/`."""

import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import cv2
from geometry_msgs.msg import PointStamped
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image
from std_msgs.msg import Header
from vision_msgs.msg import Detection2DArray
from visualization_msgs.msg import MarkerArray

from surgtool_detector.core.drawing import annotate
from surgtool_detector.core.records import Picture, Result
from surgtool_detector.data.messages import topics
from surgtool_detector.data.messages.detections import array_topics, point_message
from surgtool_detector.data.messages.markers import markers_message
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.ros.conversions import image_message, message_type
from surgtool_detector.ros.node.worker import Worker


class Answer(NamedTuple):
    header: Header
    rgb: Picture
    result: Result
    is_fresh: Callable[[], bool]
    """Whether it may still be published."""


class Outputs:
    """Publishes answers from any thread, while enabled. Extras are made only for a subscriber."""

    def __init__(self, node: Node, info: ModelInfo, failed: Callable[[Exception], None]) -> None:
        self._node, self._classes = node, info.classes
        self._lock = threading.Lock()
        self._overlay_lock = threading.Lock()  # Its own, as sending a large picture is slow.
        self._enabled = False
        self._publishers: list[Publisher] = []
        self._builders = array_topics(info.keypoints)
        self._arrays = {topic: self.advertise(Detection2DArray, topic) for topic in self._builders}
        self._recycled: dict[str, Detection2DArray] = {}
        self._markers: Publisher | None = None
        self._heatmaps = [self.advertise(Image, t) for t in topics.heatmap_topics(info.classes)]
        self._overlay = self.advertise(Image, topics.OVERLAY_TOPIC)
        self._points: dict[str, Publisher] = {}
        self._tokens: list[str] = []
        # Drawing can take longer than the model, and a viewer must not hold up a controller.
        self._painter = Worker('overlay', self._paint, failed)

    def advertise_positions(self, ids: Iterable[str]) -> None:
        """Add markers, and a point topic for each of `ids`. Others get one when first measured."""
        self._markers = self.advertise(MarkerArray, topics.MARKERS_TOPIC)
        for name in ids:
            self._point_publisher(name)

    def enable(self, enabled: bool) -> None:
        with self._overlay_lock, self._lock:
            self._enabled = enabled

    def close(self) -> None:
        self._painter.stop(timeout=0.5)
        for publisher in self._publishers:
            self._node.destroy_publisher(publisher)

    def publish_boxes(self, answer: Answer) -> bool:
        """Return whether they were in time. Call it from one thread only."""
        return self._send_array(topics.DETECTIONS_TOPIC, answer)

    def publish_points(self, answer: Answer) -> None:
        """Publish what a controller may wait for, besides the boxes."""
        header, _, result, is_fresh = answer
        for each in result.detections:
            if each.position:
                point = PointStamped(
                    header=header, point=point_message(each.position, message_type)
                )
                self.send(self._point_publisher(each.id), point, is_fresh)
        for topic, publisher in self._arrays.items():
            if topic != topics.DETECTIONS_TOPIC and self.wanted(publisher):
                self._send_array(topic, answer)

    def publish_pictures(self, answer: Answer) -> None:
        """Publish what is there to be looked at."""
        header, _, result, is_fresh = answer
        if self._markers and self.wanted(self._markers):
            markers = markers_message(result.detections, header, message_type)
            self.send(self._markers, markers, is_fresh)
        for publisher, heatmap in zip(self._heatmaps, result.heatmaps, strict=True):
            if self.wanted(publisher):
                levels = cv2.convertScaleAbs(heatmap, alpha=255)
                self.send(publisher, image_message(levels, 'mono8', header), is_fresh)
        if self.wanted(self._overlay):
            self._painter.offer(answer)

    def advertise(self, kind: type, topic: str, depth: int = 1) -> Publisher:
        self._publishers.append(self._node.create_publisher(kind, topic, depth))
        return self._publishers[-1]

    def _point_publisher(self, name: str) -> Publisher:
        if name not in self._points:
            self._tokens.append(topics.topic_tokens([*self._tokens, name])[-1])
            topic = f'{topics.POINTS_TOPIC}/{self._tokens[-1]}'
            self._points[name] = self.advertise(PointStamped, topic)
        return self._points[name]

    def wanted(self, publisher: Publisher) -> bool:
        with self._lock:
            return self._enabled and publisher.get_subscription_count() > 0

    def _send_array(self, topic: str, answer: Answer) -> bool:
        self._recycled[topic] = array = self._builders[topic](
            answer.result.detections, answer.header, message_type, self._recycled.get(topic)
        )
        return self.send(self._arrays[topic], array, answer.is_fresh)

    def send(self, publisher: Publisher, message: Any, is_fresh: Callable[[], bool]) -> bool:
        """Publish `message` unless it is late, and return whether it was in time."""
        with self._overlay_lock if publisher is self._overlay else self._lock:
            in_time = is_fresh()
            if in_time and self._enabled:
                publisher.publish(message)
        return in_time

    def _paint(self, answer: Answer) -> None:
        header, rgb, result, is_fresh = answer
        began = time.thread_time()
        picture = annotate(rgb, result.detections, result.heatmaps, self._classes)
        self.send(self._overlay, image_message(picture, 'rgb8', header), is_fresh)
        # Rest, so that large overlays skip frames instead of taking the model's processor.
        time.sleep(min(3 * (time.thread_time() - began), 0.1))
