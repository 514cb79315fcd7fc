"""Which instrument in the right eye is which in the left, and the disparity at its tip."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surgtool_detector.core.geometry import Region, well_inside
from surgtool_detector.core.records import Detection, Floats, Picture, Point
from surgtool_detector.inference.stereo.alignment import REACH, SIDE, WIDE, align
from surgtool_detector.inference.stereo.rig import Eye, Rig

NO_TIP = 'the tip is not in view'
ONE_EYE = 'the right eye does not see the instrument'
OFF_LINE = (
    'the eyes see the instrument at different heights: '
    'check the calibration, and whether the pictures are raw or rectified'
)
UNLIKE = 'the instrument does not look the same in both eyes'
AMBIGUOUS = 'two instruments look too alike to tell apart'

MIN_CORRELATION = 0.55
MAX_EPIPOLAR_ERROR = 0.005
"""How far a match may lie off its epipolar line, as a share of the picture's width."""
_MARGIN = 0.1
"""The lead in correlation that a match needs over a rival."""
_ROW = 0.3
"""How far the two eyes' rows may differ before the pictures are compared, in box diagonals."""
_PATCH = 0.7
"""The patch's side, in box diagonals."""
_TOWARDS_TIP = 0.2
"""Where the patch's centre lies, from the box's centre to the tip."""


class DetectionRays(NamedTuple):
    """A detection in rays."""

    detection: Detection
    tip: Point
    focus: Point
    """Where the pictures are compared: between the wrist and the jaws."""
    extent: float
    """The box's diagonal."""


class Match(NamedTuple):
    """One instrument in both eyes. All lengths are in rays."""

    left: DetectionRays
    right: DetectionRays
    disparity: float
    """At the left eye's tip."""
    variance: float
    """Of the disparity, as far as the pictures' noise goes."""
    slope: Floats
    """The change in disparity with the ray's x and y."""
    rise: float
    """The distance from the epipolar line."""
    correlation: float


def match(
    rig: Rig,
    pictures: tuple[Picture, Picture],
    left: Sequence[Detection],
    right: Sequence[Detection],
    crop: Region | None = None,
) -> list[Match | str]:
    """For each detection in the left eye, its match or the reason why it has none.

    Ids play no part: two eyes can number two instruments of one class in different orders.
    """
    others = [seen for each in right if (seen := to_rays(rig.right, each, crop))]
    found: list[Match | str] = []
    for detection in left:
        same_class = [each for each in others if each.detection.instrument == detection.instrument]
        outcome = _best(rig, pictures, to_rays(rig.left, detection, crop), same_class)
        some_unseen = len(same_class) < sum(
            each.instrument == detection.instrument for each in left
        )
        found.append(ONE_EYE if outcome == OFF_LINE and some_unseen else outcome)
    matches = [each for each in found if isinstance(each, Match)]
    return [
        AMBIGUOUS if isinstance(each, Match) and _contested(each, matches) else each
        for each in found
    ]


def to_rays(eye: Eye, detection: Detection, crop: Region | None) -> DetectionRays | None:
    """None unless the tip is inside the searched area: the model puts one beyond on its edge."""
    tip, (x1, y1, x2, y2) = detection.tip, detection.box
    if tip is None or not well_inside(tip, crop or (0, 0, *eye.size)):
        return None
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    focus = x + _TOWARDS_TIP * (tip[0] - x), y + _TOWARDS_TIP * (tip[1] - y)
    tip_ray, focus_ray, *corners = eye.rays([tip, focus, (x1, y1), (x2, y2)]).tolist()
    extent = math.dist(*corners)
    # Beyond the part of the picture that it was fitted to, a lens model can give anything.
    if not 0 < extent < 4 * max(eye.size) / eye.focal:
        return None
    return DetectionRays(detection, tuple(tip_ray), tuple(focus_ray), extent)


def _best(
    rig: Rig,
    pictures: tuple[Picture, Picture],
    left: DetectionRays | None,
    same_class: list[DetectionRays],
) -> Match | str:
    if left is None:
        return NO_TIP
    level = [each for each in same_class if abs(each.focus[1] - left.focus[1]) < _ROW * left.extent]
    if not level:
        return OFF_LINE
    tried = (_refine(rig, pictures, left, each) for each in level)
    fits = sorted(filter(None, tried), key=lambda each: -each.correlation)
    if not fits or fits[0].correlation < MIN_CORRELATION:
        return UNLIKE
    best = fits[0]
    if abs(best.rise) * rig.left.focal > MAX_EPIPOLAR_ERROR * rig.left.size[0]:
        return OFF_LINE
    for rival in fits[1:]:
        # Two boxes on one instrument lead to the same place, and are no rivals.
        elsewhere = abs(rival.disparity - best.disparity) > left.extent / SIDE
        if elsewhere and rival.correlation > best.correlation - _MARGIN:
            return AMBIGUOUS
    return best


def _refine(
    rig: Rig, pictures: tuple[Picture, Picture], left: DetectionRays, right: DetectionRays
) -> Match | None:
    """Search the pictures along the epipolar line, round where the right eye saw the wrist."""
    step = _PATCH * left.extent / SIDE
    patch, valid = rig.left.patch(pictures[0], left.focus, step, (SIDE, SIDE))
    wide, valid_too = rig.right.patch(pictures[1], (right.focus[0], left.focus[1]), step, WIDE)
    valid *= valid_too[REACH[1] : -REACH[1], REACH[0] : -REACH[0]]
    at_tip = np.array([step, left.tip[0] - left.focus[0], left.tip[1] - left.focus[1]])
    if not (fit := align(patch, wide, valid, math.atan2(at_tip[2], at_tip[1]))):
        return None
    disparity = left.focus[0] - right.focus[0] - float(fit.plane @ at_tip)
    variance = float(at_tip @ fit.covariance @ at_tip)
    return Match(left, right, disparity, variance, -fit.plane[1:], fit.rise * step, fit.correlation)


def _contested(one: Match, matches: list[Match]) -> bool:
    """Whether another instrument has about as good a claim to the same one in the right eye."""
    return any(
        other is not one
        and other.right is one.right
        and other.correlation > one.correlation - _MARGIN
        for other in matches
    )
