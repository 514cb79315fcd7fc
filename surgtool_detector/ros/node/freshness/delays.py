"""How late a frame is, by two clocks that need not agree with ours. All times are in seconds."""

import math
from collections import deque

from surgtool_detector.ros.node.freshness.senders import Envelope

SETTLE = 1.0
"""How long a delay must hold to be taken for the difference between two clocks."""
_DRIFT = 2e-4
"""Seconds a second by which two machines' clocks may part."""
_SAME_CLOCK = 1.0
"""Stamps that are usually within this of our clock are a live camera's."""
_STEADY = 0.1
"""A delay that varies by less than this holds."""
_MIN_FRAMES = 3


class TransitDelay:
    """The time since the middleware sent a frame, by the clock of the sender's machine."""

    def __init__(self) -> None:
        self._offset = self._last_lag = self._began = math.inf
        self._last_time = 0.0

    def update(self, now: float, lag: float) -> float:
        """Return the part of `lag`, from sending to `now`, that is not the clocks' difference."""
        self._began = min(self._began, now)
        # It takes two frames in a row to lower the offset, since our own clock may have stepped.
        drifted = self._offset + _DRIFT * (now - self._last_time)
        self._offset = min(drifted, max(lag, self._last_lag) if now > self._began else lag)
        self._last_lag, self._last_time = lag, now
        return lag - (self._offset if now - self._began >= SETTLE else min(self._offset, 0.0))


class StampDelay:
    """The time since a frame's own stamp, compared with what is usual for its stream."""

    def __init__(self) -> None:
        self.usual = 0.0
        """The lower quartile of recent delays. Negative for stamps ahead of our clock."""
        self._recent: deque[tuple[float, float]] = deque(maxlen=128)
        """The arrival time and delay of frames that were in time."""
        self._late: list[tuple[float, float]] = []
        """Those of the first and the latest late frames in a row."""
        self._earliest = self._last = math.nan
        self._has_stragglers = False
        self._before_jump = math.nan
        """The newest stamp, if the last frame jumped back from it."""

    def is_late(self, frame: Envelope, delay: float, limit: float) -> bool:
        """Whether `delay` is over the usual by more than `limit`, and no clock explains that."""
        now, stamp = frame.time, frame.stamp
        late = bool(self._recent) and delay - self.usual > limit
        jumped = late and stamp < self._last
        self._has_stragglers |= stamp > self._before_jump
        self._before_jump = self._last if jumped else math.nan
        if (jumped and self._loops(frame, limit)) or (
            late and self._has_settled(now, stamp, delay)
        ):
            self._recent.clear()
        elif jumped or (late and self._keeps_time(stamp)):
            return True
        self._late.clear()
        self._recent.append((now, delay))
        self.usual = sorted(each for _, each in self._recent)[len(self._recent) // 4]
        self._earliest, self._last = min(stamp, self._earliest), stamp
        return False

    @property
    def _is_live(self) -> bool:
        return abs(self.usual) < _SAME_CLOCK

    def _loops(self, frame: Envelope, limit: float) -> bool:
        """Whether the stream has gone back to its start, which may be before we first heard it."""
        if self._is_live and not frame.sim_time:
            return frame.stamp == self._earliest and not self._has_stragglers
        return frame.stamp < self._earliest + limit and not self._has_stragglers

    def _keeps_time(self, stamp: float) -> bool:
        """Whether the stamps run at our clock's pace. A simulator's or a bag's need not."""
        if self._is_live:
            return self._last > self._earliest
        times, delays = zip(*self._recent, strict=True)
        paced = times[-1] - times[0] >= SETTLE and max(delays) - min(delays) < _STEADY
        return paced and stamp != self._last

    def _has_settled(self, now: float, stamp: float, delay: float) -> bool:
        """Whether a longer delay has come to stay. A backlog's shrinks as it is worked off."""
        if stamp == self._last or (self._late and delay < self._late[0][1] - _STEADY):
            self._late.clear()
        self._late[_MIN_FRAMES:] = []
        self._late.append((now, delay))
        return len(self._late) > _MIN_FRAMES and now - self._late[0][0] >= SETTLE
