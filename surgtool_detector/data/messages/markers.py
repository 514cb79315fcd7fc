"""Positions as markers for RViz."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from surgtool_detector.core.records import REGION_95, Detection, Position
from surgtool_detector.data.messages.detections import Types, point_message

_SPHERE, _TEXT, _DELETE_ALL = 2, 9, 3
_LIFETIME_NS = 500_000_000
"""After this, RViz drops a marker that no newer one has replaced."""
_LETTERS = 0.004
"""Their height, in metres."""


def markers_message(detections: Iterable[Detection], header: Any, types: Types) -> Any:
    """A `MarkerArray` that replaces the last: each position's 95% region, and its id."""
    marker, vector = types('visualization_msgs/msg/Marker'), types('geometry_msgs/msg/Vector3')
    colour = types('std_msgs/msg/ColorRGBA')
    lifetime = types('builtin_interfaces/msg/Duration')(sec=0, nanosec=_LIFETIME_NS)
    markers = [marker(header=header, action=_DELETE_ALL)]
    for each in detections:
        if each.position is None:
            continue
        (x, y, z), turn = _ellipsoid(each.position)
        pose = types('geometry_msgs/msg/Pose')(
            position=point_message(each.position, types),
            orientation=types('geometry_msgs/msg/Quaternion')(**turn),
        )
        region = {
            'type': _SPHERE,
            'scale': vector(x=x, y=y, z=z),
            'color': colour(r=0.1, g=0.9, b=0.4, a=0.6),
        }
        label = {
            'type': _TEXT,
            'text': each.id,
            'scale': vector(x=0.0, y=0.0, z=_LETTERS),
            'color': colour(r=1.0, g=1.0, b=1.0, a=1.0),
        }
        markers += (
            marker(header=header, ns=each.id, id=number, pose=pose, lifetime=lifetime, **fields)
            for number, fields in enumerate((region, label))
        )
    return types('visualization_msgs/msg/MarkerArray')(markers=markers)


def _ellipsoid(position: Position) -> tuple[list[float], dict[str, float]]:
    """The diameters of the 95% region, and the quaternion that turns x, y and z onto them."""
    variances, axes = np.linalg.eigh(position.covariance)
    turn = Rotation.from_matrix(axes * np.linalg.det(axes)).as_quat().tolist()
    return (2 * np.sqrt(REGION_95 * variances)).tolist(), dict(zip('xyzw', turn, strict=True))
