"""Hand-eye registration without a marker: robust least squares from a PnP start.

All arms are fitted together, since they share the focal length and the lag. A cable-driven arm errs
alike wherever its pose is alike, so keyframes that are close to each other count as one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from surgtool_detector.core.poses import Trajectory
from surgtool_detector.core.records import Floats
from surgtool_detector.inference.robot.camera import ALONG
from surgtool_detector.inference.robot.keyframes import places, poses_at
from surgtool_detector.inference.robot.naming import TYPICAL_JAWS
from surgtool_detector.inference.robot.registration import Registration

MIN_KEYFRAMES = 12
MIN_SPREAD = (0.006, 0.004, 0.002)
"""The standard deviations of the hinge's position along its main axes, in metres."""
MAX_TURN_SIGMA = np.radians(3.0)
MAX_SHIFT_SIGMA = 0.004
MAX_POSITION_SIGMA = 0.004
MAX_ANGLE_SIGMA = np.radians(25.0)

# The parameters of one arm, after the two that all share: log zoom, and lag.
_SHARED = 2
_MIDDLE, _TURN, _JAWS, _GAIN = slice(2, 5), slice(5, 8), slice(8, 11), slice(12, 21)
_LENGTH, _SLIP = 10, 11
_PRIOR = np.array([0, 0, 0, 0, np.log(0.1), 0, 0, 0, 0, 0, TYPICAL_JAWS, 0, *[0] * 9])
_PRIOR_SIGMA = np.array(
    [np.inf, np.inf, 1, 1, 1, 3, 3, 3, 0.0007, 0.0007, 0.005, 0.2, *[0.012] * 9]
)
_ZOOM_SIGMA, _LAG_SIGMA = 0.3, 0.03
_ALIKE = 0.005
"""Metres between two poses within which the arm's error is much the same."""
_SHAFT_SIGMA = np.radians(2.5)
_LEAST_SIGMAS = 0.0004, 0.04
"""For the position and the angle: an arm errs by more than a short motion shows."""
_TAIL = 4.0
"""The degrees of freedom of the Student's t that the errors are taken to follow."""
_MEDIAN_RADIUS = {1: 0.674, 2: 1.177}
"""Of a round Gaussian, in sigmas, by its dimensions."""


class Evidence(NamedTuple):
    keyframes: np.ndarray
    lag: float
    """A first estimate."""
    start: Registration | None = None


class _Errors(NamedTuple):
    """What was seen less what is predicted, as (k, n, ...) for k sets of parameters."""

    place: Floats
    """Of the tip, or of the hinge where only that is seen, in rays."""
    jaws: Floats
    """Of the step from hinge to tip: along it, and across it."""
    depths: Floats
    shaft: Floats
    scale: Floats
    """Rays for each metre across the view."""


