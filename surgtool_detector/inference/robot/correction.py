"""A Kalman filter for what is left of an arm's error after registration.

The state is a shift of the hinge and a turn about it, in the camera's frame. It is a Gauss-Markov
process that runs on the arm's motion more than on time: it keeps its value while the arm rests, and
fades to the registration's own uncertainty as the arm moves on unseen.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from surgtool_detector.core.poses import Trajectory, rotation_matrix
from surgtool_detector.core.records import Floats, Point
from surgtool_detector.inference.robot.camera import ALONG, Sighting
from surgtool_detector.inference.robot.registration import Registration, cross_matrix

FADE_DISTANCE = 0.07
FADE_ANGLE = 2.0
FADE_TIME = 12.0
"""The metres, radians and seconds over each of which the error changes wholly."""
DRIFT = 0.0002
"""Metres in the first second unseen, and growing as a random walk: the camera may creep."""
POINT_NOISE, DEPTH_NOISE = 1.3, 2.0
"""Factors on the detector's sigmas, since it errs alike in successive frames."""
_TAIL = 4.0
_UNSEEN = 1e3
_IDENTITY = np.eye(6)


class ArmPose(NamedTuple):
    """The hinge in the camera's optical frame, with z along the jaws."""

    position: Floats
    rotation: Floats
    covariance: Floats
    """6 x 6: x, y and z in metres, then turns about the camera's axes in radians."""
    tip: Floats

    @property
    def matrix(self) -> Floats:
        """4 x 4."""
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.rotation, self.position
        return matrix


class Expectation(NamedTuple):
    """Where a frame should show an instrument."""

    rays: list[Point]
    """To the hinge and the tip."""
    scale: float
    """Rays for each metre across the view."""
    sigma: float
    """In metres across the view."""
    fitted: Point
    """The ray to the tip by the registration alone."""


