"""A generated robot run through `Robot`, with noisy geometry in place of the model."""

from dataclasses import dataclass

from surgtool_detector.inference.robot.camera import Camera
from surgtool_detector.inference.robot.robot import Robot
from surgtool_detector.inference.stereo.calibration import Calibration, make_eye


def camera_of(scene):
    return Camera(make_eye(Calibration.from_fields(scene.calibrations[0])))


@dataclass
class Step:
    time: float
    ids: dict
    """By the arm that it really is, each detection's id."""
    poses: dict


class Rig:
    frame = ''

    def __init__(self, scene, arms=None, camera=None, start=None, stereo=False):
        self.scene, self.camera, self.stereo = scene, camera or camera_of(scene), stereo
        self.robot, self.index = Robot(arms or list(scene.arms), start), 0

    def run(
        self, seconds, see=lambda found: found, report=lambda arm, reading: reading, picture=None
    ):
        """Go on for `seconds`. `see` and `report` may change the detections and the poses.

        `picture` gives the frame at a time, if the tissue is to be watched.
        """
        steps = []
        for index in range(self.index, self.index + round(seconds * self.scene.fps)):
            for arm, reading in self.scene.readings(index):
                reported = report(arm, reading._replace(time=1 + reading.time))
                if reported and arm in self.robot.arms:
                    self.robot.add_pose(arm, reported, self.frame)
            found, time = (
                see(self.scene.detections(index, stereo=self.stereo)),
                index / self.scene.fps,
            )
            named = self.robot.name(list(found.values()), 1 + time, self.camera)
            ids = {arm: each.id for arm, each in zip(found, named, strict=True)}
            steps.append(Step(time, ids, self.robot.correct()))
            if picture:
                self.robot.watch(picture(time))
            self.robot.learn()
        self.index += len(steps)
        return steps


def names_given(steps):
    """The pairs of true arm and name that occurred."""
    return {(arm, id) for step in steps for arm, id in step.ids.items() if id.startswith('PSM')}
