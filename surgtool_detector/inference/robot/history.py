"""The recent past, in arrays of a fixed size."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.poses import MAX_CLOCK_OFFSET, MAX_GAP, Reading, Trajectory

_POSE_INTERVAL = 0.008
"""Seconds. Poses that come faster are thinned out."""
_POSES = 2500
NO_POSE = 'no pose has arrived'


class Log:
    """At least the newest `length` rows."""

    def __init__(self, dtype: DTypeLike, length: int) -> None:
        self._dtype, self._length = dtype, length
        self.clear()

    def clear(self) -> None:
        self._store = np.empty(2 * self._length, self._dtype)
        self.rows = self._store[:0]
        """Oldest first. A reader's copy of this view never changes."""

    def append(self, row: Any) -> None:
        count = len(self.rows)
        if count == len(self._store):
            self._store, count = np.empty_like(self._store), self._length
            self._store[:count] = self.rows[-count:]
        self._store[count] = row
        self.rows = self._store[: count + 1]


class PoseHistory:
    """One arm's poses as they arrive."""

    def __init__(self) -> None:
        self._log = Log((float, Trajectory.WIDTH), _POSES)
        self.newest, self._fault = -math.inf, ''
        self._count = self._counted = 0
        self._heard_at = -math.inf
        self.frame = ''
        """The frame that the poses are given in."""

    @property
    def trajectory(self) -> Trajectory:
        return Trajectory(self._log.rows)

    def add(self, reading: Reading, frame: str = '') -> None:
        """Keep a pose, or else remember what is wrong with it."""
        self._count += 1
        try:
            if reading.time == 0:
                raise SurgtoolError(
                    'the stamp is 0, which marks a pose as invalid: power and home the arm'
                )
            row = reading.row()
        except SurgtoolError as error:
            self._fault = str(error)
            return
        if frame != self.frame or reading.time < self.newest - MAX_GAP:
            self._log.clear()
            self.newest = -math.inf
        self.frame, self._fault = frame, ''
        if reading.time >= self.newest + _POSE_INTERVAL:
            self.newest = reading.time
            self._log.append(row)

    def problem(self, stamp: float) -> str:
        """Return why the poses cannot serve the frame at `stamp`. Call it for every frame."""
        if self._count != self._counted or stamp < self._heard_at:
            self._counted, self._heard_at = self._count, stamp
        if not self._count:
            return NO_POSE
        if self._fault:
            return self._fault
        if stamp - self._heard_at > MAX_GAP:
            return 'the poses have stopped'
        if abs(ahead := self.newest - stamp) > MAX_CLOCK_OFFSET:
            return (
                f'the poses are stamped {abs(ahead):.0f} s {"after" if ahead > 0 else "before"} '
                'the frames: stamp both by one clock'
            )
        return ''
