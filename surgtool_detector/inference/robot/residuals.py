"""One arm's part of a fit: its parameters, and how far from its keyframes they put it.

A cable-driven arm errs alike wherever its pose is alike, so keyframes that are close to each other
count as one.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surgtool_detector.core.poses import Trajectory, rotation_matrix
from surgtool_detector.core.records import Floats
from surgtool_detector.inference.robot.camera import ALONG
from surgtool_detector.inference.robot.keyframes import MIN_KEYFRAMES, places, poses_at
from surgtool_detector.inference.robot.naming import TYPICAL_JAWS

# The parameters of one arm, after the two that all share: log zoom, and lag.
SHARED = 2
MIDDLE, TURN, JAWS, GAIN = slice(2, 5), slice(5, 8), slice(8, 11), slice(12, 21)
LENGTH, SLIP = 10, 11
PRIOR = np.array([0, 0, 0, 0, np.log(0.1), 0, 0, 0, 0, 0, TYPICAL_JAWS, 0, *[0] * 9])
_PRIOR_SIGMA = np.array(
    [np.inf, np.inf, 1, 1, 1, 3, 3, 3, 0.0007, 0.0007, 0.005, 0.2, *[0.012] * 9]
)
_ALIKE = 0.005
"""Metres between two poses within which the arm's error is much the same."""
_SHAFT_SIGMA = np.radians(2.5)
_LEAST_SIGMAS = 0.0004, 0.04
"""For the position and the angle: an arm errs by more than a short motion shows."""
_TAIL = 4.0
"""The degrees of freedom of the Student's t that the errors are taken to follow."""
_MEDIAN_RADIUS = {1: 0.674, 2: 1.177}
"""Of a round Gaussian, in sigmas, by its dimensions."""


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
class ArmProblem:
    keyframes: np.ndarray
    rotation: Floats
    """The start, which the parameters turn further."""
    own: Floats
    position_sigma: float = 0.001
    angle_sigma: float = 0.1
    with_shaft: bool = False

    def __post_init__(self) -> None:
        self.centre = Trajectory(self.keyframes['pose']).position.mean(0)
        points = places(self.keyframes)
        distances = np.square(points[:, None] - points).sum(2)
        self.shares = 1 / np.exp(-distances / (2 * _ALIKE**2)).sum(1)

    def errors(self, x: Floats) -> _Errors:
        seen, poses = self.keyframes['seen'], poses_at(self.keyframes, x[:, 1])
        zoom, (turn, middle) = np.exp(x[:, :1, None]), self.placement(x)
        offsets = (poses.position - self.centre) @ (np.eye(3) + x[:, GAIN].reshape(-1, 3, 3))
        jaws = np.einsum('knij,kj->kni', poses.rotation, x[:, JAWS]) * poses.jaw_reach
        ends = offsets + jaws * x[:, SLIP, None, None], offsets + jaws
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
        middle = np.c_[x[:, MIDDLE][:, :2], np.exp(x[:, MIDDLE][:, 2] + x[:, 0])]
        return np.array([rotation_matrix(each) for each in x[:, TURN]]) @ self.rotation, middle

    def linearised(self, shared: Floats) -> tuple[Floats, Floats]:
        """Return the Gauss-Newton matrix and gradient, and set the sigmas to what is left."""
        x, step = np.r_[shared, self.own], 1e-6
        errors = self.errors(x + step * np.eye(len(x) + 1, len(x), -1))
        seen, scale, length = self.keyframes['seen'], errors.scale[0], np.linalg.norm(x[JAWS])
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
            jacobian @ residuals[0] + precision * (x - PRIOR),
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


def _sigma(errors: Floats, least: float) -> float:
    radii = np.linalg.norm(errors, axis=1)
    radii = radii[np.isfinite(radii)]
    sigma = np.median(radii) / _MEDIAN_RADIUS[errors.shape[1]] if len(radii) else 2 * least
    return float(np.hypot(sigma, least))
