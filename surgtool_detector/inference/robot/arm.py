"""One arm: its poses, the instrument that carries its name, and whether its fit still holds."""

import math
from collections.abc import Collection

import numpy as np

from surgtool_detector.core.poses import MAX_CLOCK_OFFSET, MAX_EXTRAPOLATION, MAX_GAP, Trajectory
from surgtool_detector.core.records import Detection
from surgtool_detector.inference.robot.camera import SIGHTING, Camera, Sighting
from surgtool_detector.inference.robot.correction import ArmPose, Correction, Expectation
from surgtool_detector.inference.robot.history import Log, PoseHistory
from surgtool_detector.inference.robot.keyframes import NO_KEYFRAMES
from surgtool_detector.inference.robot.learning import ArmRecord, Finding
from surgtool_detector.inference.robot.monitor import HIGH_LEVEL, LOW_LEVEL, Monitor
from surgtool_detector.inference.robot.registration import Registration
from surgtool_detector.inference.robot.view import MAX_ZOOM, ViewMonitor

UNNAMED = 'no instrument has clearly moved with it yet: move it in view, unlike the other arms'
MOVED = (
    'its instrument is not where the registration puts it, so the endoscope or its base has '
    'moved: move it in view to register it again'
)
UNCONFIRMED = 'waiting to see its instrument where the registration puts it'
LATE = (
    f"no pose is within {1e3 * MAX_EXTRAPOLATION:.0f} ms of the frame's stamp: "
    'give them more often and sooner, stamped by the same clock'
)
ENDOSCOPE_FRAME = 'ECM'
"""A dVRK's name for the frame that moves with the endoscope."""

FOLLOW_RADIUS = 0.008
ADOPT_RADIUS = 0.002
"""Metres from the prediction, plus three sigmas, within which a name is kept or given."""
_CONFIRMING_SURPRISE = 3.0
_WAITS = 0.15, 1.0
"""Seconds for which another id must fit: usually, and where there is a reason for doubt."""
_LONGEST_GAP = 0.3
"""Seconds unseen, after which an id may have passed to another instrument."""
_MAX_SWERVE = math.radians(75)
_SHAFT_MEMORY = 3.0
"""A shaft pivots in its port, so within these seconds it cannot turn that far in the picture."""
_VAGUEST = 0.005
"""The sigma of a prediction, in metres, that is too vague to recognise an instrument by."""


