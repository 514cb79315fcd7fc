"""Pairing two eyes' frames by nearest stamp, as they arrive."""

from collections import deque
from statistics import median_low
from typing import Generic, TypeVar

from surgtool_detector.data.messages.detections import NANOSECONDS

Item = TypeVar('Item')
Pairs = list[tuple[Item, Item | None]]

MAX_SKEW = 0.02
"""Seconds. It covers free-running eyes at 25 Hz and above."""
_HELD = 8
"""Frames that are kept of either eye while the other lags."""


class _Stream(Generic[Item]):
    """One eye's frames that await a partner, and its rate."""

    def __init__(self) -> None:
        self.frames: deque[tuple[int, Item]] = deque()
        self.gaps: deque[int] = deque(maxlen=9)
        self._last: int | None = None

    def step(self, stamp: int) -> int:
        """Return the time since the last stamp, or 1 for the first."""
        last, self._last = self._last, stamp
        if last is None:
            return 1
        if stamp > last:
            self.gaps.append(stamp - last)
        return stamp - last


class Pairer(Generic[Item]):
    """Every left frame comes out once, in order, with its right frame or with None.

    A pair's stamps differ by at most `max_skew` seconds, and by at most half a frame period. So no
    other frame can be nearer, and a dropped frame's neighbour never stands in for it. A stamp that
    repeats says nothing about time, and its frame is not paired.
    """

    def __init__(self, max_skew: float = MAX_SKEW) -> None:
        self._max_skew = max_skew * NANOSECONDS
        self._left: _Stream[Item] = _Stream()
        self._right: _Stream[Item] = _Stream()

    @property
    def waiting(self) -> Item | None:
        """The oldest left frame whose partner may still come."""
        return self._left.frames[0][1] if self._left.frames else None

    def add_left(self, stamp_ns: int, item: Item) -> Pairs[Item]:
        """Return the left frames that are now settled."""
        step = self._left.step(stamp_ns)
        settled = self.give_up() if step <= 0 else []
        if step == 0:
            return [*settled, (item, None)]
        if step < 0:  # The recording has looped: drop what is left of the last round.
            rights, latest = self._right.frames, stamp_ns - step / 2
            self._right.frames = deque(each for each in rights if each[0] < latest)
        self._left.frames.append((stamp_ns, item))
        return settled + self._settle()

    def add_right(self, stamp_ns: int, item: Item) -> Pairs[Item]:
        """Return the left frames that are now settled."""
        step, rights = self._right.step(stamp_ns), self._right.frames
        if step <= 0:
            rights.clear()
        if step == 0:
            return self.give_up()
        rights.append((stamp_ns, item))
        if len(rights) > _HELD:
            rights.popleft()
        return (self.give_up() if step < 0 and not self._fits(stamp_ns) else []) + self._settle()

    def give_up(self, count: int = _HELD) -> Pairs[Item]:
        """Stop waiting for the partners of the oldest `count` left frames, by default of all."""
        lefts = self._left.frames
        return [(lefts.popleft()[1], None) for _ in range(min(count, len(lefts)))]

    def _tolerance(self) -> float:
        gaps = self._left.gaps, self._right.gaps
        return min([self._max_skew, *(median_low(each) / 2 for each in gaps if each)])

    def _fits(self, stamp_ns: int) -> bool:
        return any(abs(stamp - stamp_ns) <= self._tolerance() for stamp, _ in self._left.frames)

    def _settle(self) -> Pairs[Item]:
        lefts, rights, tolerance = self._left.frames, self._right.frames, self._tolerance()
        settled: Pairs[Item] = []
        while lefts and rights:
            lead = rights[0][0] - lefts[0][0]
            if lead < -tolerance:
                rights.popleft()
            else:
                partner = rights.popleft()[1] if lead <= tolerance else None
                settled.append((lefts.popleft()[1], partner))
        return settled + self.give_up(len(lefts) - _HELD)
