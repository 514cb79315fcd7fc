"""ROS calibrations, from `CameraInfo` messages and from YAML files, checked and made into a rig."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.geometry import Region, Size
from surgtool_detector.core.records import Floats
from surgtool_detector.data.paths import read_yaml
from surgtool_detector.inference.stereo.rig import Eye, Rig

_COEFFICIENTS = {
    'plumb_bob': (0, 4, 5, 8),
    'rational_polynomial': (8, 12, 14),
    'equidistant': (4,),
    '': (0,),
}
"""How many each model of distortion may have."""
_BASELINES = (0.0005, 0.5)
"""Metres. Outside these, the calibration board was measured in another unit."""


@dataclass(frozen=True)
class Calibration:
    """One eye's `CameraInfo`, with the matrices flat and not yet checked."""

    size: Size
    model: str
    d: tuple[float, ...]
    k: tuple[float, ...]
    r: tuple[float, ...]
    p: tuple[float, ...]
    binning: Size = (1, 1)
    roi: Region = (0, 0, 0, 0)

    @classmethod
    def from_message(cls, info: Any) -> 'Calibration':
        """Read a `sensor_msgs/CameraInfo`, from rclpy or rosbags."""
        d, k, r, p = (tuple(each.tolist()) for each in (info.d, info.k, info.r, info.p))
        binning = max(info.binning_x, 1), max(info.binning_y, 1)
        roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
        return cls((info.width, info.height), info.distortion_model, d, k, r, p, binning, roi)

    @classmethod
    def from_file(cls, path: str | Path) -> 'Calibration':
        """Read a file that ROS's `camera_calibration` or `camera_info_manager` wrote."""
        if not Path(path).is_file():
            raise SurgtoolError(f'{path}: no such file')
        fields = read_yaml(Path(path))
        with located(path):
            return cls.from_fields(fields)

    @classmethod
    def from_fields(cls, fields: Any) -> 'Calibration':
        """Read the content of such a file."""
        (width,), (height,) = (_numbers(fields, f'image_{s}', 1) for s in ('width', 'height'))
        return cls(
            (round(width), round(height)),
            str(fields.get('distortion_model', 'plumb_bob')),
            _numbers(fields, 'distortion_coefficients'),
            _numbers(fields, 'camera_matrix', 9),
            _numbers(fields, 'rectification_matrix', 9),
            _numbers(fields, 'projection_matrix', 12),
        )


def make_rig(left: Calibration, right: Calibration, rectified: bool = False) -> Rig:
    """The rig for raw pictures or for `rectified` ones. Raises if it could not give metres."""
    with located('the left calibration'):
        left_eye = _eye(left, rectified)
    with located('the right calibration'):
        right_eye = _eye(right, rectified)
    # Tx is -fx times an eye's place along x, from whichever eye the calibration took as its first.
    baseline = left.p[3] / left.p[0] - right.p[3] / right.p[0]
    if left.p[7] or right.p[7]:
        raise SurgtoolError('the calibration has one eye above the other (Ty in P is not 0)')
    if baseline < 0:
        raise SurgtoolError(
            'the calibrations seem swapped: Tx in P must be lower for the right eye than for the '
            'left. Exchange the two, and their pictures too if each belongs to its calibration'
        )
    if not baseline:
        raise SurgtoolError(
            'the right calibration has no baseline (Tx in P is 0): calibrate the eyes as a pair'
        )
    if not _BASELINES[0] <= baseline <= _BASELINES[1]:
        raise SurgtoolError(
            f'the calibration puts the eyes {baseline:.3g} m apart: '
            "calibrate with the board's squares in metres"
        )
    return Rig(left_eye, right_eye, baseline, np.reshape(left.r, (3, 3)).T)


def make_eye(calibration: Calibration, rectified: bool = False) -> Eye:
    """One camera alone, with rays in its own optical frame."""
    eye = _eye(calibration, rectified)
    return replace(eye, rotation=np.reshape(calibration.r, (3, 3)).T @ eye.rotation)


