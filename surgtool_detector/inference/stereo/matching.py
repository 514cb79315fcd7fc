"""Which instrument in the right eye is which in the left, and the disparity across it."""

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
_FORWARD = {'tip': 1, 'jaw1': 1, 'jaw2': 1, 'hinge': 1, 'wrist': -1, 'shaft': -1}
"""The points that show which way an instrument faces, best first: ahead of its centre or behind."""


class DetectionRays(NamedTuple):
    """A detection in rays."""

    detection: Detection
    points: dict[str, Point]
    """Its keypoints that are in view."""
    focus: Point
    """Where the pictures are compared: between the wrist and the jaws."""
    heading: float
    """The way that it faces, in radians."""
    extent: float
    """The box's diagonal."""


class Match(NamedTuple):
    """One instrument in both eyes. All lengths are in rays."""

    left: DetectionRays
    right: DetectionRays
    plane: Floats
    """The disparity at the left eye's focus, and its change with the ray's x and y."""
    covariance: Floats
    """Of `plane`, as far as the pictures' noise goes."""
    rise: float
    """The distance from the epipolar line."""
    correlation: float

    def disparity(self, ray: Point) -> tuple[float, float]:
        """Return the plane's disparity at a ray of the left eye, and its variance."""
        terms = np.array([1, ray[0] - self.left.focus[0], ray[1] - self.left.focus[1]])
        return float(self.plane @ terms), float(terms @ self.covariance @ terms)


def match(
    rig: Rig,
    pictures: tuple[Picture, Picture],
    left: Sequence[Detection],
    right: Sequence[Detection],
    regions: tuple[Region | None, Region | None] = (None, None),
) -> list[Match | str]:
    """For each detection in the left eye, its match or the reason why it has none.

    `regions` are the parts of the pictures that were searched. Ids and classes play no part: two
    eyes can number instruments in different orders, and one can take a side wrongly.
    """
    others = [seen for each in right if (seen := to_rays(rig.right, each, regions[1]))]
    found: list[Match | str] = []
    for detection in left:
        outcome = _best(rig, pictures, to_rays(rig.left, detection, regions[0]), others)
        kind = detection.instrument
        in_right = sum(each.detection.instrument == kind for each in others)
        some_unseen = in_right < sum(each.instrument == kind for each in left)
        found.append(ONE_EYE if outcome in (OFF_LINE, UNLIKE) and some_unseen else outcome)
    matches = [each for each in found if isinstance(each, Match)]
    return [
        AMBIGUOUS if isinstance(each, Match) and _contested(each, matches) else each
        for each in found
    ]


def to_rays(eye: Eye, detection: Detection, crop: Region | None) -> DetectionRays | None:
    """None unless a point is inside the searched area: a model may put one beyond on its edge."""
    keypoints, (x1, y1, x2, y2) = detection.keypoints, detection.box
    pixels = {
        name: (keypoints[name].x, keypoints[name].y) for name in _FORWARD if name in keypoints
    }
    pixels = {n: p for n, p in pixels.items() if well_inside(p, crop or (0, 0, *eye.size))}
    if not pixels:
        return None
    x, y, lead = (x1 + x2) / 2, (y1 + y2) / 2, next(iter(pixels))
    share = _TOWARDS_TIP if _FORWARD[lead] > 0 else 0
    towards = x + share * (pixels[lead][0] - x), y + share * (pixels[lead][1] - y)
    rays = eye.rays([towards, (x1, y1), (x2, y2), *pixels.values()]).tolist()
    focus, corners, points = (
        rays[0],
        rays[1:3],
        dict(zip(pixels, map(tuple, rays[3:]), strict=True)),
    )
    extent = math.dist(*corners)
    # Beyond the part of the picture that it was fitted to, a lens model can give anything.
    if not 0 < extent < 4 * max(eye.size) / eye.focal:
        return None
    across, down = np.subtract(points[lead], focus) * _FORWARD[lead]
    return DetectionRays(detection, points, tuple(focus), math.atan2(down, across), extent)


def _best(
    rig: Rig,
    pictures: tuple[Picture, Picture],
    left: DetectionRays | None,
    others: list[DetectionRays],
) -> Match | str:
    if left is None:
        return NO_TIP
    level = [each for each in others if abs(each.focus[1] - left.focus[1]) < _ROW * left.extent]
    if not level:
        return OFF_LINE
    tried = (_refine(rig, pictures, left, each) for each in level)
    fits = sorted(filter(None, tried), key=lambda each: -each.correlation)
    if not fits or fits[0].correlation < MIN_CORRELATION:
        return UNLIKE
    best = fits[0]
    if abs(best.rise) * rig.left.focal > MAX_EPIPOLAR_ERROR * rig.left.size[0]:
        return OFF_LINE
    lead = next(iter(left.points.values()))
    for rival in fits[1:]:
        # Two boxes on one instrument lead to the same place, and are no rivals.
        elsewhere = abs(rival.disparity(lead)[0] - best.disparity(lead)[0]) > left.extent / SIDE
        if elsewhere and rival.correlation > best.correlation - _MARGIN:
            return AMBIGUOUS
    return best


def _refine(
    rig: Rig, pictures: tuple[Picture, Picture], left: DetectionRays, right: DetectionRays
) -> Match | None:
    """Search the pictures along the epipolar line, round where the right eye saw the wrist."""
    step, guess = _PATCH * left.extent / SIDE, _rough_disparity(left, right)
    patch, valid = rig.left.patch(pictures[0], left.focus, step, (SIDE, SIDE))
    wide, valid_too = rig.right.patch(
        pictures[1], (left.focus[0] - guess, left.focus[1]), step, WIDE
    )
    valid *= valid_too[REACH[1] : -REACH[1], REACH[0] : -REACH[0]]
    if not (fit := align(patch, wide, valid, left.heading)):
        return None
    scale = np.diag([step, 1, 1])
    plane, covariance = (guess, 0, 0) - scale @ fit.plane, scale @ fit.covariance @ scale
    return Match(left, right, plane, covariance, fit.rise * step, fit.correlation)


def _rough_disparity(left: DetectionRays, right: DetectionRays) -> float:
    """From the boxes, unless an eye misses the tip: its box may then end short of the jaws."""
    shared = left.points.keys() & right.points.keys()
    for name in () if 'tip' in shared else ('hinge', 'wrist'):
        if name in shared:
            return left.points[name][0] - right.points[name][0]
    return left.focus[0] - right.focus[0]


def _contested(one: Match, matches: list[Match]) -> bool:
    """Whether another instrument has about as good a claim to the same one in the right eye."""
    return any(
        other is not one
        and other.right is one.right
        and other.correlation > one.correlation - _MARGIN
        for other in matches
    )