@dataclass
class _Problem:
    """One arm's part of the fit."""

    keyframes: np.ndarray
    rotation: Floats
    """The start, which the parameters turn further."""
    own: Floats
    position_sigma: float = 0.001
    angle_sigma: float = 0.1
    with_shaft: bool = False

    def __post_init__(self) -> None:
        self.centre = Trajectory(self.keyframes['pose']).position.mean(0)
        distances = cdist(*[places(self.keyframes)] * 2, 'sqeuclidean')
        self.shares = 1 / np.exp(-distances / (2 * _ALIKE**2)).sum(1)

    def errors(self, x: Floats) -> _Errors:
        seen, poses = self.keyframes['seen'], poses_at(self.keyframes, x[:, 1])
        zoom, (turn, middle) = np.exp(x[:, :1, None]), self.placement(x)
        offsets = (poses.position - self.centre) @ (np.eye(3) + x[:, _GAIN].reshape(-1, 3, 3))
        jaws = np.einsum('knij,kj->kni', poses.rotation, x[:, _JAWS]) * poses.jaw_reach
        ends = offsets + jaws * x[:, _SLIP, None, None], offsets + jaws
        points = [each @ turn.swapaxes(1, 2) + middle[:, None] for each in ends]
        depths = np.stack([each[..., 2] for each in points], 2).clip(0.005)
        hinge, tip = (
            seen['rays'][:, i] - zoom * points[i][..., :2] / depths[..., i, None] for i in (0, 1)
        )
        origin = (middle - turn @ self.centre)[:, None]
        along = zoom * origin[..., :2] - seen['wrist'] * origin[..., 2:]
        shaft = seen['shaft'] - np.arctan2(along[..., 1], along[..., 0])
        axis = seen['rays'][:, 1] - seen['rays'][:, 0]
        axis = np.exp(1j * np.arctan2(axis[:, 1:], axis[:, :1]))
        return _Errors(
            np.where(np.isnan(tip), hinge, tip),
            ((tip - hinge).view(complex) * axis.conj()).view(float),
            seen['depths'] - depths,
            ((shaft + np.pi) % (2 * np.pi) - np.pi)[..., None],
            zoom / depths[..., :1],
        )

    def placement(self, x: Floats) -> tuple[Floats, Floats]:
        """Return the rotations, and where `centre` lies. Its depth goes with the zoom."""
        middle = np.c_[x[:, _MIDDLE][:, :2], np.exp(x[:, _MIDDLE][:, 2] + x[:, 0])]
        return Rotation.from_rotvec(x[:, _TURN]).as_matrix() @ self.rotation, middle

    def linearised(self, shared: Floats) -> tuple[Floats, Floats]:
        """Return the Gauss-Newton matrix and gradient, and set the sigmas to what is left."""
        x, step = np.r_[shared, self.own], 1e-6
        errors = self.errors(x + step * np.eye(len(x) + 1, len(x), -1))
        seen, scale, length = self.keyframes['seen'], errors.scale[0], np.linalg.norm(x[_JAWS])
        self.position_sigma = _sigma(errors.place[0] / scale, _LEAST_SIGMAS[0])
        self.angle_sigma = _sigma(errors.jaws[0, :, 1:] / scale / length, _LEAST_SIGMAS[1])
        hinge, tip = np.hsplit(seen['sigmas'] / 2, 2)
        terms = [
            errors.place
            / np.hypot(self.position_sigma * scale, np.where(tip > 0, tip, ALONG * hinge)),
            errors.jaws / np.hypot(self.angle_sigma * length * scale, hinge * (ALONG, 1)),
            errors.depths / np.hypot(self.position_sigma, seen['depth_sigmas']) / 2**0.5,
            *([errors.shaft / _SHAFT_SIGMA] if self.with_shaft else []),
        ]
        rows = []
        for term in map(np.nan_to_num, terms):
            weights = (_TAIL + term.shape[2]) / (_TAIL + np.square(term[0]).sum(1))
            rows.append((term * np.sqrt(weights * self.shares)[:, None]).reshape(len(term), -1))
        residuals = np.concatenate(rows, 1)
        jacobian, precision = (residuals[1:] - residuals[0]) / step, _PRIOR_SIGMA**-2.0
        return (
            jacobian @ jacobian.T + np.diag(precision),
            jacobian @ residuals[0] + precision * (x - _PRIOR),
        )

    def pivots_at_origin(self, shared: Floats) -> bool:
        """Whether the shaft, as seen, points at the origin of the poses' frame."""
        x, poses = np.r_[shared, self.own][None], Trajectory(self.keyframes['pose'])
        turn, middle = self.placement(x)
        errors = np.abs(self.errors(x).shaft.ravel())
        errors = errors[np.isfinite(errors)]
        outwards = poses.position / np.linalg.norm(poses.position, axis=1, keepdims=True).clip(0.05)
        return bool(
            len(errors) >= MIN_KEYFRAMES
            and np.median(errors) < (1 if self.with_shaft else 2) * _SHAFT_SIGMA
            and np.linalg.norm(middle - turn @ self.centre) > 0.03  # Not the camera's own frame.
            and np.median((outwards * poses.jaw_vector).sum(1)) > 0.5
        )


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
        before = [each.with_shaft for each in problems.values()]
        used = before
        for each in problems.values():
            each.with_shaft = each.pivots_at_origin(shared)
        if before == [each.with_shaft for each in problems.values()]:
            break
    zoom_sigma = 0.0 if calibrated else float(np.linalg.inv(matrix)[0, 0]) ** 0.5
    covariance = np.linalg.inv(matrix[1:, 1:])  # For a given zoom.
    found = {}
    for place, (name, problem) in enumerate(problems.items()):
        own = _indices(place)[[*range(_MIDDLE.start, _TURN.stop), _LENGTH]] - 1
        problem.with_shaft = used[place]
        found[name] = _registration(problem, shared, covariance[np.ix_(own, own)], zoom_sigma)
    return found


