"""Detections to and from `vision_msgs/Detection2DArray`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import isfinite, isnan, nan
from typing import Any, TypeAlias

import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection, Position, only_tip

Types: TypeAlias = Callable[[str], Any]
"""Gives the message class for a name such as `vision_msgs/msg/Point2D`, from rclpy or rosbags."""

NANOSECONDS = 1_000_000_000
"""In a second."""
_UNKNOWN_ANGLE = 1e6
"""The variance of an orientation that was not measured."""


def stamp_ns(header: Any) -> int:
    """A `std_msgs/Header`'s time in nanoseconds."""
    return int(header.stamp.sec) * NANOSECONDS + int(header.stamp.nanosec)


def make_header(stamp: int, frame_id: str, types: Types) -> Any:
    """A `std_msgs/Header` for a time in nanoseconds."""
    sec, nanosec = divmod(stamp, NANOSECONDS)
    time = types('builtin_interfaces/msg/Time')(sec=sec, nanosec=nanosec)
    return types('std_msgs/msg/Header')(stamp=time, frame_id=frame_id)


def detections_message(
    detections: Sequence[Detection], header: Any, types: Types, recycled: Any = None
) -> Any:
    """The array of boxes. It, and each detection in it, carries `header`.

    `recycled` is an earlier such array to overwrite, which takes a fraction of the time.
    """
    array = recycled or types('vision_msgs/msg/Detection2DArray')(header=header, detections=[])
    kept = array.detections[: len(detections)]
    array.header = header
    array.detections = kept + [_blank(header, types) for _ in detections[len(kept) :]]
    for message, detection in zip(array.detections, detections, strict=True):
        _fill(message, detection, header, types)
    return array


def tips_message(detections: Iterable[Detection], header: Any, types: Types) -> Any:
    """The array of tips: boxes of size 0, for the detections that have a tip."""
    tips = [replace(each, box=(*each.tip, *each.tip)) for each in detections if each.tip]
    return detections_message(tips, header, types)


def point_message(position: Position | None, types: Types) -> Any:
    """A `geometry_msgs/Point`. NaN for no position: zeros would read as a point at the lens."""
    x, y, z = position.xyz if position else (nan, nan, nan)
    return types('geometry_msgs/msg/Point')(x=x, y=y, z=z)


def read_detections(boxes: Any, tips: Any = None) -> list[Detection]:
    """The detections in an array from any detector, with the tips of the same ids if given."""
    tip_of = {} if tips is None else {each.id: each.bbox.center for each in tips.detections}
    detections = []
    for each in boxes.detections:
        if not each.results:
            raise SurgtoolError('a detection has no class: its `results` are empty')
        best = max((result.hypothesis for result in each.results), key=lambda h: h.score)
        centre, half_x, half_y = (
            each.bbox.center.position,
            each.bbox.size_x / 2,
            each.bbox.size_y / 2,
        )
        box = (centre.x - half_x, centre.y - half_y, centre.x + half_x, centre.y + half_y)
        if not all(map(isfinite, (*box, best.score))) or min(half_x, half_y) < 0:
            raise SurgtoolError(f'a detection has the box {box} and the score {best.score}')
        tip = tip_of.get(each.id) if each.id else None
        point = None if tip is None else (tip.position.x, tip.position.y)
        detections.append(Detection(best.class_id, box, only_tip(point), best.score, each.id))
    return detections


def _blank(header: Any, types: Types) -> Any:
    position = types('vision_msgs/msg/Point2D')(x=0.0, y=0.0)
    centre = types('vision_msgs/msg/Pose2D')(position=position, theta=0.0)
    hypothesis = types('vision_msgs/msg/ObjectHypothesis')(class_id='', score=0.0)
    result = types('vision_msgs/msg/ObjectHypothesisWithPose')(
        hypothesis=hypothesis, pose=_pose(None, types)
    )
    box = types('vision_msgs/msg/BoundingBox2D')(center=centre, size_x=0.0, size_y=0.0)
    return types('vision_msgs/msg/Detection2D')(header=header, results=[result], bbox=box, id='')


def _fill(message: Any, detection: Detection, header: Any, types: Types) -> None:
    x1, y1, x2, y2 = map(float, detection.box)
    box, result = message.bbox, message.results[0]
    message.header, message.id = header, detection.id
    box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
    box.size_x, box.size_y = x2 - x1, y2 - y1
    result.hypothesis.class_id = detection.instrument
    result.hypothesis.score = float(detection.score)
    if detection.position or not isnan(result.pose.pose.position.x):
        result.pose = _pose(detection.position, types)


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
