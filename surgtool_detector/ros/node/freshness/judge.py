"""The one place that decides whether a frame may be answered, and says why not."""

import math
import time
from collections.abc import Callable

from surgtool_detector.core.records import Picture
from surgtool_detector.ros.node.freshness.delays import StampDelay, TransitDelay
from surgtool_detector.ros.node.freshness.pixels import FreezeDetector
from surgtool_detector.ros.node.freshness.senders import Envelope, Senders
from surgtool_detector.ros.node.health import EventCounter

_CLOCK_CURE = " (if either machine's clock was set, call instruments/reset)"


class Freshness:
    """Judges one camera's frames: at their arrival, once decoded, and before each publication.

    A frame that is withheld is counted in `events`, as `foreign`, `stale` or `frozen`. `max_age`
    gives the present limit in seconds. With an infinite one, no frame is stale or frozen.
    """

    def __init__(
        self,
        events: EventCounter,
        max_age: Callable[[], float],
        count_publishers: Callable[[], int],
    ) -> None:
        self._events, self._max_age = events, max_age
        self._senders = Senders(count_publishers)
        self._transit, self._stamps, self._freeze = TransitDelay(), StampDelay(), FreezeDetector()
        self._reset_at = -math.inf

    @property
    def stamp_offset(self) -> float:
        """Seconds by which the stream's stamps are usually behind the node's clock."""
        return self._stamps.usual

    def reset(self) -> None:
        """Void every frame that was sent until now, and learn the camera afresh unless frozen."""
        self._reset_at = time.monotonic()
        self._transit, self._stamps = TransitDelay(), StampDelay()
        if not self._freeze.repeats:
            self._freeze = FreezeDetector()

    def admit(self, frame: Envelope) -> float | None:
        """Return when a frame was sent, on the monotonic clock, or None if it is withheld."""
        changes, limit = self._senders.changes, self._max_age()
        if not self._senders.follows(frame):
            self._events.add('foreign', frame.frame_id)
            return None
        if self._senders.changes != changes:
            self._transit, self._stamps = TransitDelay(), StampDelay()
            self._freeze = FreezeDetector()
        transit = self._transit.update(frame.time, frame.since_sent)
        waited = max(0.0, transit, frame.since_received)
        if waited > limit:
            self._events.add('stale', f'one spent {waited:.2f} s in the middleware{_CLOCK_CURE}')
            return None
        delay = frame.stamp_age - waited
        if frame.stamp and self._stamps.is_late(frame, delay, limit):
            excess = delay - self._stamps.usual
            self._events.add('stale', f"one's stamp was {excess:.2f} s older than usual")
            return None
        return frame.time - waited

    def is_frozen(self, rgb: Picture, sent: float) -> bool:
        """Whether an admitted frame's picture is a noisy camera's last one, over and over."""
        frozen = self._freeze.is_frozen(rgb, sent) and self._max_age() < math.inf
        if frozen:
            self._events.add('frozen')
        return frozen

    def is_void(self, sent: float) -> bool:
        """Whether a frame is from before the last reset."""
        return sent < self._reset_at

    def allows(self, sent: float) -> bool:
        """Whether an admitted frame's answer may be published at this moment."""
        return time.monotonic() - sent <= self._max_age() and not self.is_void(sent)
