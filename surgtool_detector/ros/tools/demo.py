"""Plays a source into the real node at its own rate, and draws what a subscriber receives."""

from __future__ import annotations

import itertools
import re
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray

from surgtool_detector.core.drawing import add_notes, annotate
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import Detection, Floats, Position
from surgtool_detector.data.kinematics import Kinematics
from surgtool_detector.data.messages.detections import (
    array_topics,
    read_detections,
    read_position,
    stamp_ns,
)
from surgtool_detector.data.messages.topics import (
    DETECTIONS_TOPIC,
    KEYPOINTS_TOPIC,
    POSES_TOPIC,
    TIPS_TOPIC,
    heatmap_topics,
)
from surgtool_detector.data.sources import Source, video_writer
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.ros.tools.harness import Harness
from surgtool_detector.ros.tools.player import Player, paced
from surgtool_detector.ros.tools.pose_player import PosePlayer
from surgtool_detector.ros.tools.session import Inbox

LAST_WAIT = 5.0
"""The most seconds to wait for the last frame's answers."""


@dataclass
class Reply:
    """What the subscriber received for one frame."""

    index: int
    stamp: int
    latency_ms: float | None = None
    """None where no boxes came."""
    arrays: dict[str, bytes] = field(default_factory=dict)
    """By topic, serialised to save memory."""
    heatmaps: dict[int, tuple[int, bytes]] = field(default_factory=dict)
    """By class: the height, and the pixels, packed so that a long source fits in memory."""
    poses: dict[str, Position] = field(default_factory=dict)
    """By arm, the corrected position of the hinge."""
    news: list[str] = field(default_factory=list)
    """What the diagnostics began to say of the arms at about this frame."""

    @property
    def detections(self) -> list[Detection]:
        arrays = {t: deserialize_message(data, Detection2DArray) for t, data in self.arrays.items()}
        if DETECTIONS_TOPIC not in arrays:
            return []
        return read_detections(arrays[DETECTIONS_TOPIC], keypoints=arrays.get(KEYPOINTS_TOPIC))

    def describe_poses(self) -> list[str]:
        return [
            '{} hinge at ({:.0f}, {:.0f}, {:.0f}) mm, sigma {:.1f}'.format(
                arm, *np.multiply(at.xyz, 1e3), 1e3 * np.trace(at.covariance) ** 0.5
            )
            for arm, at in self.poses.items()
        ]

    def unpacked_heatmaps(self, classes: int) -> Floats | None:
        if len(self.heatmaps) < classes:
            return None
        maps = (self.heatmaps[place] for place in range(classes))
        levels = [np.frombuffer(zlib.decompress(data), np.uint8).reshape(h, -1) for h, data in maps]
        return np.array(levels, np.float32) / 255


class Subscriber:
    """Files each of the node's messages under the frame that it answers."""

    def __init__(self, node: Node, info: ModelInfo, arms: Sequence[str]) -> None:
        topics = [topic for topic in array_topics(info.keypoints) if topic != TIPS_TOPIC]
        self._arrays = {topic: Inbox(node, Detection2DArray, topic) for topic in topics}
        self._heatmaps = [Inbox(node, Image, topic) for topic in heatmap_topics(info.classes)]
        self.inboxes = [*self._arrays.values(), *self._heatmaps]
        self._poses = {
            a: Inbox(node, PoseWithCovarianceStamped, f'{POSES_TOPIC}/{a}') for a in arms
        }
        self._diagnostics = Inbox(node, DiagnosticArray, '/diagnostics')
        self._said: dict[str, str] = {}

    def collect(self, by_stamp: dict[int, Reply]) -> None:
        for topic, inbox in self._arrays.items():
            for array, received in inbox.take_all():
                reply = by_stamp[stamp_ns(array.header)]
                reply.arrays[topic] = serialize_message(array)
                if topic == DETECTIONS_TOPIC:
                    reply.latency_ms = (received - reply.stamp) / 1e6
        for place, inbox in enumerate(self._heatmaps):
            for image, _ in inbox.take_all():
                packed = image.height, zlib.compress(image.data, 1)
                by_stamp[stamp_ns(image.header)].heatmaps[place] = packed
        for arm, inbox in self._poses.items():
            for pose, _ in inbox.take_all():
                by_stamp[stamp_ns(pose.header)].poses[arm] = read_position(pose.pose)
        for report, _ in self._diagnostics.take_all():
            for status in report.status if by_stamp else ():
                arm, text = status.name.rpartition(' ')[2], status.message
                gist = re.sub('[0-9.]+', '', text)
                if arm in self._poses and self._said.get(arm) != gist:
                    self._said[arm] = gist
                    line = text if text.startswith(arm) else f'{arm}: {text}'
                    by_stamp[next(reversed(by_stamp))].news.append(line)


def listen(
    harness: Harness,
    source: Source,
    info: ModelInfo,
    tell: Callable[[Sequence[Reply]], None],
    kinematics: Kinematics | None = None,
) -> list[Reply]:
    """Play `source` and return what came back. `tell` gets each second's worth as it happens."""
    player = Player(harness.node, 'image')
    subscriber = Subscriber(harness.node, info, kinematics.arms if kinematics else ())
    robot = PosePlayer(harness.node, kinematics) if kinematics else None
    frames = source.frames()
    first = next(frames)
    harness.warm_up(player, first.rgb, subscriber.inboxes)
    messages = ((frame, player.message(frame.rgb)) for frame in itertools.chain([first], frames))
    by_stamp: dict[int, Reply] = {}
    untold: list[Reply] = []
    for frame, message in paced(messages, source.fps):
        # Just before a frame goes out is when the node has the least use for the processor.
        subscriber.collect(by_stamp)
        if len(untold) >= round(source.fps) > 0:
            harness.detector.check()
            tell(untold)
            untold = []
        if robot:
            robot.send(frame, time.time_ns())
        stamp = player.send(message, frame.frame_id)
        by_stamp[stamp] = Reply(frame.index, stamp)
        untold.append(by_stamp[stamp])
    last, deadline = untold[-1], time.monotonic() + LAST_WAIT
    while len(last.heatmaps) < len(info.classes) and time.monotonic() < deadline:
        time.sleep(0.1)
        subscriber.collect(by_stamp)
    tell(untold)
    return list(by_stamp.values())


def draw(source: Source, heard: Sequence[Reply], classes: Sequence[str], path: Path) -> None:
    """Save the source with the answers on it. A frame that had none stays bare."""
    pairs = zip(source.frames(each.index for each in heard), heard, strict=True)
    with video_writer(path, source.fps) as write:
        for frame, each in progress(pairs, 'Drawing', len(heard)):
            heatmaps = each.unpacked_heatmaps(len(classes))
            picture = annotate(frame.rgb, each.detections, heatmaps, classes)
            add_notes(picture, each.describe_poses())
            write(picture)
