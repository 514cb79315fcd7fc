"""A recording's least certain frames, kept as it is read."""

from collections.abc import Sequence
from typing import NamedTuple

from surgtool_detector.core.records import Detection
from surgtool_detector.data.sources import Frame
from surgtool_detector.evaluation.uncertainty import doubts

_COUNT = 6
_MIN_GAP = 1.0
"""The least seconds between two frames of a stream that are kept, so that no moment shows twice."""


class Moment(NamedTuple):
    """A frame, and why it is in doubt."""

    uncertainty: float
    seconds: float
    frame: Frame
    detections: Sequence[Detection]
    reasons: list[str]


class UncertainFrames:
    """Keeps the frames whose `doubts` weigh most."""

    def __init__(self, threshold: float, has_tips: bool) -> None:
        self._threshold, self._has_tips = threshold, has_tips
        self._ids: set[str] = set()
        self.moments: list[Moment] = []
        """The least certain first."""

    def add(self, frame: Frame, detections: Sequence[Detection], seconds: float) -> None:
        """Consider the next frame."""
        before = self._ids if frame.follows_on else None
        self._ids = {each.id for each in detections}
        found = list(
            doubts(detections, self._threshold, self._has_tips, frame.rgb.shape[1], before)
        )
        total = sum(each.weight for each in found)
        near = [m for m in self.moments if frame.follows_on and seconds - m.seconds < _MIN_GAP]
        if total > max((each.uncertainty for each in near), default=0):
            reasons = [each.reason for each in sorted(found, reverse=True)[:2]]
            kept = [m for m in self.moments if all(m is not each for each in near)]
            kept.append(Moment(total, seconds, frame, detections, reasons))
            self.moments = sorted(kept, key=lambda each: -each.uncertainty)[:_COUNT]
