"""Pictures with no instrument, cut from labelled frames."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from surgtool_detector.core.records import Detection, Picture

MARGIN = 0.03
"""The gap kept from every box, as a fraction of the frame's width."""
MIN_SIDE = 0.35
"""The least that a crop spans, as a fraction of the frame's shorter side."""


def bare_crop(picture: Picture, instruments: Sequence[Detection]) -> Picture | None:
    """Return the largest upright, roughly square crop that touches no box, if one is big enough.

    Boxes leave out the shafts, so a crop may show a shaft, but no wrist or jaws.
    """
    height, width = picture.shape[:2]
    gap = MARGIN * width
    boxes = [(i.box[0] - gap, i.box[1] - gap, i.box[2] + gap, i.box[3] + gap) for i in instruments]
    xs = sorted({0, width, *(int(x) for box in boxes for x in box[::2] if 0 < x < width)})
    best, most = None, (MIN_SIDE * min(width, height)) ** 2
    for left, right in combinations(xs, 2):
        blocking = sorted((box[1], box[3]) for box in boxes if box[0] < right and box[2] > left + 1)
        top = 0
        for start, end in [*blocking, (height, height)]:
            across, down = right - left, int(start) - top
            across, down = min(across, 2 * down), min(down, across)
            if down > 0 and across * down > most:
                best, most = picture[top : top + down, left : left + across], across * down
            top = max(top, int(end) + 1)
    return best
