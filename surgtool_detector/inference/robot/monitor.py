"""Whether an arm's registration still holds, or the endoscope or the arm's base has moved."""

from __future__ import annotations

import math

from surgtool_detector.core.records import Point
from surgtool_detector.inference.robot.correction import Expectation

MAX_SURPRISE, MAX_OFFSET = 4.0, 4.5
"""The sigmas, of `Correction`, beyond which a sighting speaks against the fit."""
MOVED_AFTER = 0.4
"""Seconds of such sightings."""
HIGH_LEVEL, LOW_LEVEL = 12.0, 6.0
"""A zoom shows only as offsets that are a little large for long. These are the mean squares above
which the fit is doubted, and below which it is trusted again."""
_LEVEL_TIME = 1.5


class Monitor:
    def __init__(self, level: float = 0.0) -> None:
        self._level, self._misfit = level, 0.0
        self._anchor: Point | None = None

    @property
    def has_moved(self) -> bool:
        return self._misfit >= MOVED_AFTER or self._level > HIGH_LEVEL

    @property
    def holds(self) -> bool:
        return not self._misfit and self._level < LOW_LEVEL

    def against(self, elapsed: float) -> None:
        """Count a frame that speaks against the fit."""
        self._misfit = min(self._misfit + elapsed, MOVED_AFTER)

    def judge(self, expected: Expectation, surprise: float, offset: float, elapsed: float) -> bool:
        """Count a sighting, and return whether it suits the fit."""
        if surprise > MAX_SURPRISE:
            self._anchor = None
        elif offset < MAX_OFFSET / 2:
            self._anchor = expected.rays[1]
        if offset > MAX_OFFSET / 2 and self._is_held_back(expected):
            return False
        self._level += (min(offset, MAX_OFFSET) ** 2 - self._level) * elapsed / _LEVEL_TIME
        if surprise > MAX_SURPRISE or offset > MAX_OFFSET:
            self.against(elapsed)
            return False
        self._misfit = max(self._misfit - elapsed, 0.0)
        return True

    def _is_held_back(self, expected: Expectation) -> bool:
        """Whether the tip is between where it last fitted and where the robot has gone since.

        A shaft bends by a centimetre when it pulls a knot tight, and no base has moved then.
        """
        if not self._anchor:
            return False
        tip, goal = expected.rays[1], expected.fitted
        detour = math.dist(self._anchor, tip) + math.dist(tip, goal)
        return detour < 1.1 * math.dist(self._anchor, goal)
