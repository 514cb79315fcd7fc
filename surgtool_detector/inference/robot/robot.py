"""One stream's detections and a robot's poses in; names, corrected poses and transforms out."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

from surgtool_detector.core.poses import Reading
from surgtool_detector.core.records import Detection, Picture
from surgtool_detector.inference.robot.arm import MOVED, UNCONFIRMED, Arm
from surgtool_detector.inference.robot.camera import SIGHTING, Camera, Sighting
from surgtool_detector.inference.robot.correction import ArmPose
from surgtool_detector.inference.robot.files import Saved
from surgtool_detector.inference.robot.history import Log
from surgtool_detector.inference.robot.learning import Finding, Task, learn
from surgtool_detector.inference.robot.naming import WINDOW
from surgtool_detector.inference.robot.view import ViewMonitor

NAME_EVERY = 0.25
REFIT_EVERY = 0.5, 3.0
"""Seconds, while an arm's fit is not sound yet, and after that."""
_LEAD = 0.003
"""The metres by which the arm that an instrument passes to must be nearer to it than any other."""
_FORGET_AFTER = 2.0
"""Seconds unseen, after which an id's sightings may be another instrument's."""
_LONGEST_FRAME = 0.2
"""The most seconds that one frame counts for."""

Submit = Callable[[Task], Future[dict[str, Finding]]]


def learn_now(task: Task) -> Future[dict[str, Finding]]:
    done: Future[dict[str, Finding]] = Future()
    done.set_result(learn(task))
    return done


