"""Which arm's motion explains which instrument's, with no calibration and from any side.

Over a fifth of a second, a point's step in the picture is nearly a linear function of its step in
the arm's frame. That function is fitted for each instrument, arm and lag. Steps are compared, and
not places, because a cable-driven arm's error changes slowly and so cancels in a step.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from surgtool_detector.core.poses import Trajectory
from surgtool_detector.core.records import Floats

LAGS = np.arange(-0.08, 0.41, 0.04)
"""The seconds by which a frame's stamp may follow that of the pose that it shows."""
TYPICAL_JAWS = 0.0102
WINDOW = 12.0
"""Seconds of motion that are compared."""
STEP = 0.2
MIN_EVIDENCE = 15.0
MIN_EXPLAINED = 2 / 3
MIN_MARGIN = 8.0
"""By how much evidence a pairing must lead any other of the same instrument or the same arm."""
_LEAST_SPEED = 0.002
"""Metres a second. Anything slower counts as still."""
_MIN_SIGHTINGS = 20
_LENGTHS = np.array([TYPICAL_JAWS, 0.017, 0.026])
"""Of the jaws, in metres."""
_FITTED = 3
"""The steps that a linear function of three coordinates explains whatever they are."""


class Agreement(NamedTuple):
    evidence: float = 0.0
    """A log-likelihood ratio against motions that are unrelated."""
    explained: float = 0.0
    """The share of the variance of the instrument's steps."""
    lag: float = 0.0


def name_instruments(
    sightings: Mapping[str, np.ndarray], arms: Mapping[str, Trajectory]
) -> dict[str, tuple[str, Agreement]]:
    """Return the id for each arm whose motion clearly is that instrument's alone."""
    table = {(a, i): agreement(own, arms[a]) for a in arms for i, own in sightings.items()}
    named = {}
    for (arm, id), own in table.items():
        rivals = [other.evidence for (a, i), other in table.items() if (a == arm) != (i == id)]
        needed = max(MIN_EVIDENCE, MIN_MARGIN + 1.5 * max(rivals, default=0.0))
        if own.evidence >= needed and own.explained >= MIN_EXPLAINED:
            named[arm] = id, own
    return named


def agreement(sightings: np.ndarray, arm: Trajectory) -> Agreement:
    """Return how well `arm` explains the `SIGHTING` rows, at the lag and length that suit best."""
    if len(sightings) < _MIN_SIGHTINGS:
        return Agreement()
    times = sightings['time']
    later = times.searchsorted(times + 0.99 * STEP).clip(max=len(times) - 1)
    poses, seen = arm.sample(times - LAGS[:, None]), sightings['rays'][later] - sightings['rays']
    hinge, jaws = (each[:, later] - each for each in (poses.position, poses.jaw_vector))
    usable = np.isfinite(seen).all(2)
    usable &= (np.isfinite(hinge).all((0, 2)) & (abs(times[later] - times - STEP) < STEP))[:, None]
    frame, is_tip = usable.nonzero()
    seen, hinge, jaws = seen[usable], hinge[:, frame], jaws[:, frame] * is_tip[:, None]
    if len(seen) < _MIN_SIGHTINGS or np.abs(hinge).max() < _LEAST_SPEED * STEP:
        return Agreement()

    lag = _regress(hinge + TYPICAL_JAWS * jaws, seen)[0]
    _, fitted, weights = _regress(hinge[lag] + _LENGTHS[:, None, None] * jaws[lag], seen)
    left, whole = (weights @ np.square(each).sum(1) for each in (seen - fitted, seen))
    explained = 1 - left / whole if whole else 0.0
    # Only time in motion is evidence, and the steps within one STEP are the same evidence.
    motion = np.zeros(usable.shape)
    motion[usable] = np.linalg.norm(fitted, axis=1) * weights
    motion = motion.max(1)
    steps = motion.sum() ** 2 / (motion @ motion + 1e-18) * min(np.median(np.diff(times)) / STEP, 1)
    evidence = max(steps - _FITTED, 0.0) * -np.log(max(1 - explained, 0.03))
    return Agreement(float(evidence), float(explained), float(LAGS[lag]))


def _regress(moved: Floats, seen: Floats) -> tuple[int, Floats, Floats]:
    """Fit (n, 2) steps to each of k sets of (n, 3) steps, robustly.

    Return the index of the best set, with its fitted steps and their weights.
    """
    weights, ridge = np.ones(moved.shape[:2]), np.eye(3) * moved.shape[1] * 1e-4**2
    for _ in range(3):
        weighted = (moved * weights[..., None]).swapaxes(1, 2)
        fitted = moved @ np.linalg.solve(weighted @ moved + ridge, weighted @ seen)
        errors = np.square(seen - fitted).sum(2) + 1e-12
        weights = 1 / (1 + errors / (4 * errors.mean(1, keepdims=True)))
    best = int(np.log(errors + errors.mean() / 4).mean(1).argmin())
    return best, fitted[best], weights[best]
