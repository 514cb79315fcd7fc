"""A robot's topics, as the CRTK names them, and their messages from rclpy or rosbags."""

import struct
from collections.abc import Iterable, Sequence
from typing import Any

from surgtool_detector.core.poses import Reading, quaternion
from surgtool_detector.core.records import Floats
from surgtool_detector.data.messages.detections import NANOSECONDS, Types, make_header, stamp_ns

POSE_TYPE = 'geometry_msgs/msg/PoseStamped'
JAW_TYPE = 'sensor_msgs/msg/JointState'


def pose_topic(arm: str) -> str:
    return f'/{arm}/measured_cp'


def jaw_topic(arm: str) -> str:
    return f'/{arm}/jaw/measured_js'


def read_pose(message: Any, jaw: float) -> Reading:
    """Read a `PoseStamped`."""
    p, q = message.pose.position, message.pose.orientation
    time = stamp_ns(message.header) / NANOSECONDS
    return Reading(time, (p.x, p.y, p.z), (q.x, q.y, q.z, q.w), jaw)


def read_jaw(message: Any) -> float:
    """Read a `JointState`. Without a position, the jaws count as closed."""
    return float(message.position[0]) if len(message.position) else 0.0


def unpack_pose(data: bytes, jaw: float) -> tuple[Reading, str]:
    """Read a serialised `PoseStamped` and its frame, ten times as fast as rclpy makes a message."""
    order = '<' if data[1] & 1 else '>'
    seconds, nanoseconds, length = struct.unpack_from(f'{order}iII', data, 4)
    # CDR aligns each double to 8 bytes, counted from the end of its own 4-byte header.
    numbers = struct.unpack_from(f'{order}7d', data, 4 + (12 + length + 7) // 8 * 8)
    frame = data[16 : 15 + length].decode(errors='replace')
    return Reading(seconds + nanoseconds / NANOSECONDS, numbers[:3], numbers[3:], jaw), frame


def reading_messages(reading: Reading, frame: str, types: Types) -> tuple[Any, Any]:
    """Return the `PoseStamped` and the jaws' `JointState` that a robot would publish."""
    header = make_header(round(reading.time * NANOSECONDS), frame, types)
    return (
        types(POSE_TYPE)(header=header, pose=_pose(reading.position, reading.quaternion, types)),
        types(JAW_TYPE)(header=header, name=['jaw'], position=[reading.jaw]),
    )


def pose_message(header: Any, matrix: Floats, covariance: Floats, types: Types) -> Any:
    """Return a `PoseWithCovarianceStamped` for a 4 x 4 pose."""
    pose = _pose(matrix[:3, 3].tolist(), quaternion(matrix[:3, :3]), types)
    uncertain = types('geometry_msgs/msg/PoseWithCovariance')(
        pose=pose, covariance=covariance.ravel()
    )
    return types('geometry_msgs/msg/PoseWithCovarianceStamped')(header=header, pose=uncertain)


def tf_message(header: Any, links: Iterable[tuple[str, str, Floats]], types: Types) -> Any:
    """Return a `TFMessage` with `header`'s stamp, for parents, children and 4 x 4 matrices."""
    transforms = [
        types('geometry_msgs/msg/TransformStamped')(
            header=make_header(stamp_ns(header), parent, types),
            child_frame_id=child,
            transform=types('geometry_msgs/msg/Transform')(
                translation=_vector('Vector3', matrix[:3, 3].tolist(), types),
                rotation=_vector('Quaternion', quaternion(matrix[:3, :3]), types),
            ),
        )
        for parent, child, matrix in links
    ]
    return types('tf2_msgs/msg/TFMessage')(transforms=transforms)


def _pose(position: Sequence[float], orientation: Sequence[float], types: Types) -> Any:
    return types('geometry_msgs/msg/Pose')(
        position=_vector('Point', position, types),
        orientation=_vector('Quaternion', orientation, types),
    )


def _vector(kind: str, values: Sequence[float], types: Types) -> Any:
    return types(f'geometry_msgs/msg/{kind}')(**dict(zip('xyzw', values, strict=False)))
