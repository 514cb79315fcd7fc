"""Finding a patch of the left eye in the right one, to a fraction of a sample.

The search looks at the wrist, which fills its window and so hides the tissue behind. The fine fit
then looks nearer the jaws. An instrument slants away from the lens, so its disparity is fitted as a
plane, and tissue is weighted down wherever it disagrees with that.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from surgtool_detector.core.records import Floats

SIDE = 40
"""Of the left patch, in samples."""
REACH = (8, 3)
"""How much further the right patch reaches to each side, across and down."""
WIDE = (SIDE + 2 * REACH[0], SIDE + 2 * REACH[1])

_LENGTH, _WIDTH = SIDE / 4, SIDE / 8
"""The standard deviations of a window that lies along the instrument."""
_AHEAD = SIDE / 8
"""From the patch's centre, forward to the jaws' window and back to the wrist's."""
_FAINT = 3.0
"""Detail above this many grey levels is evened out, so that glare can't outvote the rest."""
_FLAT = 0.1
"""A patch with less detail, once evened out, shows nothing."""
_RIVAL = 0.8
"""A second peak with this share of the first one's height leaves the search undecided."""
_STEPS = 3
_MISFIT = 0.15
"""A neighbourhood whose residual has this share of the patch's energy keeps a quarter's weight."""
_ALIKE = 8.0
"""How many neighbouring residuals tell no more than one."""
_PRIOR = np.diag([1e-3, 1 / 0.03**2, 1 / 0.03**2, 1.0])
"""The precision of the shift, the two slopes and the rise, before looking."""
_V, _U = np.mgrid[:SIDE, :SIDE].astype(np.float32) - (SIDE - 1) / 2


class Alignment(NamedTuple):
    """At (u, v) from the left patch's centre, the right is shifted by `plane` @ (1, u, v)."""

    plane: Floats
    covariance: Floats
    """Of `plane`."""
    rise: float
    """The shift down, which a true calibration leaves at 0."""
    correlation: float


def align(left: Floats, right: Floats, valid: Floats, heading: float) -> Alignment | None:
    """Fit a SIDE x SIDE patch into a WIDE one, using the samples where `valid` is 1.

    The instrument points along `heading`, in radians. Return None if no one place fits.
    """
    left, right = _detail(left), _detail(right)
    wrist, jaws = _windows(valid, heading)
    weighted = wrist * left
    energy, area = float(np.vdot(weighted, left)), float(wrist.sum())
    if energy <= _FLAT**2 * area or not (peak := _search(weighted, right)):
        return None
    fit = np.array([peak[0] - REACH[0], 0, 0, peak[1] - REACH[1]], float)

    # Gauss-Newton steps, each with new weights.
    across, down = (cv2.Sobel(left, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
    jacobian = np.array([across, across * _U, across * _V, down]).reshape(4, -1)
    tolerance = _MISFIT * energy / area
    for _ in range(_STEPS):
        seen = _warped(right, fit)
        residual = seen - left
        squares = residual * residual
        weights = jaws / np.square(cv2.blur(squares, (5, 5)) + tolerance)
        noise = _ALIKE * (float(np.vdot(weights, squares)) / float(weights.sum()) + 1e-3)
        pull = jacobian * (weights.ravel() * (tolerance**2 / noise))
        covariance = cv2.invert(pull @ jacobian.T + _PRIOR)[1]
        fit -= covariance @ (pull @ residual.ravel() + _PRIOR @ fit)
    seen_energy = max(float(np.vdot(wrist * seen, seen)), _FLAT**2 * area)
    correlation = float(np.vdot(weighted, seen)) / math.sqrt(energy * seen_energy)
    return Alignment(fit[:3], covariance[:3, :3], float(fit[3]), correlation)


def _detail(patch: Floats) -> Floats:
    """Remove shading and contrast, which differ between the eyes, and the finest noise."""
    detail = cv2.subtract(cv2.GaussianBlur(patch, (3, 3), 0.6), cv2.blur(patch, (5, 5)))
    return np.asarray(detail / np.sqrt(cv2.sqrBoxFilter(detail, cv2.CV_32F, (5, 5)) + _FAINT**2))


def _windows(valid: Floats, heading: float) -> tuple[Floats, Floats]:
    """The weights of the wrist and of the jaws."""
    cos, sin = math.cos(heading), math.sin(heading)
    along, aside = _U * cos + _V * sin, _V * cos - _U * sin
    middle = valid * np.exp(along**2 * (-0.5 / _LENGTH**2) - aside**2 * (0.5 / _WIDTH**2))
    lean = np.exp(along * (_AHEAD / _LENGTH**2))
    return middle / lean, middle * lean


def _search(template: Floats, right: Floats) -> tuple[int, int] | None:
    """Where the template's corner goes, if one place stands out, short of the search's ends."""
    scores = cv2.matchTemplate(right, template, cv2.TM_CCORR)
    _, height, _, (x, y) = cv2.minMaxLoc(scores)
    scores[:, max(x - 2, 0) : x + 3] = 0
    return (x, y) if 0 < x < 2 * REACH[0] and scores.max() < _RIVAL * height else None


def _warped(right: Floats, fit: Floats) -> Floats:
    shift, by_u, by_v, rise = fit.tolist()
    x = REACH[0] + shift - (by_u + by_v) * (SIDE - 1) / 2
    matrix = np.array([[1 + by_u, by_v, x], [0, 1, REACH[1] + rise]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(right, matrix, (SIDE, SIDE), flags=flags))
