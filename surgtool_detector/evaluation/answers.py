"""What a detector said about labelled frames, however it was asked."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from surgtool_detector.core.records import Detection

Key = tuple[Path, int]
"""A source and a frame's index in it."""


@dataclass(slots=True)
class Answers:
    """Detections for labelled frames, and a few numbers for each frame between them."""

    origin: str
    """Where they come from, in a few words."""
    threshold: float
    found: dict[Key, Sequence[Detection]] = field(default_factory=dict)
    """A labelled frame that is neither here nor `unread` went unanswered."""
    unread: set[Key] = field(default_factory=set)
    """Labelled frames that a damaged source has lost."""
    latencies: array = field(default_factory=lambda: array('f'))
    """In milliseconds."""
    latency_of: str = ''
    paths: dict[Path, dict[str, array]] = field(default_factory=dict)
    """By source and id: frame, x, y, frame, x, y and so on, for the centres of confident boxes."""

    def add(self, key: Key, detections: Sequence[Detection], is_labelled: bool) -> None:
        """Take one frame's detections."""
        if is_labelled:
            self.found[key] = detections
        for each in detections:
            if each.score >= self.threshold:
                x1, y1, x2, y2 = each.box
                paths = self.paths.setdefault(key[0], {})
                path = paths.setdefault(each.id or each.instrument, array('f'))
                path.extend((key[1], (x1 + x2) / 2, (y1 + y2) / 2))
