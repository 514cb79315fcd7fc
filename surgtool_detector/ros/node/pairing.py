"""Which frames of a stereo input pair up, and how long a left one waits."""

import math
import time
from collections.abc import Callable

from surgtool_detector.data.messages.detections import stamp_ns
from surgtool_detector.inference.stereo.pairing import Pairer, Pairs
from surgtool_detector.ros.node.camera import Arrival

_GONE_AFTER = 3
"""Left frames that wait in vain before the right eye counts as silent, and none waits for it."""


class Pairing:
    """Hands each left frame to `deliver`: with its partner, or alone after `max_wait` seconds."""

    def __init__(
        self, max_skew: float, max_wait: float, deliver: Callable[[Arrival], None]
    ) -> None:
        self._max_wait, self._deliver = max_wait, deliver
        self._pairer: Pairer[Arrival] = Pairer(max_skew)
        self._in_vain = 0

    def left(self, arrival: Arrival) -> None:
        pairs = self._pairer.add_left(stamp_ns(arrival.message.header), arrival)
        self._release(pairs + (self._pairer.give_up() if self._in_vain >= _GONE_AFTER else []))

    def right(self, arrival: Arrival) -> None:
        self._in_vain = 0
        self._release(self._pairer.add_right(stamp_ns(arrival.message.header), arrival))

    def expire(self) -> float:
        """Deliver the left frames that are overdue. Return the seconds until the next one is."""
        while oldest := self._pairer.waiting:
            if (remaining := oldest.time + self._max_wait - time.monotonic()) > 0:
                return remaining
            self._in_vain += 1
            self._release(self._pairer.give_up(1))
        return math.inf

    def _release(self, pairs: Pairs[Arrival]) -> None:
        for left, right in pairs:
            self._deliver(left._replace(partner=right))
