"""Elapsed time from stamps that can't be trusted."""

import math

NOMINAL_STEP = 1 / 30
MIN_STEP = 1 / 120
MAX_STEP = 60.0


class Clock:
    """Turns stamps that may be missing, constant or out of order into steps forward."""

    def __init__(self) -> None:
        self._stamp = math.nan

    def step(self, stamp: float | None) -> float:
        """Return the seconds since the last frame. A long jump back counts as a gap."""
        previous, self._stamp = self._stamp, math.nan if stamp is None else stamp
        step = abs(self._stamp - previous)
        return min(max(step, MIN_STEP), MAX_STEP) if step > 0 else NOMINAL_STEP
