"""What all sources share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Picture
from surgtool_detector.data.messages.detections import NANOSECONDS

log = logging.getLogger(__name__)

DEFAULT_FPS = 30.0
"""The rate of a source that states none."""
DEFAULT_FRAME_ID = 'camera'


@dataclass(frozen=True, slots=True)
class Frame:
    """One picture of a source, with the header that it has, or would have, as a message."""

    index: int
    rgb: Picture
    stamp_ns: int
    frame_id: str
    follows_on: bool
    """Whether it continues the scene of the frame that was yielded before it."""


class Entry(NamedTuple):
    """A frame that is not decoded yet. `decode` works until the next entry is taken."""

    decode: Callable[[], Picture]
    stamp_ns: int
    frame_id: str = DEFAULT_FRAME_ID


class Source(ABC):
    """Frames in order, read one at a time. Each call of `frames` starts from the first."""

    path: Path
    fps: float = DEFAULT_FPS
    count: int | None = None
    """How many frames to expect, where that is known before reading them."""
    is_stream = True
    """Whether each frame is sure to follow on from the one before, which stills need not."""
    cut_short = False
    """Whether the recording lacks its end. A video shows that only once it has been read."""

    def frames(self, indices: Iterable[int] | None = None) -> Iterator[Frame]:
        """All frames, or those of `indices` that exist, in the source's order.

        A frame that can't be decoded is left out with a warning, and later ones keep their index.
        """
        wanted = None if indices is None else set(indices)
        if wanted is not None and not wanted:
            return
        last = max(wanted) if wanted else None
        faults, first_fault, good = 0, '', 0
        for index, entry in enumerate(self._entries()):
            if wanted is None or index in wanted:
                try:
                    rgb = entry.decode()
                except SurgtoolError as error:
                    faults += 1
                    first_fault = first_fault or f'frame {index}: {error}'
                else:
                    follows_on = self.is_stream and good > 0
                    good += 1
                    yield Frame(index, rgb, entry.stamp_ns, entry.frame_id, follows_on)
            if index == last:
                break
        if faults and not good:
            raise SurgtoolError(f'{self.path}: {first_fault}')
        if faults:
            log.warning(
                f'{self.path}: left out {faults} of {faults + good} frames as unreadable, '
                f'first {first_fault}'
            )

    def stamps(self) -> list[int]:
        """Every frame's `stamp_ns`, without making the pictures."""
        return [entry.stamp_ns for entry in self._entries()]

    @abstractmethod
    def _entries(self) -> Iterator[Entry]:
        """One entry per frame."""

    def _stamp(self, index: int) -> int:
        """The stamp of a frame that has none of its own.

        It depends on nothing but the index and the rate, so answers recorded in one run can be
        matched to frames in another. It starts at 1 s, because ROS reads 0 as unset.
        """
        return NANOSECONDS + round(index * NANOSECONDS / self.fps)
