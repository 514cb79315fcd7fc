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
LEAK, LEAK_BELOW = 0.1, 10.0
"""Degrees a second by which a roll of under so many is forgotten, so that errors can't add up."""
CUT_AFTER = 3
"""Measurements of a steady but unknown view, after which it replaces the one that was lost."""
_SIDE = 96
_MIN_CORNERS = 6
_MIN_LIKENESS = 0.35
_AT_REST = 0.75
"""The likeness of two views as they lie, above which no motion is worth measuring."""
_CENTRE = np.s_[18:-18, 18:-18]
"""Clear of a round picture's rim, which looks the same at any roll."""
_CLIP = np.array([4.0])
_ANGLES = 120
"""Steps of the search for a lost view."""


class RollEstimator:
    """Adds up the rotation between small grey copies of the picture's middle."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Take the next picture to be upright."""
        self.degrees = 0.0
        """How far the scene has turned clockwise in the picture."""
        self._turns = 0
        self._clock = Clock()
        self._reference: _View | None = None
        self._previous: _View | None = None
        self._waited = self._unmatched_for = self._interval = self._speed = 0.0
        self._steady_looks = 0

    @property
    def lost(self) -> bool:
        """Whether the view is not recognised, and was turned or turning when it last was."""
        reach = abs(math.remainder(self.degrees, 360)) + self._speed * self._unmatched_for
        return self._unmatched_for > 0 and reach > TURN_AT - LEAK_BELOW

    def update(self, rgb: Picture, stamp: float | None = None) -> int:
        """Return the quarter turns anticlockwise, 0 to 3, that bring this picture upright."""
        self._waited += self._clock.step(stamp)
        if self._waited >= self._interval:
            self._look(_View.of(_thumbnail(rgb)), self._waited)
            self._waited = 0.0
            if abs(self.degrees - 90 * self._turns) > TURN_AT:
                self._turns = round(self.degrees / 90)
        return self._turns % 4

    def _look(self, view: _View, elapsed: float) -> None:
        self._interval = INTERVAL
        if self._reference is None:
            self._reference = view if _flow(view, view) else None
        elif motion := _motion(self._reference, view) or _search(self._reference, view):
            # Under a degree or two is noise.
            self._speed = max(0.0, abs(motion.degrees) - 1.5) / (self._unmatched_for + elapsed)
            # A resting camera keeps its reference for as long as it can, which avoids drift.
            if abs(motion.degrees) > 1 or motion.shift > 2 or motion.likeness < 0.7:
                self.degrees, self._reference = self.degrees + motion.degrees, view
            self._unmatched_for, self._steady_looks = 0.0, 0
            if abs(motion.degrees) > 2 or motion.shift > 4:
                self._interval = INTERVAL / 3
            if abs(off := math.remainder(self.degrees, 360)) < LEAK_BELOW:
                self.degrees -= math.copysign(min(abs(off), LEAK * min(elapsed, 1.0)), off)
        else:
            self._unmatched_for += elapsed
            self._steady_looks = self._steady_looks + 1 if _motion(self._previous, view) else 0
            if not self.lost:  # The view may come back turned, so no frame goes unchecked.
                self._interval = 0.0
                if self._steady_looks >= CUT_AFTER:
                    self._reference, self._unmatched_for, self._steady_looks = view, 0.0, 0
        self._previous = view


class _View(NamedTuple):
    grey: np.ndarray
    detail: np.ndarray
    """Fine structure alone, clipped so that glare and instruments don't outweigh the background."""

    @classmethod
    def of(cls, grey: np.ndarray) -> _View:
        detail = cv2.subtract(grey, cv2.blur(grey, (9, 9)), dtype=cv2.CV_32F)
        return cls(grey, cv2.max(cv2.min(detail, _CLIP), -_CLIP))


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


def _motion(before: _View | None, after: _View) -> _Motion | None:
    """Return the rigid motion that turns one view into the other, if there is one."""
    if before is None:
        return None
    likeness = _likeness(before.detail, after.detail)
    if likeness > _AT_REST and _likeness(before.detail[_CENTRE], after.detail[_CENTRE]) > _AT_REST:
        return _Motion(0.0, 0.0, likeness)
    return _flow(before, after)


def _flow(before: _View, after: _View) -> _Motion | None:
    """Measure a small motion by following corners."""
    if (corners := cv2.goodFeaturesToTrack(before.grey, 40, 0.01, 8)) is None:
        return None
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        before.grey, after.grey, corners, corners.copy(), winSize=(8, 8), maxLevel=2, criteria=stop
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
    likeness = _likeness(cv2.warpAffine(before.detail, matrix, (_SIDE, _SIDE)), after.detail)
    if likeness < _MIN_LIKENESS:
        return None
    centre = _SIDE / 2, _SIDE / 2
    shift = math.dist(matrix @ (*centre, 1), centre)
    return _Motion(math.degrees(math.atan2(matrix[1, 0], matrix[0, 0])), shift, likeness)


def _search(before: _View, after: _View) -> _Motion | None:
    """Like `_flow`, for a turn of any size about the centre."""
    centre = (_SIDE - 1) / 2, (_SIDE - 1) / 2
    one, other = (
        np.fft.rfft(cv2.warpPolar(each, (24, _ANGLES), centre, _SIDE / 2, cv2.INTER_LINEAR), axis=0)
        for each in (cv2.blur(view.detail, (3, 3)) for view in (before, after))
    )
    likeness = np.fft.irfft((other * one.conj()) @ np.arange(24), _ANGLES)
    degrees = math.remainder(360 * int(likeness.argmax()) / _ANGLES, 360)
    turn = cv2.getRotationMatrix2D(centre, -degrees, 1)
    turned = cv2.warpAffine(before.grey, turn, (_SIDE, _SIDE), borderMode=cv2.BORDER_REFLECT)
    rest = _flow(_View.of(turned), after)
    return rest and rest._replace(degrees=degrees + rest.degrees)


def _likeness(one: np.ndarray, other: np.ndarray) -> float:
    """The correlation of two views' detail."""
    a, b, apart = cv2.norm(one), cv2.norm(other), cv2.norm(one, other)
    return (a**2 + b**2 - apart**2) / 2 / (a * b + 1)
