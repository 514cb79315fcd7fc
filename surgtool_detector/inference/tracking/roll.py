"""How far the endoscope has rolled since the stream began."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from surgtool_detector.core.records import Picture
from surgtool_detector.inference.tracking.motion import Clock

INTERVAL = 0.15
"""Seconds between measurements, while the camera rests."""
TURN_AT = 50.0
"""Degrees of roll from the current quarter turn at which the next is taken."""
LEAK = 0.1
"""Degrees a second by which a small roll is forgotten, so that errors can't add up to a turn."""
CUT_AFTER = 3
"""Measurements of a steady but unknown view, after which it is taken to be upright."""
PATIENCE = 3.0
"""Seconds for which a roll is kept while nothing can be made out."""
_SIDE = 96
_MIN_CORNERS = 6
_MIN_LIKENESS = 0.35


class RollEstimator:
    """Adds up the rotation between small grey copies of the picture's middle."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Take the next picture to be upright."""
        self.degrees = 0.0
        """How far the scene has turned clockwise in the picture."""
        self.lost = False
        """Whether the view was lost while turned. Which way is up is then unknown until a reset."""
        self._turns = 0
        self._clock = Clock()
        self._reference: np.ndarray | None = None
        self._previous: np.ndarray | None = None
        self._waited = self._unmatched_for = 0.0
        self._interval = 0.0
        self._steady_looks = 0

    def update(self, rgb: Picture, stamp: float | None = None) -> int:
        """Return the quarter turns anticlockwise, 0 to 3, that bring this picture upright."""
        self._waited += self._clock.step(stamp)
        if self._waited >= self._interval and not self.lost:
            self._look(_thumbnail(rgb), min(self._waited, 1.0))
            self._waited = 0.0
            if abs(self.degrees - 90 * self._turns) > TURN_AT:
                self._turns = round(self.degrees / 90)
        return self._turns % 4

    def _look(self, view: np.ndarray, elapsed: float) -> None:
        self._interval = INTERVAL
        motion = _motion(self._reference, view)
        if motion is None:
            self._unmatched_for += elapsed
            self._steady_looks = self._steady_looks + 1 if _motion(self._previous, view) else 0
            if (
                self._reference is None
                or self._steady_looks >= CUT_AFTER
                or self._unmatched_for > PATIENCE
            ):
                # Counting on from here would take the way back to upright for a new roll.
                self.lost = self._turns % 4 != 0
                self.degrees = 0.0
                self._anchor(view)
        else:
            # A resting camera keeps its reference for as long as it can, which avoids drift.
            if abs(motion.degrees) > 1 or motion.shift > 2 or motion.likeness < 0.7:
                self.degrees += motion.degrees
                self._anchor(view)
            self._unmatched_for, self._steady_looks = 0.0, 0
            if abs(motion.degrees) > 2 or motion.shift > 4:
                self._interval = INTERVAL / 3
            if self._turns % 4 == 0:
                off = self.degrees - 90 * self._turns
                self.degrees -= math.copysign(min(abs(off), LEAK * elapsed), off)
        self._previous = view

    def _anchor(self, view: np.ndarray) -> None:
        self._reference, self._unmatched_for, self._steady_looks = view, 0.0, 0


class _Motion(NamedTuple):
    degrees: float
    shift: float
    """Of the thumbnail's centre, in its pixels."""
    likeness: float
    """The correlation of the two views, once aligned."""


def _thumbnail(rgb: Picture) -> np.ndarray:
    """The middle square, which leaves out most borders and text, at a cost free of its size."""
    height, width = rgb.shape[:2]
    side = min(height, width)
    top, left = (height - side) // 2, (width - side) // 2
    square = cv2.resize(rgb[top : top + side, left : left + side], (2 * _SIDE, 2 * _SIDE))
    return cv2.pyrDown(cv2.cvtColor(square, cv2.COLOR_RGB2GRAY))


def _motion(before: np.ndarray | None, after: np.ndarray) -> _Motion | None:
    """Return the rigid motion that turns one view into the other, if there is one."""
    if before is None or (corners := cv2.goodFeaturesToTrack(before, 40, 0.01, 8)) is None:
        return None
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before, after, corners, corners.copy(), winSize=(8, 8), maxLevel=2, criteria=stop
    )
    followed = found.ravel() > 0
    if followed.sum() < _MIN_CORNERS:
        return None
    matrix, agree = cv2.estimateAffinePartial2D(
        corners[followed], moved[followed], ransacReprojThreshold=0.8, maxIters=100
    )
    if matrix is None or agree.sum() < _MIN_CORNERS:
        return None
    # A few corners agree by chance even across a cut, so the whole view has the last word.
    expected = cv2.warpAffine(_detail(before), matrix, (_SIDE, _SIDE))
    actual = _detail(after)
    likeness = float(np.vdot(expected, actual)) / (cv2.norm(expected) * cv2.norm(actual) + 1)
    if likeness < _MIN_LIKENESS:
        return None
    centre = _SIDE / 2, _SIDE / 2
    shift = math.dist(matrix @ (*centre, 1), centre)
    return _Motion(math.degrees(math.atan2(matrix[1, 0], matrix[0, 0])), shift, likeness)


def _detail(view: np.ndarray) -> np.ndarray:
    """Fine structure alone, clipped so that glare and instruments don't outweigh the background."""
    return np.clip(view.astype(np.float32) - cv2.blur(view, (9, 9)), -4, 4)
