"""Completing a label's skeleton, in the same way for every format."""

from collections.abc import Mapping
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
