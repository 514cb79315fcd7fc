"""A recording's poses replayed beside its frames, as the node would hear them."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.geometry import Region, cut, size_of
from surgtool_detector.core.records import Result
from surgtool_detector.data.kinematics import Feed, Kinematics
from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.sources import Frame, Source
from surgtool_detector.data.sources.bag import BagSource
from surgtool_detector.inference.robot.camera import CameraChoice, check_size
from surgtool_detector.inference.robot.correction import ArmPose
from surgtool_detector.inference.robot.names import check_arms
from surgtool_detector.inference.robot.robot import Robot
from surgtool_detector.inference.stereo.calibration import Calibration, are_rectified, make_eye
from surgtool_detector.inference.stereo.recordings import StereoRecording, recorded_calibration
from surgtool_detector.inference.stereo.rig import Eye

log = logging.getLogger(__name__)

_AHEAD = 0.15
"""Seconds of poses that are given before their time, for pictures that lead them."""


def left_eye(
    recording: Source | StereoRecording, calibration: Path | None, rectified: bool | None
) -> Eye | None:
    """Return the calibration of a pair, or else of the file, or else of a bag that has one."""
    if isinstance(recording, StereoRecording):
        return recording.rig.left_optical if recording.rig else None
    if rectified is None:
        rectified = isinstance(recording, BagSource) and are_rectified(recording.topic)

    def checked(found: Calibration) -> Eye:
        eye = make_eye(found, rectified)
        check_size(eye, size_of(next(recording.frames()).rgb))
        return eye

    if calibration:
        given = Calibration.from_file(calibration)
        with located(calibration):
            return checked(given)
    with suppress(SurgtoolError):  # Cameras publish a placeholder until they are calibrated.
        return checked(recorded_calibration(recording))
    return None


class Replay:
    """Call it with each frame's result, in order."""

    def __init__(self, kinematics: Kinematics, eye: Eye | None, classes: Sequence[str]) -> None:
        check_arms(kinematics.arms, classes)
        self.robot, self.cameras = Robot(kinematics.arms), CameraChoice()
        self.poses: dict[str, ArmPose] = {}
        """Those of the newest frame."""
        self._kinematics, self._feed, self._eye = kinematics, Feed(kinematics), eye
        self._frames = 0
        self._faults: dict[str, Counter[str]] = {arm: Counter() for arm in kinematics.arms}

    def __call__(self, frame: Frame, result: Result, region: Region) -> Result:
        """Return `result` with the arms' names. `region` is the part that was searched."""
        if self._kinematics.problem:
            return result
        robot, stamp = self.robot, frame.stamp_ns / NANOSECONDS
        for each in self._feed.until(stamp + _AHEAD):
            robot.add_pose(each.arm, each.reading, each.frame)
        camera = self.cameras.update(self._eye, size_of(frame.rgb), region)
        named = robot.name(result.detections, stamp, camera)
        self.poses = robot.correct()
        robot.watch(cut(frame.rgb, region))
        robot.learn()
        self._frames += 1
        for name, arm in robot.arms.items():
            if arm.pose_problem:
                self._faults[name][arm.pose_problem] += 1
        return replace(result, detections=named)

    def problem(self, arm: str) -> str:
        """Return why an arm has no sound registration at the end, if it has none."""
        faults, own = self._faults[arm], self.robot.arms[arm]
        if not own.fit_problem:
            return ''
        if faults.total() > self._frames / 2:
            return faults.most_common(1)[0][0]
        return self._kinematics.problem or own.fit_problem

    def warn_of_faults(self) -> None:
        """Log the frames for which the recorded poses were of no use."""
        for name, faults in self._faults.items():
            for fault, count in faults.most_common(1):
                log.warning(f'{name} has no pose in {count} of {self._frames} frames: {fault}')

    def warn_of_unregistered(self) -> None:
        for name in self.robot.arms:
            if problem := self.problem(name):
                log.warning(f'{name} is not registered: {problem}')
