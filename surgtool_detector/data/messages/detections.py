"""Detections to and from `vision_msgs/Detection2DArray`."""

from collections.abc import Callable, Collection, Sequence
from math import isfinite, isnan, nan
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import TOOLS, Box, Detection, Keypoint, Position
from surgtool_detector.data.messages.topics import DETECTIONS_TOPIC, KEYPOINTS_TOPIC, TIPS_TOPIC

Types: TypeAlias = Callable[[str], Any]
"""Gives the message class for a name such as `vision_msgs/msg/Point2D`, from rclpy or rosbags."""

NANOSECONDS = 1_000_000_000
"""In a second."""
_UNKNOWN_ANGLE = 1e6
"""The variance of an orientation that was not measured."""


class _Entry(NamedTuple):
    """What one `Detection2D` says."""

    id: str
    box: Box
    results: Sequence[tuple[str, float]]
    """Each one's class and score."""
    position: Position | None
    """That of the first result."""
    theta: float = 0.0


def stamp_ns(header: Any) -> int:
    """A `std_msgs/Header`'s time in nanoseconds."""
    return int(header.stamp.sec) * NANOSECONDS + int(header.stamp.nanosec)


def make_header(stamp: int, frame_id: str, types: Types) -> Any:
    """A `std_msgs/Header` for a time in nanoseconds."""
    sec, nanosec = divmod(stamp, NANOSECONDS)
    time = types('builtin_interfaces/msg/Time')(sec=sec, nanosec=nanosec)
    return types('std_msgs/msg/Header')(stamp=time, frame_id=frame_id)


def tf_frame(frame_id: str) -> str:
    """A camera's `frame_id` as tf2 takes it: with no leading slash, and not empty."""
    return frame_id.lstrip('/') or 'camera'


def detections_message(
    detections: Sequence[Detection], header: Any, types: Types, recycled: Any = None
) -> Any:
    """The array of boxes. It, and each detection in it, carries `header`.

    The second result is the tool. Its score is 0, so that nobody takes it for the best class.
    `recycled` is an earlier such array to overwrite, which takes a fraction of the time.
    """
    entries = [
        _Entry(d.id, d.box, [(d.instrument, d.score), (d.tool, 0.0)], d.position)
        for d in detections
    ]
    return _array(entries, header, types, recycled)


def tips_message(
    detections: Sequence[Detection], header: Any, types: Types, recycled: Any = None
) -> Any:
    """The array of the tips that were seen: boxes of size 0, turned to the jaws' direction.

    An unknown direction is NaN, since 0 would read as pointing right.
    """
    entries = [
        _Entry(d.id, (*tip, *tip), [(d.instrument, d.score)], d.position, _or_nan(d.direction))
        for d in detections
        if (tip := d.tip)
    ]
    return _array(entries, header, types, recycled)


def keypoints_message(
    detections: Sequence[Detection], header: Any, types: Types, recycled: Any = None
) -> Any:
    """The array of the points that were seen: boxes 2 sigma wide, whose class is the name."""
    entries = [
        _Entry(d.id, (x - s, y - s, x + s, y + s), [(name, d.score)], d.positions.get(name))
        for d in detections
        for name, (x, y, s) in d.keypoints.items()
    ]
    return _array(entries, header, types, recycled)


def array_topics(keypoints: Collection[str]) -> dict[str, Callable[..., Any]]:
    """The topics of a model with these points, boxes first, and what makes each one's message."""
    topics = {DETECTIONS_TOPIC: detections_message}
    if 'tip' in keypoints:
        topics[TIPS_TOPIC] = tips_message
    if keypoints:
        topics[KEYPOINTS_TOPIC] = keypoints_message
    return topics


def point_message(position: Position | None, types: Types) -> Any:
    """A `geometry_msgs/Point`. NaN for no position: zeros would read as a point at the lens."""
    x, y, z = position.xyz if position else (nan, nan, nan)
    return types('geometry_msgs/msg/Point')(x=x, y=y, z=z)


