"""The slow work, as one pure function that can run in another process."""

from typing import NamedTuple

import numpy as np

from surgtool_detector.core.poses import Trajectory
from surgtool_detector.inference.robot.fitting import Evidence, fit
from surgtool_detector.inference.robot.keyframes import NO_KEYFRAMES, extended
from surgtool_detector.inference.robot.naming import MIN_EVIDENCE, Agreement, name_instruments
from surgtool_detector.inference.robot.registration import Registration
from surgtool_detector.inference.robot.soundness import MAX_ANGLE_SIGMA, MAX_POSITION_SIGMA

NAMING_SIGMA = 0.0014
"""The metres by which an arm may stray from its fit, with the least evidence for its name."""


class ArmRecord(NamedTuple):
    """What is known of one arm."""

    trajectory: Trajectory
    registration: Registration | None
    keyframes: np.ndarray
    sightings: np.ndarray
    """Those that are not among the keyframes yet."""
    in_view: bool


class Task(NamedTuple):
    arms: dict[str, ArmRecord]
    unnamed: dict[str, np.ndarray]
    """The recent sightings of each instrument in view that has no name, by its id."""
    calibrated: bool
    refit: bool


class Finding(NamedTuple):
    keyframes: np.ndarray
    registration: Registration | None
    id: str
    """The instrument that has newly proved to be this arm, if any. The fit is then of it alone."""


def learn(task: Task) -> dict[str, Finding]:
    """Name the instruments that can be named, and fit the arms again if that is due."""
    evidence = {
        name: Evidence(
            extended(arm.keyframes, arm.sightings, arm.trajectory, own.lag), own.lag, own
        )
        for name, arm in task.arms.items()
        if (own := arm.registration)
    }
    ids = {}
    trajectories = {name: arm.trajectory for name, arm in task.arms.items()}
    for name, (id, found) in name_instruments(task.unnamed, trajectories).items():
        if not task.arms[name].in_view:
            keyframes = extended(NO_KEYFRAMES, task.unnamed[id], trajectories[name], found.lag)
            alone = {name: Evidence(keyframes, found.lag)}
            if _bears_out(fit(alone, task.calibrated).get(name), found):
                evidence, ids[name] = evidence | alone, id
    if not ids and not task.refit:
        return {}
    fits = fit(evidence, task.calibrated)
    return {n: Finding(e.keyframes, fits.get(n), ids.get(n, '')) for n, e in evidence.items()}


def _bears_out(registration: Registration | None, found: Agreement) -> bool:
    """Whether a rigid fit agrees with a name. Unrelated motions can be alike by chance, briefly."""
    allowed = NAMING_SIGMA * found.evidence / MIN_EVIDENCE
    return bool(
        registration
        and registration.position_sigma < min(allowed, MAX_POSITION_SIGMA)
        and registration.angle_sigma < MAX_ANGLE_SIGMA
    )
