"""The sightings that a fit uses, each with its arm's pose. Their number is bounded."""

import math

import numpy as np

from surgtool_detector.core.poses import Trajectory
from surgtool_detector.core.records import Floats
from surgtool_detector.inference.robot.camera import SIGHTING
from surgtool_detector.inference.robot.naming import TYPICAL_JAWS

KEYFRAME = np.dtype(
    [('seen', SIGHTING), ('pose', float, Trajectory.WIDTH), ('rate', float, Trajectory.WIDTH)]
)
"""`rate` is the change of `pose` in a second."""
NO_KEYFRAMES = np.empty(0, KEYFRAME)
MIN_KEYFRAMES, MAX_KEYFRAMES = 12, 400
_SPACING = 0.001
"""Metres that the instrument moves between two keyframes."""
_RATE_OVER = 0.04


def extended(
    keyframes: np.ndarray, sightings: np.ndarray, arm: Trajectory, lag: float
) -> np.ndarray:
    """Return `keyframes` with the sightings in which the arm has moved on."""
    sightings = sightings[np.isfinite(sightings['sigmas']).any(1)]
    times = sightings['time'] - lag + np.array([[-_RATE_OVER], [0], [_RATE_OVER]])
    before, now, after = arm.sample(times).rows
    fresh = np.empty(len(sightings), KEYFRAME)
    fresh['seen'], fresh['pose'], fresh['rate'] = sightings, now, (after - before) / 2 / _RATE_OVER
    fresh = np.concatenate([keyframes[-1:], fresh[np.isfinite(fresh['rate'] + now).all(1)]])
    chosen, last = [], [math.inf] * 6
    for index, place in enumerate(places(fresh).tolist()):
        if math.dist(place, last) >= _SPACING:
            chosen.append(index)
            last = place
    keyframes = np.concatenate([keyframes[:-1], fresh[chosen]])
    while len(keyframes) > MAX_KEYFRAMES:  # The older the motion, the more sparsely it is kept.
        half = len(keyframes) // 2
        keyframes = np.concatenate([keyframes[:half:2], keyframes[half:]])
    return keyframes


def places(keyframes: np.ndarray) -> Floats:
    """Return (n, 6) coordinates in metres, which are close where the arm's poses are."""
    poses = Trajectory(keyframes['pose'])
    return np.c_[poses.position, TYPICAL_JAWS * poses.jaw_vector]


def poses_at(keyframes: np.ndarray, lag: Floats) -> Trajectory:
    """Return the (k, n) poses that the keyframes show, for each of k lags."""
    shift = keyframes['seen']['time'] - keyframes['pose'][:, 0] - lag[:, None]
    return Trajectory(keyframes['pose'] + keyframes['rate'] * shift[..., None])
