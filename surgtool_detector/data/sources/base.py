"""What all sources share."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.geometry import Region, cut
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
    lost_before: int = 0
    """How many frames between the last entry and this one are lost to damage."""


class Source(ABC):
    """Frames in order, read one at a time. Each call of `frames` starts from the first."""

    path: Path
    fps: float = DEFAULT_FPS
    count: int | None = None
    """How many frames to expect. A video's is an estimate until it has been read to its end."""
    pixel_aspect = 1.0
    """A pixel's width over its height. Pictures are given as stored, not stretched."""
    crop: Region | None = None
    """The part of each picture that is given."""
    has_one_size = False
    is_stream = True
    """Whether each frame is sure to follow on from the one before, which stills need not."""
    cut_short = False
    """Whether the recording lacks its end. A video shows that only once it has been read."""
    unsure_from: int | None = None
    """The first index that damage may have changed. It is known once that frame has been read."""

    def frames(self, indices: Iterable[int] | None = None) -> Iterator[Frame]:
        """All frames, or those of `indices` that exist, in the source's order.

        A frame that can't be decoded is left out with a warning, and later ones keep their index.
        """
        wanted = None if indices is None else set(indices)
        if wanted is not None and not wanted:
            return
        last = max(wanted) if wanted else None
        faults, first_fault, good = 0, '', 0
        for index, entry in self._numbered():
            if wanted is None or index in wanted:
                try:
                    rgb = entry.decode()
                except SurgtoolError as error:
                    faults += 1
                    first_fault = first_fault or f'frame {index}: {error}'
                else:
                    with located(self.path):
                        rgb = cut(rgb, self.crop) if self.crop else rgb
                    follows_on = self.is_stream and good > 0
                    good += 1
                    yield Frame(index, rgb, entry.stamp_ns, entry.frame_id, follows_on)
            if last is not None and index >= last:
                break
        if faults and not good:
            raise SurgtoolError(f'{self.path}: {first_fault}')
        if faults:
            log.warning(
                f'{self.path}: left out {faults} of {faults + good} frames as unreadable, '
                f'first {first_fault}'
            )

    def stamps(self) -> dict[int, int]:
        """Every frame's `stamp_ns` by its index, without making the pictures."""
        return {index: entry.stamp_ns for index, entry in self._numbered()}

    def _numbered(self) -> Iterator[tuple[int, Entry]]:
        index = -1
        for entry in self._entries():
            index += 1 + entry.lost_before
            yield index, entry

    @abstractmethod
    def _entries(self) -> Iterator[Entry]:
        """One entry per frame."""


def stamp_at(seconds: float) -> int:
    """The stamp of a frame that has no clock's, at `seconds` after the first frame.

    It is the same in every run, so recorded answers can be matched to frames later. It starts at
    1 s, because ROS reads 0 as unset.
    """
    return NANOSECONDS + round(seconds * NANOSECONDS)