class Correction:
    """Call `predict` for each frame, and then `update` if the instrument is in it.

    Before them, `expect` gives nearly the same expectation in a fraction of the time.
    """

    def __init__(self, registration: Registration) -> None:
        self._adopt(registration)
        self._state: Floats = np.zeros(6)
        self._pose: Trajectory | None = None
        self._unseen = 0.0

    def refitted(self, registration: Registration) -> None:
        """Go on under a new fit, without moving the pose in the directions that are measured."""
        if self._pose is None:
            self._adopt(registration)
            return
        old, measured = self.registration, _IDENTITY - self._covariance @ np.linalg.inv(self._prior)
        before, after = (each.jaw_vector(self._pose) for each in (old, registration))
        hinge = old.hinge(self._pose) * (1, 1, registration.zoom / old.zoom)
        turn = np.cross(after, before) / (after @ after)
        self._state = self._state + measured @ np.r_[hinge - registration.hinge(self._pose), turn]
        self._adopt(registration)

    def expect(self, pose: Trajectory) -> Expectation:
        """Return where a frame that shows `pose` should have the instrument."""
        if self._pose is None:
            return self.predict(pose)
        fit, kept, row = self.registration, self._kept(pose), pose.rows
        x, y, z, u, v, w = np.dot(row, self._placing).tolist()
        (x0, y0, z0), reach = self._origin, math.cos(max(row.item(13), 0.0) / 2)
        x, y, z, u, v, w = x + x0, y + y0, z + z0, u * reach, v * reach, w * reach
        dx, dy, dz, a, b, c = (kept * each for each in self._state.tolist())
        du, dv, dw = u + b * w - c * v, v + c * u - a * w, w + a * v - b * u
        points = [(x + dx + s * du, y + dy + s * dv, z + dz + s * dw) for s in (fit.slip, 1.0)]
        points.append((x + u, y + v, z + w))
        self._depths = [max(z, 1e-3) for _, _, z in points]
        rays = [
            (fit.zoom * x / z, fit.zoom * y / z)
            for (x, y, _), z in zip(points, self._depths, strict=True)
        ]
        prior, now = (each.item(0, 0) + each.item(1, 1) for each in (self._prior, self._covariance))
        sigma = math.sqrt((prior + kept**2 * (now - prior)) / 2)
        self._expected = Expectation(rays[:2], fit.zoom / self._depths[0], sigma, rays[2])
        return self._expected

    def predict(self, pose: Trajectory) -> Expectation:
        """Move on to the `pose` that the next frame shows."""
        fit = self.registration
        hinge, self._jaws = fit.hinge(pose), fit.jaw_vector(pose)
        lever = _IDENTITY.copy()
        lever[:3, 3:] = cross_matrix(*(fit.middle - hinge).tolist())
        self._prior = lever @ fit.covariance @ lever.T + self._straying
        if self._pose is None:
            self._covariance = self._prior
        else:
            kept = self._kept(pose)
            self._state = kept * self._state
            self._covariance = self._prior + kept**2 * (self._covariance - self._prior)
            self._unseen += abs(float(pose.time - self._pose.time))
        self._pose = pose
        return self.expect(pose)

    def _kept(self, pose: Trajectory) -> float:
        """Return the share of the state that outlasts the motion from the last pose to `pose`."""
        assert self._pose is not None
        now, last = pose.rows.tolist(), self._pose.rows.tolist()
        return math.exp(
            -math.dist(now[1:4], last[1:4]) / FADE_DISTANCE
            - math.dist(now[4:13], last[4:13]) / 2**0.5 / FADE_ANGLE
            - abs(now[0] - last[0]) / FADE_TIME
        )

    def surprise(self, sighting: Sighting) -> float:
        """Return how many sigmas the sighting is from the prediction, or NaN if it has no point.

        It is the least over the points seen, since a moved camera displaces them all.
        """
        rays, scale, sigma, _ = self._expected
        least = math.nan
        for seen, ray, noise in zip(sighting.rays, rays, sighting.sigmas, strict=True):
            if not math.isnan(noise):
                least = min(math.dist(seen, ray) / math.hypot(sigma * scale, noise), least)
        return least

    @property
    def offset(self) -> float:
        """How many sigmas the filter has moved the hinge from where the registration puts it."""
        shift = self._state[:3]
        return math.sqrt(shift @ np.linalg.solve(self._prior[:3, :3], shift))

    def update(self, sighting: Sighting) -> None:
        """Correct the state by what the frame shows. A point that is far off counts for little."""
        (rays, scale, *_), fit = self._expected, self.registration
        # Errors are taken along the jaws and across them. Both points are given the hinge's ray,
        # so that the jaws' apparent size, which rests on a few pixels, says nothing of depth.
        axis = cmath.rect(1, -cmath.phase(complex(*rays[1]) - complex(*rays[0])))
        cos, sin, hinge = axis.real, axis.imag, axis * complex(*rays[0]) / fit.zoom
        view = np.array([[cos, -sin, -hinge.real], [sin, cos, -hinge.imag], [0, 0, 1]])
        jacobian = np.empty((6, 6))
        jacobian[:3, :3] = jacobian[3:, :3] = view
        jacobian[3:, 3:] = view @ cross_matrix(*(-self._jaws).tolist())
        jacobian[:3, 3:] = fit.slip * jacobian[3:, 3:]
        errors, sigmas = list[float](), list[float]()
        for place in (0, 1):
            error = axis * (complex(*sighting.rays[place]) - complex(*rays[place])) / scale
            sigma = POINT_NOISE * sighting.sigmas[place] / scale
            errors += error.real, error.imag, sighting.depths[place] - self._depths[place]
            sigmas += sigma * (ALONG, 1)[place], sigma, DEPTH_NOISE * sighting.depth_sigmas[place]
        spread = jacobian @ self._covariance
        expected = spread @ jacobian.T
        noises = []
        for row, variance in enumerate(expected.diagonal().tolist()):
            if math.isnan(errors[row]):
                errors[row], sigmas[row] = 0.0, _UNSEEN
            excess = (errors[row] ** 2 - sigmas[row] ** 2 - variance) / (_TAIL + 1)
            noises.append(sigmas[row] ** 2 + max(excess, 0.0))
        gain = np.linalg.solve(expected + np.diag(noises), spread).T
        self._state = self._state + gain @ errors
        self._covariance = self._covariance - gain @ spread
        self._unseen = 0.0

    def corrected(self, pose: Trajectory) -> ArmPose:
        """Return `pose`, which is the predicted one or a moment later, in the camera's frame."""
        fit, turn = self.registration, rotation_matrix(self._state[3:])
        position = fit.hinge(pose) + self._state[:3]
        rotation = turn @ fit.rotation @ pose.rotation @ self._tilt
        assert self._pose is not None
        ahead = math.dist(pose.position.tolist(), self._pose.position.tolist())
        kept = math.exp(-2 * ahead / FADE_DISTANCE)
        covariance = self._prior + kept * (
            (self._covariance + self._covariance.T) / 2 - self._prior
        )
        drift, depth = DRIFT**2 * self._unseen, (fit.zoom_sigma * position.item(2)) ** 2
        covariance += np.diag([drift, drift, drift + depth, 0, 0, 0])
        covariance[:3, :3] += fit.length_sigma**2 * rotation[:, 2:] * rotation[:, 2]
        return ArmPose(position, rotation, covariance, position + turn @ fit.jaw_vector(pose))

    def _adopt(self, fit: Registration) -> None:
        self.registration = fit
        # The hinge and the closed jaws are linear in a pose's row, so one product gives both.
        rows = Trajectory(np.eye(Trajectory.WIDTH + 1, Trajectory.WIDTH, -1))
        placed = np.c_[fit.hinge(rows), fit.jaw_vector(rows)]
        self._origin, self._placing = placed[0, :3].tolist(), placed[1:] - placed[0]
        self._straying = np.diag([fit.position_sigma**2] * 3 + [fit.angle_sigma**2] * 3)
        self._tilt = rotation_matrix(np.cross((0, 0, 1), fit.jaws / math.hypot(*fit.jaws)))