class Arm:
    def __init__(self) -> None:
        self.poses = PoseHistory()
        self.pose_problem = ''
        self.expected: Expectation | None = None
        self._frame = ''
        self.epoch = 0
        """Counts the times that what was learnt became void."""
        self.moves = 0
        """How often a new fit has replaced one that no longer held."""
        self.keyframes: np.ndarray = NO_KEYFRAMES
        self._zoom, self._is_zoomed, self.doubt = 0.0, False, ''
        self.restart(None)

    def restart(self, registration: Registration | None, doubt: str = UNCONFIRMED) -> None:
        """Forget the name. A sound `registration` is used again once the instrument fits it."""
        sound = registration and not registration.problem
        self._correction = Correction(registration) if registration and sound else None
        self.id, self.expected = '', None
        self._others: Collection[str] = ()
        self._candidate, self._shaft = ('', -math.inf, -math.inf), (math.nan, -math.inf)
        self.seen_at = self.fitted_at = self._own_at = -math.inf
        self.distrust(doubt if sound or doubt == MOVED else UNNAMED)

    def distrust(self, doubt: str) -> None:
        """Withhold the registration until it is seen to hold, or a new one has been fitted."""
        if not (self.doubt and self._correction):
            self._earlier = self.keyframes if self._correction else NO_KEYFRAMES
        self.doubt = doubt
        self.monitor = Monitor((HIGH_LEVEL + LOW_LEVEL) / 2 if doubt == MOVED else LOW_LEVEL)
        self.keyframes, self.sightings = NO_KEYFRAMES, Log(SIGHTING, 300)
        self.epoch += 1

    def note_move(self, stamp: float) -> None:
        """Distrust the registration. An instrument that is in view keeps the name."""
        if self.in_view(stamp):
            self.distrust(MOVED)
        else:
            self.restart(self.registration, MOVED)

    def note_view(self, view: ViewMonitor) -> None:
        """Remember the tissue's size while the fit holds. It holds again only at that size."""
        if not self.doubt or not self.faces_moving_camera:
            self._zoom = view.usual_zoom
        self._is_zoomed = abs(view.zoom - self._zoom) > MAX_ZOOM / 2

    @property
    def faces_moving_camera(self) -> bool:
        """Whether there is a registration that a move of the endoscope would make wrong."""
        return bool(self._correction) and self.poses.frame.lstrip('/') != ENDOSCOPE_FRAME

    @property
    def registration(self) -> Registration | None:
        """Any thread may read this and the problems."""
        return correction.registration if (correction := self._correction) else None

    @property
    def problem(self) -> str:
        """Why the arm has no transform and no pose at present, if it has none."""
        return self.pose_problem or self.fit_problem

    @property
    def fit_problem(self) -> str:
        return self.doubt or (fit.problem if (fit := self.registration) else '')

    def in_view(self, stamp: float) -> bool:
        return stamp - self.seen_at <= _LONGEST_GAP

    def lacks_pose(self, stamp: float) -> bool:
        """Whether `expect` needs newer poses for the frame at `stamp`."""
        lag = self.registration.lag if self.registration else MAX_GAP
        return not -MAX_EXTRAPOLATION < self.poses.newest - (stamp - lag) < MAX_CLOCK_OFFSET

    def expect(self, stamp: float) -> None:
        """Set `expected` for the frame at `stamp`, or to None if nothing can be expected."""
        pose = self._shown(stamp)
        self.expected = self._correction.expect(pose) if self._correction and pose else None

    def predict(self, stamp: float) -> None:
        """As `expect`, and move the correction on to that frame."""
        pose = self._shown(stamp)
        self.expected = self._correction.predict(pose) if self._correction and pose else None

    def _shown(self, stamp: float) -> Trajectory | None:
        """Return the pose that the frame at `stamp` shows, and set `pose_problem`."""
        if self.poses.frame != self._frame:
            if self._frame:
                self.restart(None)
            self._frame = self.poses.frame
        self.pose_problem, fit = self.poses.problem(stamp), self.registration
        return self.poses.trajectory.at(stamp - fit.lag) if fit and not self.pose_problem else None

    def distance(self, detection: Detection, sighting: Sighting, camera: Camera) -> float:
        """Return the metres across the view between an instrument and the prediction."""
        assert self.expected
        rays, scale, *_ = self.expected
        gaps = [gap for gap in map(math.dist, sighting.rays, rays) if not math.isnan(gap)]
        if gaps:
            direction, since = self._shaft
            swerve = abs(math.remainder(sighting.shaft - direction, math.tau))
            other = swerve > _MAX_SWERVE and sighting.time - since < _SHAFT_MEMORY
            return sum(gaps) / len(gaps) / scale + other * 2 * FOLLOW_RADIUS
        corners = camera.eye.rays([detection.box[:2], detection.box[2:]])
        middle, slack = corners.mean(0).tolist(), math.dist(*corners.tolist()) / 4
        return max(math.dist(middle, rays[0]) - slack, 0.0) / scale

    def keeps(self, distance: float, stamp: float) -> bool:
        """Whether the instrument with this arm's `id`, at `distance`, is still this arm."""
        assert self.expected
        radius = FOLLOW_RADIUS if self.in_view(stamp) else ADOPT_RADIUS
        return distance < radius + 3 * min(self.expected.sigma, _VAGUEST)

    def is_startled_by(self, sighting: Sighting) -> bool:
        assert self._correction
        return self._correction.surprise(sighting) > _CONFIRMING_SURPRISE

    def adopts(self, id: str, distance: float, sighting: Sighting) -> bool:
        """Whether the nearest instrument has now been where the arm is for long enough."""
        assert self.expected and self._correction
        sigma, now, (candidate, since, last) = self.expected.sigma, sighting.time, self._candidate
        fits = sigma < _VAGUEST and distance < ADOPT_RADIUS + 3 * sigma
        if not fits or not self._correction.surprise(sighting) < _CONFIRMING_SURPRISE:
            self._candidate = '', now, now
            return False
        since = since if candidate == id and now - last <= _LONGEST_GAP else now
        self._candidate = id, since, now
        return now - since >= _WAITS[bool(self.doubt) or id in self._others]

    def observe(self, id: str, sighting: Sighting, ids: Collection[str], elapsed: float) -> None:
        """Learn from the arm's own instrument. `ids` are all those in the frame."""
        assert self._correction and self.expected
        self.id, self._others = id, set(ids) - {id}
        self.seen_at = self._own_at = sighting.time
        if not math.isnan(sighting.shaft):
            self._shaft = sighting.shaft, sighting.time
        if math.isnan(surprise := self._correction.surprise(sighting)):
            return
        self._correction.update(sighting)
        fits = self.monitor.judge(self.expected, surprise, self._correction.offset, elapsed)
        if fits or self.doubt:
            self.sightings.append(sighting)
        if fits and self.monitor.holds:
            self.fitted_at = sighting.time
            if self.doubt and not self._is_zoomed:
                self._trust(still_holds=True)

    def _trust(self, still_holds: bool) -> None:
        self.moves += self.doubt == MOVED and not still_holds
        if still_holds:
            self.keyframes = np.concatenate([self._earlier, self.keyframes])
        self.doubt, self.monitor, self._earlier = '', Monitor(), NO_KEYFRAMES
        self.epoch += 1

    def miss(self, unnamed: Collection[str], camera: Camera, stamp: float, elapsed: float) -> None:
        """Note a frame without the arm's instrument, in which those with `unnamed` ids are."""
        if self.doubt or not self.expected:
            return
        rays, scale, *_ = self.expected
        strayed = self.id in unnamed and stamp - self._own_at <= _LONGEST_GAP
        self._own_at = stamp if strayed else self._own_at
        newcomer = any(id not in self._others for id in unnamed)
        if strayed or (newcomer and camera.has_in_view(rays[0], FOLLOW_RADIUS * scale)):
            self.monitor.against(elapsed)

    def pose(self, stamp: float) -> ArmPose | None:
        """Return the corrected pose at `stamp` on the robot's clock, if there is a sound one."""
        if self.problem or not self._correction:
            return None
        if self.expected and (pose := self.poses.trajectory.at(stamp)):
            return self._correction.corrected(pose)
        self.pose_problem = LATE
        return None

    def record(self, stamp: float, refit: bool) -> ArmRecord:
        """Return what `learn` needs. For a `refit`, the sightings are handed over."""
        sightings = self.sightings.rows if refit else self.sightings.rows[:0]
        if refit:
            self.sightings.clear()
        fit = self.registration if len(sightings) or len(self.keyframes) else None
        return ArmRecord(self.poses.trajectory, fit, self.keyframes, sightings, self.in_view(stamp))

    def adopt(self, finding: Finding, stamp: float) -> None:
        """Take up what `learn` found. A sound fit is never given up for one that is not."""
        (keyframes, new, id), old = finding, self.registration
        if id:
            if self.in_view(stamp) or not new:
                return
            self.restart(None, self.doubt)
            self._correction, self.id = Correction(new), id
            self._trust(still_holds=False)
        elif self._correction and new and old:
            if self.doubt and new.position_sigma > 2 * old.position_sigma:
                keyframes = keyframes[len(keyframes) // 3 :]  # The camera was still moving.
            elif old.problem or not new.problem:
                self._correction.refitted(new)
                if self.doubt:
                    self._trust(still_holds=False)
        self.keyframes = keyframes
