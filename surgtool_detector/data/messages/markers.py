"""Positions as markers for RViz."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from surgtool_detector.core.poses import quaternion
from surgtool_detector.core.records import KEYPOINTS, REGION_95, Detection, Position
from surgtool_detector.data.messages.detections import Types, point_message

_SPHERE, _TEXT, _DELETE_ALL = 2, 9, 3
_LIFETIME_NS = 500_000_000
"""After this, RViz drops a marker that no newer one has replaced."""
_LETTERS = 0.004
"""Their height, in metres."""


def markers_message(detections: Iterable[Detection], header: Any, types: Types) -> Any:
    """A `MarkerArray` that replaces the last: each position's 95% region, and each id.

    The tip and the id are in the namespace ID, and the other points in ID/skeleton.
    """
    marker, vector = types('visualization_msgs/msg/Marker'), types('geometry_msgs/msg/Vector3')
    colour = types('std_msgs/msg/ColorRGBA')
    lifetime = types('builtin_interfaces/msg/Duration')(sec=0, nanosec=_LIFETIME_NS)
    markers = [marker(header=header, action=_DELETE_ALL)]
    for each in detections:
        for number, name in enumerate(name for name in KEYPOINTS if name in each.positions):
            (x, y, z), turn = _ellipsoid(each.positions[name])
            pose = types('geometry_msgs/msg/Pose')(
                position=point_message(each.positions[name], types),
                orientation=types('geometry_msgs/msg/Quaternion')(**turn),
            )
            at_point = partial(marker, header=header, pose=pose, lifetime=lifetime)
            space = each.id if name == 'tip' else f'{each.id}/skeleton'
            size, green = vector(x=x, y=y, z=z), colour(r=0.1, g=0.9, b=0.4, a=0.6)
            markers.append(at_point(ns=space, id=number, type=_SPHERE, scale=size, color=green))
            if number == 0:
                size, white = vector(x=0.0, y=0.0, z=_LETTERS), colour(r=1.0, g=1.0, b=1.0, a=1.0)
                markers.append(
                    at_point(ns=each.id, id=1, type=_TEXT, text=each.id, scale=size, color=white)
                )
    return types('visualization_msgs/msg/MarkerArray')(markers=markers)


def _ellipsoid(position: Position) -> tuple[list[float], dict[str, float]]:
    """The diameters of the 95% region, and the quaternion that turns x, y and z onto them."""
    variances, axes = np.linalg.eigh(position.covariance)
    turn = quaternion(axes * np.linalg.det(axes))
    return (2 * np.sqrt(REGION_95 * variances)).tolist(), dict(zip('xyzw', turn, strict=True))
