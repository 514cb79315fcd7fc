"""From a match to a position in metres, with its covariance."""

import numpy as np

from surgtool_detector.core.records import Position
from surgtool_detector.inference.stereo.matching import Match
from surgtool_detector.inference.stereo.rig import Rig

NO_DEPTH = (
    'the disparity is too small or too unsure to give a depth: '
    'check that the eyes are in step, and not swapped'
)

TIP_ERROR = 0.053
"""The standard deviation of the model's tip along each axis, in box diagonals."""
SHAPE_ERROR = 0.002
"""That of the disparity, in box diagonals, for taking the jaws as flat."""
_LEAST_DISPARITY = 4.0
"""In standard deviations. With less, depth is too far from Gaussian for a covariance."""


def triangulate(rig: Rig, match: Match, drift: float = 0.0) -> Position | str:
    """The tip's position, or the reason why it has none.

    `drift` is how far, in rays, the tip may have moved between the two eyes' exposures.
    """
    (x, y), extent, disparity = match.left.tip, match.left.extent, match.disparity
    # A calibration that is off across the epipolar line is likely off along it by as much.
    variance = match.variance + (SHAPE_ERROR * extent) ** 2 + match.rise**2 + drift**2
    if not disparity > _LEAST_DISPARITY * variance**0.5:
        return NO_DEPTH
    depth = rig.baseline / disparity
    point = rig.to_camera @ (x * depth, y * depth, depth)
    # Three independent errors: the tip's two, which slide it along the slanted jaws, and the match.
    jacobian = np.outer(point / -disparity, (*match.slope, 1))
    jacobian[:, :2] += depth * rig.to_camera[:, :2]
    errors = jacobian * (TIP_ERROR * extent, TIP_ERROR * extent, variance**0.5)
    return Position(tuple(point.tolist()), tuple(map(tuple, (errors @ errors.T).tolist())))
