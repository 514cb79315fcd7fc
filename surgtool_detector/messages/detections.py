"""Detections to and from `vision_msgs/Detection2DArray`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from math import isfinite, nan
from typing import Any, TypeAlias

import numpy as np

from surgtool_detector.detection import Detection, Position, SurgtoolError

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


def detections_message(detections: Iterable[Detection], header: Any, types: Types) -> Any:
    """The array of boxes. It, and each detection in it, carries `header`."""
    return types('vision_msgs/msg/Detection2DArray')(
        header=header, detections=[_detection(each, header, types) for each in detections]
    )


def tips_message(detections: Iterable[Detection], header: Any, types: Types) -> Any:
    """The array of tips: boxes of size 0, for the detections that have a tip."""
    tips = (replace(each, box=(*each.tip, *each.tip)) for each in detections if each.tip)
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
        detections.append(Detection(best.class_id, box, point, best.score, each.id))
    return detections


def _detection(detection: Detection, header: Any, types: Types) -> Any:
    x1, y1, x2, y2 = map(float, detection.box)
    position = types('vision_msgs/msg/Point2D')(x=(x1 + x2) / 2, y=(y1 + y2) / 2)
    centre = types('vision_msgs/msg/Pose2D')(position=position, theta=0.0)
    hypothesis = types('vision_msgs/msg/ObjectHypothesis')(
        class_id=detection.instrument, score=float(detection.score)
    )
    result = types('vision_msgs/msg/ObjectHypothesisWithPose')(
        hypothesis=hypothesis, pose=_pose(detection.position, types)
    )
    return types('vision_msgs/msg/Detection2D')(
        header=header,
        results=[result],
        bbox=types('vision_msgs/msg/BoundingBox2D')(center=centre, size_x=x2 - x1, size_y=y2 - y1),
        id=detection.id,
    )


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
