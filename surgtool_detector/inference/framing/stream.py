"""One steady region for a stream."""

import logging
from typing import NamedTuple

import cv2

from surgtool_detector.core.geometry import Region, Size, size_of
from surgtool_detector.core.records import Picture
from surgtool_detector.inference.framing.borders import Grey, inside_borders, lit_mask, thumbnail
from surgtool_detector.inference.framing.pairs import pair_likeness

log = logging.getLogger(__name__)

LOOK_EVERY = 15
"""Frames between looks, while the region holds."""
CONFIRM = 3
"""Frames in a row that must agree on another region."""
_TOLERANCE = 0.02
"""The share of the frame by which two regions' edges may differ and still agree."""
_SAME_SCENE = 0.2
"""The share of its brightness by which a frame must change before it is tested for a pair again."""
_STILL_A_PAIR = 0.4
"""The likeness above which a pair stays one, as it must while smoke or a near object passes."""


class _Layout(NamedTuple):
    region: Region
    is_pair: bool


class Framing:
    """Finds the picture in a stream's first lit frame, and holds to it until frames disagree."""

    def __init__(self) -> None:
        self._warned = False
        self.reset()

    def reset(self) -> None:
        """Take the next frame for a stream's first."""
        self._size: Size = (0, 0)
        self._layout: _Layout | None = None
        self._rival: _Layout | None = None
        self._agreed = self._wait = 0
        self._tested: Grey | None = None

    @property
    def description(self) -> str:
        """What was found, for a log. Empty where the whole frame is the picture."""
        if self._layout is None or self._layout.region == (0, 0, *self._size):
            return ''
        region, is_pair = self._layout
        found = (
            'two eyes side by side: using the left eye' if is_pair else 'borders: using the picture'
        )
        return (
            f'the frames have {found} at {list(region)} (x, y, width, height); crop overrules that'
        )

    def update(self, rgb: Picture) -> Region:
        """Return the part of this frame to search."""
        if size_of(rgb) != self._size:
            self.reset()
            self._size = size_of(rgb)
        self._wait -= 1
        if self._wait <= 0 and (seen := self._look(rgb)):
            self._weigh(seen)
        return self._layout.region if self._layout else (0, 0, *self._size)

    def _look(self, rgb: Picture) -> _Layout | None:
        """This frame's layout, or None if it is all dark."""
        held, grey = self._layout, thumbnail(rgb)
        lit = lit_mask(grey)
        is_pair = self._is_pair(grey, lit)
        if is_pair:
            rgb = rgb[:, : rgb.shape[1] // 2]
            lit = lit_mask(grey := thumbnail(rgb))
        if not lit.any():
            return None
        region, extent = inside_borders(rgb, grey, lit)
        # Where the scene is dark a border cannot be seen, which does not mean that it has gone.
        fits = held and held.is_pair == is_pair and self._holds(held.region, extent)
        if held and fits and not self._holds(held.region, region):
            return held
        return _Layout(region, is_pair)

    def _is_pair(self, grey: Grey, lit: Grey) -> bool:
        was_pair = bool(self._layout and self._layout.is_pair)
        is_settled = self._layout and not self._rival
        if is_settled and self._tested is not None:
            change = cv2.norm(grey, self._tested, cv2.NORM_L1 | cv2.NORM_RELATIVE)
            if change < _SAME_SCENE:
                return was_pair
        self._tested = grey
        return pair_likeness(grey, lit) >= (_STILL_A_PAIR if was_pair else 1)

    def _weigh(self, seen: _Layout) -> None:
        self._agreed = self._agreed + 1 if self._agree(seen, self._rival) else 1
        if self._layout is None or self._agreed >= CONFIRM:
            self._layout = seen
            if seen.is_pair and not self._warned:
                self._warned = True
                log.warning(self.description)
        self._rival = None if self._agree(seen, self._layout) else seen
        self._wait = 0 if self._rival else LOOK_EVERY

    def _agree(self, one: _Layout, other: _Layout | None) -> bool:
        if other is None or one.is_pair != other.is_pair:
            return False
        return self._holds(one.region, other.region) and self._holds(other.region, one.region)

    def _holds(self, outer: Region, inner: Region) -> bool:
        """Whether `inner` lies within `outer`, near enough."""
        return all(
            outer[axis] - slack <= inner[axis]
            and inner[axis] + inner[axis + 2] <= outer[axis] + outer[axis + 2] + slack
            for axis, slack in enumerate(_TOLERANCE * side for side in self._size)
        )