def read_detections(boxes: Any, tips: Any = None, keypoints: Any = None) -> list[Detection]:
    """The detections in an array from any detector, with the points of the same ids if given."""
    points: dict[str, dict[str, Keypoint]] = {}
    positions: dict[str, dict[str, Position]] = {}
    for array in filter(None, (tips, keypoints)):
        for each in filter(lambda each: each.id, array.detections):
            entry, centre = _read(each), each.bbox.center.position
            name = 'tip' if array is tips else entry.results[0][0]
            sigma = 0.0 if array is tips else each.bbox.size_x / 2
            points.setdefault(each.id, {})[name] = Keypoint(centre.x, centre.y, sigma)
            if entry.position:
                positions.setdefault(each.id, {})[name] = entry.position
    detections = []
    for entry in map(_read, boxes.detections):
        instrument, score = max(entry.results, key=lambda result: result[1])
        # Another detector's second result is its second guess, which has a score.
        tool = next((n for n, s in entry.results[1:2] if n in TOOLS and not s), 'unknown')
        seen, measured = points.get(entry.id, {}), positions.get(entry.id, {})
        detections.append(Detection(instrument, entry.box, seen, score, entry.id, measured, tool))
    return detections


def _read(message: Any) -> _Entry:
    if not message.results:
        raise SurgtoolError('a detection has no class: its `results` are empty')
    results = [(each.hypothesis.class_id, each.hypothesis.score) for each in message.results]
    centre, score = message.bbox.center.position, max(score for _, score in results)
    half_x, half_y = message.bbox.size_x / 2, message.bbox.size_y / 2
    box = (centre.x - half_x, centre.y - half_y, centre.x + half_x, centre.y + half_y)
    if not all(map(isfinite, (*box, score))) or min(half_x, half_y) < 0:
        raise SurgtoolError(f'a detection has the box {box} and the score {score}')
    pose = message.results[0].pose
    measured = pose.pose.position.z > 0  # Neither our NaN nor another detector's zeros.
    return _Entry(message.id, box, results, read_position(pose) if measured else None)


def read_position(pose: Any) -> Position:
    """The position in a `geometry_msgs/PoseWithCovariance`."""
    point, covariance = pose.pose.position, np.reshape(pose.covariance, (6, 6))[:3, :3].tolist()
    return Position((point.x, point.y, point.z), tuple(map(tuple, covariance)))


def _or_nan(value: float | None) -> float:
    return nan if value is None else value


def _array(entries: Sequence[_Entry], header: Any, types: Types, recycled: Any) -> Any:
    array = recycled or types('vision_msgs/msg/Detection2DArray')(header=header, detections=[])
    kept = array.detections[: len(entries)]
    array.header = header
    array.detections = kept + [_blank(each, header, types) for each in entries[len(kept) :]]
    for message, entry in zip(array.detections, entries, strict=True):
        _fill(message, entry, header, types)
    return array


def _blank(entry: _Entry, header: Any, types: Types) -> Any:
    position = types('vision_msgs/msg/Point2D')(x=0.0, y=0.0)
    centre = types('vision_msgs/msg/Pose2D')(position=position, theta=0.0)
    results = [
        types('vision_msgs/msg/ObjectHypothesisWithPose')(
            hypothesis=types('vision_msgs/msg/ObjectHypothesis')(class_id='', score=0.0),
            pose=_pose(None, types),
        )
        for _ in entry.results
    ]
    box = types('vision_msgs/msg/BoundingBox2D')(center=centre, size_x=0.0, size_y=0.0)
    return types('vision_msgs/msg/Detection2D')(header=header, results=results, bbox=box, id='')


def _fill(message: Any, entry: _Entry, header: Any, types: Types) -> None:
    x1, y1, x2, y2 = map(float, entry.box)
    box, first = message.bbox, message.results[0]
    message.header, message.id = header, entry.id
    box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
    box.center.theta, box.size_x, box.size_y = entry.theta, x2 - x1, y2 - y1
    for result, (name, score) in zip(message.results, entry.results, strict=True):
        result.hypothesis.class_id, result.hypothesis.score = name, float(score)
    if entry.position or not isnan(first.pose.pose.position.x):
        first.pose = _pose(entry.position, types)


def _pose(position: Position | None, types: Types) -> Any:
    covariance = np.full(36, nan)
    if position:
        matrix = _UNKNOWN_ANGLE * np.eye(6)
        matrix[:3, :3] = position.covariance
        covariance = matrix.ravel()
    pose = types('geometry_msgs/msg/Pose')(
        position=point_message(position, types),
        orientation=types('geometry_msgs/msg/Quaternion')(x=0.0, y=0.0, z=0.0, w=1.0),
    )
    return types('geometry_msgs/msg/PoseWithCovariance')(pose=pose, covariance=covariance)
