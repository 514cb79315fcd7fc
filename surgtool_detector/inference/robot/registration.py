"""Where an arm's base is, as the camera sees it, and how well that is known."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surgtool_detector.core.poses import Trajectory
from surgtool_detector.core.records import Floats


@dataclass(frozen=True, eq=False)
class Registration:
    """One arm's fit. Lengths are in metres, angles in radians, and sigmas are along one axis."""

    camera_from_base: Floats
    """4 x 4."""
    centre: Floats
    """The middle of the hinge's positions, in the base frame."""
    covariance: Floats
    """6 x 6, in the camera's frame: a shift of `centre`, and then a turn about it."""
    gain: Floats
    """3 x 3: the error of the arm's position for each metre from `centre`."""
    jaws: Floats
    """From the hinge to the tip of closed jaws, in the axes of the arm's pose."""
    length_sigma: float
    """The error of their length, which is not in `covariance`."""
    slip: float
    """The share of the jaws' length by which the detector's hinge lies ahead of the robot's."""
    lag: float
    """The seconds by which a frame's stamp follows that of the pose that it shows."""
    zoom: float
    """The focal length over the `Camera`'s. It is 1 for a calibrated one."""
    zoom_sigma: float
    """Its relative error, which is also that of every depth, and is not in `covariance`."""
    position_sigma: float
    """How far the arm strays from this fit."""
    angle_sigma: float
    pivots_at_origin: bool = False
    """Whether the shaft was seen to point at the base frame's origin."""
    problem: str = ''
    """Why this is good only for following the instrument, and must not be given out."""

    @cached_property
    def rotation(self) -> Floats:
        return np.ascontiguousarray(self.camera_from_base[:3, :3])

    @cached_property
    def middle(self) -> Floats:
        """`centre` in the camera's frame."""
        return self.rotation @ self.centre + self.camera_from_base[:3, 3]

    @cached_property
    def _linear(self) -> Floats:
        return (self.rotation @ (np.eye(3) + self.gain)).T

    def hinge(self, poses: Trajectory) -> Floats:
        """Return the hinge's position in the camera's frame."""
        return (poses.position - self.centre) @ self._linear + self.middle

    def jaw_vector(self, poses: Trajectory) -> Floats:
        """Return the step from hinge to tip in the camera's frame."""
        return (poses.rotation @ self.jaws) @ self.rotation.T * poses.jaw_reach

    def rays(self, points: Floats) -> Floats:
        """Return the `Camera`'s rays to (..., 3) points of its frame."""
        return self.zoom * points[..., :2] / points[..., 2:]


def cross_matrix(x: float, y: float, z: float) -> Floats:
    """Return the matrix that takes the cross product with (x, y, z) from the left."""
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
