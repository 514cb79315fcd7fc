"""A robot arm's poses over time. A pose is that of the hinge, with z along the jaws."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Floats

MAX_REACH = 2.5
"""Metres. A position that is farther from its frame's origin is in another unit."""
MAX_GAP = 0.25
"""Seconds between two poses, beyond which the motion between them is not known."""
MAX_CLOCK_OFFSET = 1.0
"""Seconds between the stamps of poses and frames that arrive together, by one clock."""
MAX_EXTRAPOLATION = 0.05
"""Seconds past the newest pose for which the arm is taken to keep its velocity."""


class Reading(NamedTuple):
    """One pose as a robot reports it."""

    time: float
    position: Sequence[float]
    """In metres."""
    quaternion: Sequence[float]
    """x, y, z, w."""
    jaw: float = 0.0
    """The angle between the jaws, in radians."""

    def row(self) -> tuple[float, ...]:
        """Return it as a row of a `Trajectory`, or raise if it cannot be a pose."""
        x, y, z, w = self.quaternion
        reach, norm = math.hypot(*self.position), math.hypot(x, y, z, w)
        if not math.isfinite(self.time + reach + norm + self.jaw):
            raise SurgtoolError('the pose holds a number that is not finite')
        if reach > MAX_REACH:
            raise SurgtoolError(
                f'the position is over {MAX_REACH} m from its origin: give metres, not millimetres'
            )
        if abs(norm - 1) > 0.02:
            raise SurgtoolError(f'the quaternion has a length of {norm:.2f}, not 1')
        if abs(self.jaw) > math.pi:
            raise SurgtoolError('the jaw angle is over pi: give radians, not degrees')
        s = 2 / norm**2
        return (
            self.time,
            *self.position,
            *(1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)),
            *(s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)),
            *(s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)),
            self.jaw,
        )


class Trajectory:
    """Poses as (..., 14) rows of time, position, rotation matrix and jaw angle."""

    WIDTH = 14

    def __init__(self, rows: Floats) -> None:
        self.rows = rows

    @classmethod
    def of(cls, readings: Sequence[Reading]) -> Trajectory:
        return cls(np.array([each.row() for each in readings]).reshape(-1, cls.WIDTH))

    @property
    def time(self) -> Floats:
        return self.rows[..., 0]

    @property
    def position(self) -> Floats:
        return self.rows[..., 1:4]

    @property
    def rotation(self) -> Floats:
        return self.rows[..., 4:13].reshape(*self.rows.shape[:-1], 3, 3)

    @property
    def jaw(self) -> Floats:
        return self.rows[..., 13]

    @property
    def jaw_vector(self) -> Floats:
        """From hinge to tip, for jaws of length 1."""
        return self.rows[..., 6:13:3] * self.jaw_reach

    @property
    def jaw_reach(self) -> Floats:
        """(..., 1): the tip's distance from the hinge, over that of closed jaws."""
        return np.cos(np.maximum(self.rows[..., 13:], 0) / 2)

    def at(self, time: float) -> Trajectory | None:
        """Return the one pose at `time`, or None where it is not known. Rows are in time order."""
        if len(self.rows) < 2:
            return None
        # NumPy's own search would first copy the whole column.
        after = bisect_left(self.time.data, time, 1, len(self.rows) - 1)
        one, other = self.rows[after - 1], self.rows[after]
        start, end = one.item(0), other.item(0)
        if not _known(time, start, end):
            return None
        return Trajectory(one + (other - one) * ((time - start) / (end - start)))

    def sample(self, times: Floats) -> Trajectory:
        """Return `at` for an array of times, with rows of NaN where the pose is not known."""
        if len(self.rows) < 2:
            return Trajectory(np.full((*times.shape, self.WIDTH), np.nan))
        after = self.time.searchsorted(times).clip(1, len(self.rows) - 1)
        one, other = self.rows[after - 1], self.rows[after]
        start, end = one[..., 0], other[..., 0]
        share = np.where(_known(times, start, end), (times - start) / (end - start), np.nan)
        return Trajectory(one + (other - one) * share[..., None])


def _known(time: float | Floats, start: float | Floats, end: float | Floats) -> bool | np.ndarray:
    return (start <= time) & (time <= end + MAX_EXTRAPOLATION) & (end - start <= MAX_GAP)


def rotation_matrix(vector: Floats) -> Floats:
    """Return the rotation about `vector` by its length in radians."""
    return np.asarray(cv2.Rodrigues(vector)[0])


def quaternion(rotation: Floats) -> tuple[float, float, float, float]:
    """Return x, y, z, w for a matrix that is nearly a rotation."""
    x, y, z = cv2.Rodrigues(rotation)[0].ravel().tolist()
    angle = math.hypot(x, y, z)
    scale = math.sin(angle / 2) / angle if angle else 0.5
    return x * scale, y * scale, z * scale, math.cos(angle / 2)
