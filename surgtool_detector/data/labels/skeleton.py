"""Completing a label's skeleton, in the same way for every format."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import KEYPOINTS, Box, Detection, Keypoint, Point

LabelledPoints: TypeAlias = Mapping[str, Point | None]
"""By name, where each point is, or None where it is hidden. Unlabelled points are absent."""

JAWS = ('jaw1', 'jaw2')
_MARGIN = 0.15
"""The margin of a box that is made from points, as a fraction of their longer extent."""
_MIN_MARGIN = 10.0
"""The least such margin, in pixels."""


def make_label(instrument: str, box: Box | None, points: LabelledPoints) -> Detection:
    """Return a label, with the tip and the box worked out from its points where it has none.

    The tip lies midway between the jaws, and is hidden if either jaw is.
    """
    points = dict(points)
    jaws = [points[name] for name in JAWS if name in points]
    if None in jaws:
        points.setdefault('tip', None)
    elif len(jaws) == len(JAWS):
        (x1, y1), (x2, y2) = filter(None, jaws)
        points.setdefault('tip', ((x1 + x2) / 2, (y1 + y2) / 2))
    seen = {name: Keypoint(*point) for name in KEYPOINTS if (point := points.get(name))}
    if not (box := box or box_around(seen)):
        raise SurgtoolError('it needs a box, or a visible point other than the shaft')
    return Detection(instrument, box, seen, hidden=frozenset(points.keys() - seen.keys()))


def box_around(keypoints: Mapping[str, Keypoint]) -> Box | None:
    """Return a box round the wrist and jaws, or None if none of their points is given."""
    points = [point for name, point in keypoints.items() if name != 'shaft']
    if not points:
        return None
    xs, ys = [point.x for point in points], [point.y for point in points]
    margin = max(_MARGIN * max(max(xs) - min(xs), max(ys) - min(ys)), _MIN_MARGIN)
    return min(xs) - margin, min(ys) - margin, max(xs) + margin, max(ys) + margin


def flagged_parts(
    names: Sequence[str], triples: Sequence[Sequence[float]]
) -> Iterator[tuple[str, Point | None]]:
    """Yield the labelled ones of points given as x, y and COCO's flag, with None if hidden.

    The flag is 0 for an unlabelled point, 1 for a hidden one and 2 for a visible one.
    """
    for name, (x, y, flag) in zip(names, triples, strict=True):
        if flag not in (0, 1, 2):
            raise SurgtoolError(f'the visibility of {name} is {flag:g}, not 0, 1 or 2')
        if flag:
            yield name, (x, y) if flag == 2 else None


def tool_name(text: str) -> str:
    """Return a tool type as `TOOLS` spells them: `Needle driver` is `needle_driver`."""
    return '_'.join(text.casefold().replace('-', ' ').split()) or 'unknown'
