"""From a match to positions in metres, with their covariances."""

import math

import numpy as np

from surgtool_detector.core.records import Position
from surgtool_detector.inference.stereo.matching import Match
from surgtool_detector.inference.stereo.rig import Rig

NO_DEPTH = (
    'the disparity is too small or too unsure to give a depth: '
    'check that the eyes are in step, and not swapped'
)

FIT_SHARE = 0.25
"""The share of the alignment's own variance that its errors have, on generated scenes."""
SHAPE_ERROR = 0.002
"""The standard deviation of the disparity, in box diagonals, for taking the jaws as flat."""
BEND_ERROR = 0.5
"""That of the depth behind the hinge, per unit of length, since the wrist bends."""
_BEHIND_HINGE = ('wrist', 'shaft')
_LEAST_DISPARITY = 4.0
"""In standard deviations. With less, depth is too far from Gaussian for a covariance."""


def triangulate(rig: Rig, match: Match, name: str, drift: float = 0.0) -> Position | None:
    """The position of one of the left eye's points, or None if its depth is too unsure.

    `drift` is how far, in rays, the point may have moved between the two eyes' exposures.
    """
    left = match.left
    (x, y), box = left.points[name], left.detection.box
    disparity, variance = match.disparity((x, y))
    variance *= FIT_SHARE
    # A calibration that is off across the epipolar line is likely off along it by as much.
    variance += (SHAPE_ERROR * left.extent) ** 2 + match.rise**2 + drift**2
    if name in _BEHIND_HINGE:
        variance += (BEND_ERROR * math.dist((x, y), left.focus) * match.plane[0]) ** 2
    if not disparity > _LEAST_DISPARITY * variance**0.5:
        return None
    depth = rig.baseline / disparity
    point = rig.to_camera @ (x * depth, y * depth, depth)
    # Three independent errors: the point's two, which slide it along the slant, and the match.
    jacobian = np.outer(point / -disparity, (*match.plane[1:], 1))
    jacobian[:, :2] += depth * rig.to_camera[:, :2]
    sigma = left.detection.keypoints[name].sigma * left.extent / math.dist(box[:2], box[2:])
    errors = jacobian * (sigma, sigma, variance**0.5)
    return Position(tuple(point.tolist()), tuple(map(tuple, (errors @ errors.T).tolist())))
