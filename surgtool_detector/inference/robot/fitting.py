"""Hand-eye registration without a marker: robust least squares from a PnP start.

All arms are fitted together, since they share the focal length and the lag.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from surgtool_detector.core.poses import Trajectory
from surgtool_detector.core.records import Floats
from surgtool_detector.inference.robot.keyframes import MIN_KEYFRAMES
from surgtool_detector.inference.robot.naming import TYPICAL_JAWS
from surgtool_detector.inference.robot.registration import Registration
from surgtool_detector.inference.robot.residuals import (
    GAIN,
    JAWS,
    LENGTH,
    MIDDLE,
    PRIOR,
    SHARED,
    SLIP,
    TURN,
    ArmProblem,
)
from surgtool_detector.inference.robot.soundness import shortcoming

_ZOOM_SIGMA, _LAG_SIGMA = 0.3, 0.03


class Evidence(NamedTuple):
    keyframes: np.ndarray
    lag: float
    """A first estimate."""
    start: Registration | None = None


def fit(arms: Mapping[str, Evidence], calibrated: bool) -> dict[str, Registration]:
    """Return a registration for each arm that has enough keyframes."""
    zoom = next((each.start.zoom for each in arms.values() if each.start), 1.0)
    started = {name: _start(each, zoom) for name, each in arms.items()}
    problems = {name: problem for name, problem in started.items() if problem}
    if not problems:
        return {}
    lag = np.mean([arms[name].lag for name in problems])
    prior = np.array([0.0, lag]), np.array([1e-6 if calibrated else _ZOOM_SIGMA, _LAG_SIGMA])
    shared = np.array([np.log(zoom), lag])
    for _ in range(3):
        shared, matrix = _solve(list(problems.values()), shared, *prior)
        used = [each.with_shaft for each in problems.values()]
        for each in problems.values():
            each.with_shaft = each.pivots_at_origin(shared)
        if used == [each.with_shaft for each in problems.values()]:
            break
    zoom_sigma = 0.0 if calibrated else float(np.linalg.inv(matrix)[0, 0]) ** 0.5
    covariance = np.linalg.inv(matrix[1:, 1:])  # For a given zoom.
    found = {}
    for place, (name, problem) in enumerate(problems.items()):
        own = _indices(place)[[*range(MIDDLE.start, TURN.stop), LENGTH]] - 1
        problem.with_shaft = used[place]
        found[name] = _registration(problem, shared, covariance[np.ix_(own, own)], zoom_sigma)
    return found


def _start(evidence: Evidence, zoom: float) -> ArmProblem | None:
    keyframes, _, start = evidence
    if len(keyframes) < MIN_KEYFRAMES:
        return None
    problem = ArmProblem(keyframes, np.eye(3), PRIOR[SHARED:].copy())
    x = PRIOR.copy()
    if start and not start.problem:
        transform, problem.with_shaft = start.camera_from_base, start.pivots_at_origin
        x[JAWS], x[SLIP], x[GAIN] = start.jaws, start.slip, start.gain.T.ravel()
    elif (solved := _perspective_n_point(keyframes, zoom)) is None:
        return None
    else:
        transform = solved
    problem.rotation = transform[:3, :3]
    middle = problem.rotation @ problem.centre + transform[:3, 3]
    if middle[2] <= 0:
        return None
    x[MIDDLE] = *middle[:2], np.log(middle[2] / zoom)
    problem.own = x[SHARED:]
    return problem


def _perspective_n_point(keyframes: np.ndarray, zoom: float) -> Floats | None:
    """Return the 3 x 4 transform that best fits the nearest four fifths of hinges and tips."""
    poses, rays = Trajectory(keyframes['pose']), keyframes['seen']['rays'] / zoom
    seen = np.isfinite(rays).all(2)
    points = np.stack([poses.position, poses.position + TYPICAL_JAWS * poses.jaw_vector], 1)[seen]
    rays, kept = rays[seen], np.ones(seen.sum(), bool)
    for _ in range(3):
        try:  # In millimetres, since the solver refuses a cloud of a small variance.
            solved, turn, shift = cv2.solvePnP(
                1e3 * points[kept], rays[kept], np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP
            )
        except cv2.error:  # The points are all alike.
            return None
        if not solved:
            return None
        landed = cv2.projectPoints(1e3 * points, turn, shift, np.eye(3), None)[0][:, 0]
        errors = np.linalg.norm(landed - rays, axis=1)
        kept = errors <= np.quantile(errors, 0.8)
    return np.c_[cv2.Rodrigues(turn)[0], shift / 1e3]


def _solve(
    problems: Sequence[ArmProblem], shared: Floats, mean: Floats, sigma: Floats
) -> tuple[Floats, Floats]:
    """Refine the problems in place. Return the shared parameters and the information matrix."""
    size = _indices(len(problems) - 1)[-1] + 1
    for _ in range(25):
        matrix, gradient = np.zeros((size, size)), np.zeros(size)
        matrix[:SHARED, :SHARED] = np.diag(sigma**-2)
        gradient[:SHARED] = (shared - mean) / sigma**2
        for place, problem in enumerate(problems):
            own_matrix, own_gradient = problem.linearised(shared)
            matrix[np.ix_(_indices(place), _indices(place))] += own_matrix
            gradient[_indices(place)] += own_gradient
        step = -np.linalg.solve(matrix, gradient)
        step /= max(1.0, np.abs(step).max() / 0.3)
        shared = shared + step[:SHARED]
        for place, problem in enumerate(problems):
            problem.own = problem.own + step[_indices(place)[SHARED:]]
        if -step @ gradient < 0.02:
            break
    return shared, matrix


def _indices(place: int) -> np.ndarray:
    """Return where an arm's parameters are among all."""
    own = len(PRIOR) - SHARED
    return np.r_[:SHARED, SHARED + place * own : SHARED + (place + 1) * own]


def _registration(
    problem: ArmProblem, shared: Floats, covariance: Floats, zoom_sigma: float
) -> Registration:
    x = np.r_[shared, problem.own]
    (turn,), (middle,) = problem.placement(x[None])
    to_metres = np.array([1, 1, middle[2], 1, 1, 1, 1])
    covariance = covariance * np.outer(to_metres, to_metres)
    with_length, variance = covariance[:6, 6], covariance[6, 6]
    covariance = covariance[:6, :6] - np.outer(with_length, with_length) / variance
    return Registration(
        camera_from_base=np.r_[np.c_[turn, middle - turn @ problem.centre], [(0, 0, 0, 1)]],
        centre=problem.centre,
        covariance=covariance,
        gain=x[GAIN].reshape(3, 3).T,
        jaws=x[JAWS],
        length_sigma=float(variance**0.5),
        slip=float(x[SLIP]),
        lag=float(x[1]),
        zoom=float(np.exp(x[0])) if zoom_sigma else 1.0,
        zoom_sigma=zoom_sigma,
        position_sigma=problem.position_sigma,
        angle_sigma=problem.angle_sigma,
        pivots_at_origin=problem.with_shaft,
        problem=shortcoming(problem, covariance),
    )