def _start(evidence: Evidence, zoom: float) -> _Problem | None:
    keyframes, _, start = evidence
    if len(keyframes) < MIN_KEYFRAMES:
        return None
    problem = _Problem(keyframes, np.eye(3), _PRIOR[_SHARED:].copy())
    x = _PRIOR.copy()
    if start and not start.problem:
        transform, problem.with_shaft = start.camera_from_base, start.pivots_at_origin
        x[_JAWS], x[_SLIP], x[_GAIN] = start.jaws, start.slip, start.gain.T.ravel()
    elif (solved := _perspective_n_point(keyframes, zoom)) is None:
        return None
    else:
        transform = solved
    problem.rotation = transform[:3, :3]
    middle = problem.rotation @ problem.centre + transform[:3, 3]
    if middle[2] <= 0:
        return None
    x[_MIDDLE] = *middle[:2], np.log(middle[2] / zoom)
    problem.own = x[_SHARED:]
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
    problems: Sequence[_Problem], shared: Floats, mean: Floats, sigma: Floats
) -> tuple[Floats, Floats]:
    """Refine the problems in place. Return the shared parameters and the information matrix."""
    size = _indices(len(problems) - 1)[-1] + 1
    for _ in range(25):
        matrix, gradient = np.zeros((size, size)), np.zeros(size)
        matrix[:_SHARED, :_SHARED] = np.diag(sigma**-2)
        gradient[:_SHARED] = (shared - mean) / sigma**2
        for place, problem in enumerate(problems):
            own_matrix, own_gradient = problem.linearised(shared)
            matrix[np.ix_(_indices(place), _indices(place))] += own_matrix
            gradient[_indices(place)] += own_gradient
        step = -np.linalg.solve(matrix, gradient)
        step /= max(1.0, np.abs(step).max() / 0.3)
        shared = shared + step[:_SHARED]
        for place, problem in enumerate(problems):
            problem.own = problem.own + step[_indices(place)[_SHARED:]]
        if -step @ gradient < 0.02:
            break
    return shared, matrix


def _indices(place: int) -> np.ndarray:
    """Return where an arm's parameters are among all."""
    own = len(_PRIOR) - _SHARED
    return np.r_[:_SHARED, _SHARED + place * own : _SHARED + (place + 1) * own]


def _sigma(errors: Floats, least: float) -> float:
    radii = np.linalg.norm(errors, axis=1)
    radii = radii[np.isfinite(radii)]
    sigma = np.median(radii) / _MEDIAN_RADIUS[errors.shape[1]] if len(radii) else 2 * least
    return float(np.hypot(sigma, least))


def _registration(
    problem: _Problem, shared: Floats, covariance: Floats, zoom_sigma: float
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
        gain=x[_GAIN].reshape(3, 3).T,
        jaws=x[_JAWS],
        length_sigma=float(variance**0.5),
        slip=float(x[_SLIP]),
        lag=float(x[1]),
        zoom=float(np.exp(x[0])) if zoom_sigma else 1.0,
        zoom_sigma=zoom_sigma,
        position_sigma=problem.position_sigma,
        angle_sigma=problem.angle_sigma,
        pivots_at_origin=problem.with_shaft,
        problem=_shortcoming(problem, covariance),
    )


def _shortcoming(problem: _Problem, covariance: Floats) -> str:
    """Return why the fit must not be given out, and what to do about it."""
    positions = Trajectory(problem.keyframes['pose']).position
    spread = np.linalg.eigvalsh(np.cov(positions.T))[::-1].clip(0) ** 0.5
    shift, turn = (np.linalg.eigvalsh(covariance[s, s])[-1] ** 0.5 for s in np.s_[:3, 3:])
    cure = 'move the instrument 3 cm or more across the view, up and down, and nearer and farther'
    if spread[0] < MIN_SPREAD[0]:
        return f'the motion is too slight to fix the pose: {cure}'
    if (spread < MIN_SPREAD).any():
        shape = 'line' if spread[1] < MIN_SPREAD[1] else 'plane'
        return f'the motion is too flat to fix the pose, as it keeps to one {shape}: {cure}'
    if problem.position_sigma > MAX_POSITION_SIGMA or problem.angle_sigma > MAX_ANGLE_SIGMA:
        return (
            f'the poses miss what is seen by {1e3 * problem.position_sigma:.1f} mm and '
            f'{np.degrees(problem.angle_sigma):.0f} degrees: check the calibration, and that each '
            "pose is the hinge's, with z along the jaws and the quaternion as x, y, z, w"
        )
    if shift > MAX_SHIFT_SIGMA or turn > MAX_TURN_SIGMA:
        return (
            f'the motion is too slight to fix the pose better than {1e3 * shift:.1f} mm and '
            f'{np.degrees(turn):.1f} degrees: {cure}'
        )
    return ''
