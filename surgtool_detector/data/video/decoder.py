"""A video's frames, each with its own number and time, also after damage."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import av

from surgtool_detector.data.video.packets import Demuxer

_DECODER_LAG = 32
"""The most frames that come out of a decoder between a packet going in and its own frame."""
_INSTANT = 1e-6
"""Seconds within which two stamps are the same."""
_LOOKAHEAD = 4
"""Frames that are held back, since a decoder may report a fault only after the gap that it left."""


class Decoded(NamedTuple):
    """An `av.VideoFrame`, and its place in the video."""

    number: int
    seconds: float
    """Since the first frame."""
    frame: Any


class Decoder:
    """Numbers frames as they decode, and after damage also counts those that were lost.

    So a pause in an intact recording moves the time but not the number, and a damaged copy has the
    numbers of the intact one.
    """

    def __init__(self, demuxer: Demuxer, period: float) -> None:
        """`period` is the usual time between two frames, in seconds."""
        self._demuxer, self._period = demuxer, period
        self._codec = demuxer.stream.codec_context
        self._codec.thread_type = 'AUTO'
        self._tick = float(demuxer.stream.time_base)
        # AVI stores no time of display, but frames leave the decoder at the pace that they enter.
        self._clock = 'dts' if demuxer.kind == 'avi' else 'pts'
        self._sent: list[float] = []
        """A heap of the times of the packets whose frames are still to come."""
        self._first: float | None = None
        """When the first keyframe is due."""
        self._errors = 0
        self.damaged_from: int | None = None
        """The number of the frame near which damage was first noticed."""
        self.unsure_from: int | None = None
        """The first number that may be too low, since nothing tells how many frames were lost."""

    def frames(self) -> Iterator[Decoded]:
        """Yield all that decodes, in the order of display."""
        number, seconds, origin = -1, -self._period, None
        faults = since_fault = 0
        for frame in _delayed(self._decode(), _LOOKAHEAD):
            stamp, passed = self._time_of(frame), 0
            if stamp is not None and origin is not None:
                passed = self._passed(origin + seconds, stamp)
                if self._codec.codec.canonical_name == 'av1':  # It skips zeros with no error.
                    self._errors += passed
            before, faults = faults, self._errors + self._demuxer.losses
            since_fault = 0 if faults > before else since_fault + 1
            if stamp is not None and origin is None:
                origin = self._first if faults and self._first is not None else stamp
                passed = self._passed(origin + seconds, stamp)
            step = self._period if stamp is None or origin is None else stamp - origin - seconds
            if faults:
                if self.damaged_from is None:
                    self.damaged_from = number + 1
                if self.unsure_from is None and (self._demuxer.is_raw or self._demuxer.lost_count):
                    self.unsure_from = number + 1
                if step < -_INSTANT:  # Damage held it back in the decoder, and its turn has passed.
                    continue
                lost = max(0, round(step / self._period) - 1)
                # MP4 lists every packet. Elsewhere only the clock tells what damage swallowed.
                by_clock = self._demuxer.kind != 'mov' and since_fault < _DECODER_LAG
                number += lost if by_clock else min(lost, passed)
            number, seconds = number + 1, seconds + (step if step > _INSTANT else self._period)
            yield Decoded(number, seconds, frame)
        if self.damaged_from is None and self._errors + self._demuxer.losses:
            self.damaged_from = number + 1

    def _decode(self) -> Iterator[Any]:
        for packet in self._demuxer.packets():
            if (stamp := self._time_of(packet)) is not None and not packet.is_discard:
                heapq.heappush(self._sent, stamp)
                if self._first is None and (packet.is_keyframe or self._demuxer.kind == 'mov'):
                    delay = self._codec.reorder_depth if self._clock == 'dts' else 0
                    self._first = stamp + delay * self._period
            yield from self._attempt(packet) or ()
        for _ in range(_DECODER_LAG):  # An error can hold back the frames behind it.
            if (rest := self._attempt(None)) == []:
                break
            yield from rest or ()

    def _attempt(self, packet: Any) -> list[Any] | None:
        """Return the frames that `packet` completes, or None if the decoder refuses it."""
        try:
            frames = self._codec.decode(packet)
        except av.EOFError:
            return []
        except av.FFmpegError:
            # A stream that was joined between two keyframes is not damaged.
            self._errors += self._first is not None
            return None
        self._errors += self._first is not None and any(frame.is_corrupt for frame in frames)
        return list(frames)

    def _time_of(self, timed: Any) -> float | None:
        ticks = getattr(timed, self._clock)
        return None if ticks is None else ticks * self._tick

    def _passed(self, earlier: float, now: float) -> int:
        """Return how many packets between two frames gave none, and forget all up to `now`."""
        count = 0
        while self._sent and self._sent[0] <= now:
            count += earlier + self._tick / 2 < heapq.heappop(self._sent) < now
        return count


def _delayed(frames: Iterable[Any], count: int) -> Iterator[Any]:
    held: deque[Any] = deque()
    for frame in frames:
        held.append(frame)
        if len(held) > count:
            yield held.popleft()
    yield from held
