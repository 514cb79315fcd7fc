"""A recording's least certain frames, kept as it is read."""

from collections.abc import Sequence
from typing import NamedTuple

from surgtool_detector.core.records import Detection
from surgtool_detector.data.sources import Frame

_COUNT = 6
_MIN_GAP = 1.0
"""The least seconds between two frames of a stream that are kept, so that no moment shows twice."""
_WIDE_SIGMA = 0.025
"""In picture widths: a tip's sigma that weighs as much as a score of 0."""
_NO_TIP, _LOST = 0.3, 0.5
"""The weights of a tip that was not seen, and of an id that has just gone."""


class Moment(NamedTuple):
    """A frame, and why it is in doubt."""

    uncertainty: float
    seconds: float
    frame: Frame
    detections: Sequence[Detection]
    reasons: list[str]


class UncertainFrames:
    """Ranks frames by low scores, wide sigmas, missing tips and ids that are lost."""

    def __init__(self, has_tips: bool) -> None:
        self._has_tips = has_tips
        self._ids: set[str] = set()
        self.moments: list[Moment] = []
        """The least certain first."""

    def add(self, frame: Frame, detections: Sequence[Detection], seconds: float) -> None:
        """Consider the next frame."""
        before, self._ids = self._ids, {each.id for each in detections}
        doubts = [doubt for each in detections for doubt in self._doubts(each, frame)]
        if frame.follows_on:
            doubts += [(_LOST, f'{name} is lost') for name in sorted(before - self._ids)]
        total = sum(weight for weight, _ in doubts)
        near = [m for m in self.moments if frame.follows_on and seconds - m.seconds < _MIN_GAP]
        if total > max((each.uncertainty for each in near), default=0):
            reasons = [reason for _, reason in sorted(doubts, reverse=True)[:2]]
            kept = [m for m in self.moments if all(m is not each for each in near)]
            kept.append(Moment(total, seconds, frame, detections, reasons))
            self.moments = sorted(kept, key=lambda each: -each.uncertainty)[:_COUNT]

    def _doubts(self, each: Detection, frame: Frame) -> list[tuple[float, str]]:
        name = each.id or each.instrument
        doubts = [(1 - each.score, f'{name} scores {each.score:.2f}')]
        if tip := each.keypoints.get('tip'):
            weight = tip.sigma / (_WIDE_SIGMA * frame.rgb.shape[1])
            doubts.append((weight, f'the tip of {name} has a sigma of {tip.sigma:.0f} px'))
        elif self._has_tips:
            doubts.append((_NO_TIP, f'the tip of {name} is not seen'))
        return doubts
