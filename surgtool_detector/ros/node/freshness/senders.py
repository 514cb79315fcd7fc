"""Following one camera where several publish on a topic.

rclpy does not say who sent a message, so frames are told apart by what they carry.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

TAKEOVER = 1.0
"""Seconds without the followed camera, after which another is followed."""
_MAX_RATE = 250.0
"""Frames a second: it bounds how far one camera's sequence number moves."""
_UNLIKE = 0.1
"""The mean difference between two cameras' bytes, as a share of their range."""


class Envelope(NamedTuple):
    """What is known of a frame before it is decoded. Times are in seconds, and 0 if unknown."""

    time: float
    """Its arrival, on the monotonic clock."""
    stamp: float = 0.0
    stamp_age: float = 0.0
    """From the stamp to the arrival, by the node's clock."""
    since_sent: float = 0.0
    """From the middleware's source timestamp to the arrival."""
    since_received: float = 0.0
    """From the middleware's reception timestamp to the arrival."""
    sequence: int | None = None
    """Its publisher's count of messages."""
    frame_id: str = ''
    sample: NDArray[np.uint8] = np.zeros(0, np.uint8)
    """Some bytes of a raw picture."""
    sim_time: bool = False
    """Whether the node's clock is simulated."""


class Senders:
    """Sorts frames into the followed camera's and the rest."""

    def __init__(self, count_publishers: Callable[[], int]) -> None:
        self._count_publishers = count_publishers
        self._followed: Envelope | None = None
        self._rival: Envelope | None = None
        self._rival_alone_since: float | None = None
        self.changes = 0
        """How often another camera has taken over."""

    def follows(self, frame: Envelope) -> bool:
        """Whether `frame` is from the camera that is followed from now on."""
        followed, rival = self._followed, self._rival
        if followed and not self._continues(frame, followed):
            if self._rival_alone_since is None:
                # A known rival gets no credit for a pause, which may have been our own.
                self._rival_alone_since = frame.time if rival else followed.time
            if frame.time - self._rival_alone_since < TAKEOVER and self._count_publishers() > 1:
                self._rival = frame
                return False
            self.changes += 1
            self._rival = None
        elif rival and frame.time - rival.time > TAKEOVER:
            self._rival = None
        self._followed, self._rival_alone_since = frame, None
        return True

    def _continues(self, frame: Envelope, followed: Envelope) -> bool:
        if self._rival and _mismatch(frame, self._rival) < _mismatch(frame, followed):
            return False
        if frame.sequence is not None:
            return _in_sequence(frame, followed)
        return _mismatch(frame, followed) < (False, False, _UNLIKE) or self._count_publishers() < 2


def _in_sequence(frame: Envelope, last: Envelope) -> bool:
    if frame.sequence is None or last.sequence is None:
        return True
    missable = _MAX_RATE * (frame.time - last.time + max(0.0, last.since_received))
    return 0 < frame.sequence - last.sequence <= 2 + missable


def _mismatch(frame: Envelope, last: Envelope) -> tuple[bool, bool, float]:
    """The signs that two frames are from different cameras, strongest first."""
    unlike = float(frame.sample.shape != last.sample.shape)
    if frame.sample.size and not unlike:
        unlike = float(np.abs(frame.sample.astype(np.int16) - last.sample).mean()) / 255
    return not _in_sequence(frame, last), frame.frame_id != last.frame_id, unlike
