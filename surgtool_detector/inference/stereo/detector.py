"""Two frames in, the left eye's detections with positions out."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import check_picture, size_of, spread
from surgtool_detector.core.records import Detection, Picture, Position, Result
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.framing import Framing
from surgtool_detector.inference.stereo.calibration import Calibration, make_rig
from surgtool_detector.inference.stereo.matching import NO_TIP, Match, match
from surgtool_detector.inference.stereo.rig import Rig
from surgtool_detector.inference.stereo.triangulation import NO_DEPTH, triangulate

UNCALIBRATED = 'there is no calibration'
UNPAIRED = 'no right frame goes with the left one'

_BRISK = 3.0
"""Box diagonals a second: the speed that is assumed for a point that was not in the last frame."""
_RECENT = 0.25
"""Seconds within which two frames show a point's speed."""
_Positions = dict[str, Position | None]


@dataclass(frozen=True, slots=True)
class StereoResult(Result):
    """The left eye's result, in which a detection has the `positions` that could be measured."""

    reasons: list[str]
    """For each detection, why its tip has no position; empty where it has one."""


class StereoDetector:
    """Finds instruments in the left eye, and measures their points with the right eye's help."""

    def __init__(
        self,
        left: str | Path | Calibration | None = None,
        right: str | Path | Calibration | None = None,
        *,
        rectified: bool = False,
        detector: Detector | None = None,
    ) -> None:
        """Take each eye's ROS calibration, for raw pictures or for `rectified` ones.

        Without them there are no positions until `rig` is set. One `detector`, by default the
        shipped model, serves both eyes.
        """
        self.rig: Rig | None = None
        if left is not None and right is not None:
            self.rig = make_rig(_calibration(left), _calibration(right), rectified)
        elif left is not None or right is not None:
            raise SurgtoolError('give a calibration for each eye, not for just one')
        self.detector = detector or Detector()
        if not self.detector.info.keypoints:
            raise SurgtoolError('stereo measures points, and this model was trained without them')
        self.side_by_side = False
        """Whether the last left picture held both eyes."""
        self.misfit = ''
        """Why the last pair's size did not suit the calibration, if it did not."""
        self._right_framing = Framing()
        self._before: dict[str, Detection] = {}
        self._stamp = math.nan

    def reset(self) -> None:
        """Forget every instrument: the next pair starts a new stream."""
        self.detector.reset()
        self._right_framing.reset()
        self._before, self._stamp = {}, math.nan

    def __call__(
        self, left: Picture, right: Picture | None, stamp: float | None = None, skew: float = 0.0
    ) -> StereoResult:
        """Detect in a pair that was taken at `stamp`, and `skew` seconds apart.

        A `left` picture of twice the calibration's width holds both eyes, side by side. Otherwise,
        with no `right` frame or pictures that don't suit the calibration, there are no positions.
        """
        for picture in (left,) if right is None else (left, right):
            check_picture(picture)
        width, height = size = size_of(left)
        self.side_by_side = self.rig is not None and self.rig.left.size == (width / 2, height)
        if self.side_by_side:
            left, right, skew = left[:, : width // 2], left[:, width // 2 :], 0.0
        result = self.detector(left, stamp)
        now = math.nan if stamp is None else stamp
        outcomes = self._measure(left, right, result.detections, now - self._stamp, skew)
        self._before, self._stamp = {each.id: each for each in result.detections if each.id}, now
        detections, reasons = [], []
        for each, outcome in zip(result.detections, outcomes, strict=True):
            if isinstance(outcome, str):
                detections.append(each)
                reasons.append(outcome)
            else:
                detections.append(replace(each, positions={n: p for n, p in outcome.items() if p}))
                reasons.append('' if outcome.get('tip') else _why_no_tip(outcome))
        return StereoResult(
            detections, spread(result.heatmaps, (0, 0, *size_of(left)), size), reasons
        )

    def _measure(
        self,
        left: Picture,
        right: Picture | None,
        detections: list[Detection],
        elapsed: float,
        skew: float,
    ) -> list[_Positions | str]:
        """For each detection, its points in view, or why it could not be matched."""
        rig, detector, self.misfit = self.rig, self.detector, ''
        if rig is None or right is None:
            return [UNPAIRED if rig else UNCALIBRATED] * len(detections)
        try:
            rig.check_sizes(left, right)
        except SurgtoolError as error:
            self.misfit = str(error)
        if self.misfit or not detections:
            return [self.misfit] * len(detections)
        region = detector.crop or self._right_framing.update(right)
        lowest = min(detector.threshold, detector.default_threshold)
        others = detector.predictor(right, lowest, region, detector.turns).detections
        return [
            {
                n: triangulate(rig, each, n, skew * self._speed(rig, each, n, elapsed))
                for n in each.left.points
            }
            if isinstance(each, Match)
            else each
            for each in match(rig, (left, right), detections, others, (detector.region, region))
        ]

    def _speed(self, rig: Rig, found: Match, name: str, elapsed: float) -> float:
        """In rays a second."""
        now = found.left.detection
        before = self._before.get(now.id)
        if before and name in before.keypoints and 0 < elapsed <= _RECENT:
            moved = math.dist(now.keypoints[name][:2], before.keypoints[name][:2])
            return moved / rig.left.focal / elapsed
        return _BRISK * found.left.extent


def _why_no_tip(positions: _Positions) -> str:
    return NO_TIP if 'tip' not in positions and any(positions.values()) else NO_DEPTH


def _calibration(given: str | Path | Calibration) -> Calibration:
    return given if isinstance(given, Calibration) else Calibration.from_file(given)
