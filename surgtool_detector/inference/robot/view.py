"""How the endoscope has moved, going by the tissue behind the instruments.

One eye can hardly tell a move straight in or out from the arms' own errors, and instruments that
are out of view tell nothing. Tissue moves too, but it stretches unevenly when it is pulled, and
comes back when it breathes.
"""

import math
from collections import deque

import cv2
import numpy as np

from surgtool_detector.core.records import Floats, Picture

MAX_ZOOM = 0.05
"""The change in the logarithm of the tissue's size that is taken for a move of the endoscope."""
_MAX_SWING = np.array([0.1, 0.08, 0.08])
"""The same for a roll, in radians, and a shift across and down, in widths of the picture."""
_INTERVAL = 0.095
"""Seconds between looks."""
_MEMORY = 120
"""Looks whose median is the usual view. They span a few breaths."""
_SIZE = 160, 120
_GRID = np.mgrid[12:149:17, 15:106:15].T.reshape(-1, 1, 2).astype(np.float32, order='C')
_MIN_POINTS = 12
_MIN_APART = 40
"""Pixels between two points whose distance shows a zoom."""
_MAX_SPREAD = 1.25
"""The interquartile range of the points' motions, over their median, if all move as one."""
_KEEP_FOR = 10
"""Looks for which a view that hardly changes stays the reference, so that a slow move adds up."""
_UNKNOWN = np.zeros(4), math.inf


class ViewMonitor:
    """Adds up the motion that the whole picture shares, and compares it with the usual view."""

    def __init__(self) -> None:
        self._reference = np.zeros(_SIZE[::-1], np.uint8)
        self._shape: tuple[int, ...] = ()
        self._looked_at, self._age = -math.inf, 0
        self._motion: Floats = np.zeros(4)
        self._at_reference: Floats = self._motion
        self._usual: Floats = self._motion
        self._history: deque[Floats] = deque(maxlen=_MEMORY)

    @property
    def zoom(self) -> float:
        """The logarithm of the tissue's size, over that at the start."""
        return float(self._motion[0])

    @property
    def usual_zoom(self) -> float:
        return float(self._usual[0])

    @property
    def has_zoomed(self) -> bool:
        return abs(self.zoom - self.usual_zoom) > MAX_ZOOM

    @property
    def has_swung(self) -> bool:
        return bool((abs(self._motion - self._usual)[1:] > _MAX_SWING).any())

    def settle(self) -> None:
        """Take the present view for the usual one."""
        self._history.clear()
        self._usual = self._motion

    def update(self, rgb: Picture, stamp: float) -> bool:
        """Take the picture inside any borders. Return whether it was time for a look."""
        if abs(stamp - self._looked_at) < _INTERVAL:
            return False
        small = cv2.resize(rgb, (2 * _SIZE[0], 2 * _SIZE[1]))
        view = np.asarray(cv2.pyrDown(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)), np.uint8)
        step, pixels = _motion(self._reference, view) if rgb.shape == self._shape else _UNKNOWN
        self._motion, self._age = self._at_reference + step, self._age + 1
        if pixels > 1 or self._age >= _KEEP_FOR:
            self._reference, self._at_reference, self._age = view, self._motion, 0
        self._looked_at, self._shape = stamp, rgb.shape
        self._history.append(self._motion)
        self._usual = np.median(self._history, axis=0)
        return True


def _motion(before: Picture, after: Picture) -> tuple[Floats, float]:
    """Return the zoom, roll and shift that the points agree on, and the pixels that they moved."""
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02
    moved, found, misfits = cv2.calcOpticalFlowPyrLK(
        before, after, _GRID, _GRID.copy(), None, None, (16, 16), 2, stop, minEigThreshold=2e-4
    )
    followed, errors = found.ravel() > 0, np.asarray(misfits, float).ravel()
    if followed.sum() < _MIN_POINTS:
        return _UNKNOWN
    # Points that something has passed over match badly.
    followed &= errors <= max(2.5 * float(np.median(errors[followed])), 2)
    start, end = (each[followed].view(np.complex64).ravel() for each in (_GRID, moved))
    one, other = np.triu(abs(start[:, None] - start) > _MIN_APART).nonzero()
    if not len(one):
        return _UNKNOWN
    ratios, shifts = (end[one] - end[other]) / (start[one] - start[other]), end - start
    turns = _agreed(np.array([np.log(abs(ratios) + 1e-6), np.angle(ratios)]))
    shift = _agreed(np.array([shifts.real, shifts.imag])) / _SIZE[0]
    return np.r_[turns, shift], float(np.median(abs(shifts)))


def _agreed(rows: Floats) -> Floats:
    """Return each row's median, or 0 where its values are too unlike."""
    low, middle, high = np.sort(rows)[:, np.arange(1, 4) * rows.shape[1] // 4].T
    return np.where(high - low < _MAX_SPREAD * abs(middle), middle, 0.0)
