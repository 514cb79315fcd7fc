"""Whether a fit is good enough to be given out."""

import numpy as np

from surgtool_detector.core.poses import Trajectory
from surgtool_detector.core.records import Floats
from surgtool_detector.inference.robot.residuals import ArmProblem

MIN_SPREAD = (0.006, 0.004, 0.002)
"""The standard deviations of the hinge's position along its main axes, in metres."""
MAX_TURN_SIGMA = np.radians(3.0)
MAX_SHIFT_SIGMA = 0.004
MAX_POSITION_SIGMA = 0.004
MAX_ANGLE_SIGMA = np.radians(25.0)


def shortcoming(problem: ArmProblem, covariance: Floats) -> str:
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