class Robot:
    """For each frame, call `name`, `correct`, `watch` and `learn`, in that order, on one thread.

    `submit` runs `learn`, by default at once. `start` holds registrations from an earlier run, each
    of which is used only once its instrument is seen to fit it.
    """

    def __init__(
        self,
        arms: Sequence[str],
        start: Saved | None = None,
        submit: Submit = learn_now,
    ) -> None:
        self.arms = {name: Arm() for name in arms}
        self._start, self._submit = start, submit
        self._camera: Camera | None = None
        self._stamp, self._view = -math.inf, ViewMonitor()
        self.reset()

    def reset(self) -> None:
        """Forget the names, as for a new stream. Sound registrations wait to be confirmed."""
        for arm in self.arms.values():
            arm.restart(arm.registration, MOVED if arm.doubt == MOVED else UNCONFIRMED)
        self._unnamed: dict[str, Log] = {}
        self._job: tuple[Future[dict[str, Finding]], dict[str, int]] | None = None
        self._named_at = self._refitted_at = -math.inf

    def add_pose(self, arm: str, reading: Reading, frame: str = '') -> None:
        """Take a pose that is given in `frame`. One that is not valid becomes the arm's problem."""
        self.arms[arm].poses.add(reading, frame)

    def name(
        self, detections: Sequence[Detection], stamp: float, camera: Camera
    ) -> list[Detection]:
        """Return tracked detections, with an arm's name as the id of each that clearly is one."""
        if stamp < self._stamp:
            self.reset()
        if camera is not self._camera:
            self._change_camera(camera)
        self._elapsed, self._stamp = min(max(stamp - self._stamp, 0.0), _LONGEST_FRAME), stamp
        self._seen = {each.id: camera.sighting(each, stamp) for each in detections}
        for arm in self.arms.values():
            arm.expect(stamp)
        distances = {
            name: {each.id: arm.distance(each, self._seen[each.id], camera) for each in detections}
            for name, arm in self.arms.items()
            if arm.expected
        }
        self._names = names = self._match(distances)
        return [
            replace(each, id=names[each.id]) if each.id in names else each for each in detections
        ]

    def correct(self) -> dict[str, ArmPose]:
        """Learn from the frame that was just named. Return the poses at its stamp, where sound."""
        assert self._camera
        stamp, ids = self._stamp, {name: id for id, name in self._names.items()}
        unnamed = {id: seen for id, seen in self._seen.items() if id not in self._names}
        for name, arm in self.arms.items():
            arm.predict(stamp)
            if name in ids and arm.expected:
                arm.observe(ids[name], self._seen[ids[name]], self._seen, self._elapsed)
            else:
                arm.miss(unnamed, self._camera, stamp, self._elapsed)
        self._remember(unnamed)
        if any(arm.monitor.has_moved and not arm.doubt for arm in self.arms.values()):
            self._give_up()
        poses = {name: arm.pose(stamp) for name, arm in self.arms.items()}
        return {name: pose for name, pose in poses.items() if pose}

    def watch(self, rgb: Picture) -> None:
        """Look for a move of the endoscope in the frame's picture, without its borders."""
        view, arms = self._view, self.arms.values()
        if not view.update(rgb, self._stamp):
            return
        for arm in arms:
            arm.note_view(view)
        # Instruments that are in view show a move across the picture better than tissue does.
        unseen = not any(arm.in_view(self._stamp) for arm in arms)
        if view.has_zoomed or (unseen and view.has_swung):
            for arm in arms:
                if arm.faces_moving_camera:
                    arm.note_move(self._stamp)
            view.settle()
            self._unnamed = {}

    def learn(self, at_once: bool = False) -> None:
        """After `correct`, start the slow work if it is due, and take up what has finished."""
        if self._camera and self._job is None and (task := self._task(at_once)):
            self._job = self._submit(task), {name: arm.epoch for name, arm in self.arms.items()}
        if self._job and self._job[0].done():
            (done, epochs), self._job = self._job, None
            for name, finding in done.result().items():
                if self.arms[name].epoch == epochs[name]:
                    self.arms[name].adopt(finding, self._stamp)

    def _change_camera(self, camera: Camera) -> None:
        start = self._start.for_camera(camera) if self._start else {}
        for name, arm in self.arms.items():
            arm.restart(None)  # The keyframes are the other camera's rays.
            arm.restart(start.get(name))
        self._camera = camera
        self.reset()

    def _match(self, distances: dict[str, dict[str, float]]) -> dict[str, str]:
        """Return the arm's name for each id that has one in this frame."""

        def lead(name: str, id: str) -> float:
            others = (own[id] for other, own in distances.items() if other != name)
            return min(others, default=math.inf) - distances[name][id]

        # A pose that is a moment late does not cost the name.
        late = {n: a for n, a in self.arms.items() if not a.expected and a.in_view(self._stamp)}
        names = {arm.id: name for name, arm in late.items() if arm.id in self._seen}
        for name, own in distances.items():
            arm, id = self.arms[name], self.arms[name].id
            if id in own and id not in names and arm.keeps(own[id], self._stamp):
                shared = any(a.id == id for n, a in self.arms.items() if n != name and a.expected)
                ahead = lead(name, id)
                if ahead > _LEAD or (
                    ahead > (0 if shared else -_LEAD) and not arm.is_startled_by(self._seen[id])
                ):
                    names[id] = name
        for name, own in distances.items():
            if name not in names.values() and (free := [id for id in own if id not in names]):
                id = min(free, key=own.__getitem__)
                if lead(name, id) > _LEAD and self.arms[name].adopts(id, own[id], self._seen[id]):
                    names[id] = name
        return names

    def _remember(self, unnamed: dict[str, Sighting]) -> None:
        self._unnamed = {
            id: log
            for id, log in self._unnamed.items()
            if id not in self._names and self._stamp - log.rows[-1]['time'] < _FORGET_AFTER
        }
        for id, sighting in unnamed.items():
            if id not in self._unnamed:
                self._unnamed[id] = Log(SIGHTING, round(60 * WINDOW))
            self._unnamed[id].append(sighting)

    def _give_up(self) -> None:
        """Doubt the arms that have moved. It may be the endoscope, unless an arm still fits."""
        trusted = [arm for arm in self.arms.values() if not arm.doubt]
        steady = any(self._stamp - arm.fitted_at < 0.1 and arm.monitor.holds for arm in trusted)
        for arm in trusted:
            if arm.monitor.has_moved or not steady:
                arm.note_move(self._stamp)
        self._unnamed = {}

    def _task(self, forced: bool) -> Task | None:
        assert self._camera
        stamp, arms = self._stamp, self.arms.values()
        sound = not any(arm.registration and arm.problem for arm in arms)
        refit = forced or stamp - self._refitted_at >= REFIT_EVERY[sound]
        refit = refit and any(len(arm.sightings.rows) for arm in arms)
        unnamed = {}
        if stamp - self._named_at >= NAME_EVERY and any(
            not arm.in_view(stamp) and not arm.pose_problem for arm in arms
        ):
            self._named_at = stamp
            for id, log in self._unnamed.items():
                unnamed[id] = log.rows[log.rows['time'] > stamp - WINDOW]
        if not refit and not unnamed:
            return None
        self._refitted_at = stamp if refit else self._refitted_at
        records = {name: arm.record(stamp, refit) for name, arm in self.arms.items()}
        return Task(records, unnamed, self._camera.calibrated, refit)