def info_topic(image_topic: str) -> str:
    """The `camera_info` that belongs to an image topic, by image_transport's rule."""
    return re.sub('[^/]*$', 'camera_info', image_topic.removesuffix('/compressed'), count=1)


def are_rectified(*topics: str) -> bool:
    """Whether image topics are named as rectified ones are, such as `image_rect_color`."""
    named = {bool(re.search('(^|[/_])rect(ified)?($|[/_])', topic)) for topic in topics}
    if len(named) > 1:
        raise SurgtoolError(f'only one of {" and ".join(topics)} is rectified: use two of a kind')
    return named.pop()


def _eye(calibration: Calibration, rectified: bool) -> Eye:
    d, model = np.array(calibration.d), calibration.model
    k, r, p = (np.reshape(each, (3, -1)) for each in (calibration.k, calibration.r, calibration.p))
    if not k.any() or not p.any():
        raise SurgtoolError('K or P is all zeros: calibrate the camera')
    if not all(np.isfinite(each).all() for each in (d, k, r, p)):
        raise SurgtoolError('it holds a number that is not finite')
    for name, matrix in (('K', k), ('P', p)):
        if min(matrix[0, 0], matrix[1, 1]) <= 1 or matrix[2, :3].tolist() != [0, 0, 1]:
            raise SurgtoolError(f'{name} is not a camera matrix in pixels, written row by row')
    if not np.allclose(r @ r.T, np.eye(3), atol=2e-3) or np.linalg.det(r) < 0:
        raise SurgtoolError('R is not a rotation')
    x, y, width, height = calibration.roi
    width, height = width or calibration.size[0], height or calibration.size[1]
    size = width // calibration.binning[0], height // calibration.binning[1]
    if rectified:
        if (x, y, width, height) != (0, 0, *calibration.size):
            raise SurgtoolError('it has a region of interest: use the raw pictures')
        return Eye(size, _as_read_out(p[:, :3], calibration), np.zeros(5), np.eye(3))
    if model not in _COEFFICIENTS:
        known = ', '.join(filter(None, _COEFFICIENTS))
        raise SurgtoolError(f'the distortion model {model!r} is not one of {known}')
    fisheye = model == 'equidistant'
    if not fisheye and not d.any():
        d = np.zeros(5)
    elif len(d) not in _COEFFICIENTS[model]:
        raise SurgtoolError(f'{len(d)} coefficients do not suit the distortion model {model!r}')
    return Eye(size, _as_read_out(k, calibration), d, r, fisheye)


def _as_read_out(matrix: Floats, calibration: Calibration) -> Floats:
    """A camera matrix for the sensor's region of interest, after binning."""
    (x, y, _, _), (across, down) = calibration.roi, calibration.binning
    read_out = [
        [1 / across, 0, (0.5 - x) / across - 0.5],
        [0, 1 / down, (0.5 - y) / down - 0.5],
        [0, 0, 1],
    ]
    return np.array(read_out) @ matrix


def _numbers(fields: Any, name: str, count: int | None = None) -> tuple[float, ...]:
    if not isinstance(fields, dict) or name not in fields:
        raise SurgtoolError(f'no {name}, so it is not a ROS calibration file')
    value = fields[name]
    try:
        numbers = np.array(value.get('data', '') if isinstance(value, dict) else value, float)
    except (TypeError, ValueError) as error:
        raise SurgtoolError(f'{name} holds something that is not a number') from error
    if not np.isfinite(numbers).all():
        raise SurgtoolError(f'{name} holds a number that is not finite')
    if count is None and isinstance(value, dict) and 'rows' in value and 'cols' in value:
        count = round(_numbers(value, 'rows', 1)[0] * _numbers(value, 'cols', 1)[0])
    if count not in (None, numbers.size):
        raise SurgtoolError(f'{name} has {numbers.size} numbers, not {count}')
    return tuple(numbers.ravel().tolist())
