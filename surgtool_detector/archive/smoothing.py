"""Taking the noise out of a series that is known to its end.

`times` is (n,), in rising seconds. `values` and `sigmas` are (n, d).
"""

import math

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import median_filter

from surgtool_detector.core.records import Floats

_CUTOFF = 3.0
"""In hertz, where a point has its series' usual sigma. Hands move below it."""
_OUTLIER = 2.0
"""The residual, in sigmas, at which a point's weight falls to a quarter."""
_WINDOW = 7
_MEDIAN_BEND = 0.6745 * math.sqrt(6)
"""The median size of the second differences of white noise, in sigmas."""
_MIN_RESOLUTION = 0.4
"""In sigmas."""
_MIN_WEIGHT = 1e-4


def smooth(times: Floats, values: Floats, sigmas: Floats) -> Floats:
    """Return the smoothing spline through `values`, weighted by sigma and robust to outliers."""
    if len(times) < 3:
        return values
    steps = np.diff(times)
    spans = (steps[:-1] + steps[1:]) / 2
    # Each row of three gives a second derivative. The penalty is their squares' integral.
    a, c = 1 / steps[:-1] / np.sqrt(spans), 1 / steps[1:] / np.sqrt(spans)
    b = -a - c
    penalty = np.zeros((3, len(times)))
    for row, start, product in (
        *((2, 0, a * a), (2, 1, b * b), (2, 2, c * c)),
        *((1, 1, a * b), (1, 2, b * c), (0, 2, a * c)),
    ):
        penalty[row, start : start + len(product)] += product
    penalty /= (math.tau * _CUTOFF) ** 4 * np.median(steps)
    trust = (np.median(sigmas, axis=0) / sigmas) ** 2 * _inlier_weights(values, sigmas)
    columns = [
        solveh_banded(penalty + np.outer([0, 0, 1], weights), weights * column)
        for weights, column in zip(np.maximum(trust, _MIN_WEIGHT).T, values.T, strict=True)
    ]
    return np.column_stack(columns)


def _inlier_weights(values: Floats, sigmas: Floats) -> Floats:
    """Return (n, 1) weights: near 0 where neither noise nor speed explains a point's place."""
    window = (_WINDOW, 1)
    padded = np.pad(values, ((_WINDOW, _WINDOW), (0, 0)), 'reflect')
    usual = median_filter(padded, window)[_WINDOW:-_WINDOW]
    pace = median_filter(np.abs(np.diff(padded, axis=0)), window)[_WINDOW : 1 - _WINDOW]
    squares = ((values - usual) ** 2 / (sigmas**2 + pace**2)).mean(1, keepdims=True)
    return 1 / (1 + (squares / _OUTLIER**2) ** 3)


def resolution(values: Floats, sigmas: Floats) -> Floats:
    """Return the scale below which a change of each value is taken for noise, as (n, d).

    Sigma includes an error that is steady from frame to frame, and so is no motion. The scale lies
    between sigma and the jitter that the series shows.
    """
    if len(values) < 2 * _WINDOW:
        return sigmas
    bends = np.abs(np.diff(values, 2, axis=0)) / sigmas[1:-1]
    jitter = np.median(bends, axis=0) / _MEDIAN_BEND
    return sigmas * np.clip(np.sqrt(jitter), _MIN_RESOLUTION, 1)


def simplify(times: Floats, values: Floats, tolerances: Floats) -> list[int]:
    """Return the places of the few points between which even motion stays within `tolerances`.

    This is Douglas and Peucker's method, with each distance taken at equal times.
    """
    kept, pending = {0, len(times) - 1}, [(0, len(times) - 1)]
    while pending:
        start, end = pending.pop()
        if end - start < 2:
            continue
        inside = slice(start + 1, end)
        shares = (times[inside, None] - times[start]) / (times[end] - times[start])
        line = values[start] + shares * (values[end] - values[start])
        errors = (((values[inside] - line) / tolerances[inside]) ** 2).sum(1)
        if errors.max() > 1:
            kept.add(worst := start + 1 + int(errors.argmax()))
            pending += (start, worst), (worst, end)
    return sorted(kept)
