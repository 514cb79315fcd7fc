"""A generated clip of a cable-driven robot, whose bases and true poses are known.

Each arm has the joints of a da Vinci's patient-side manipulator. It reports the pose that its
motors would give, and is drawn where offsets, gear errors, coupling and friction leave it.
"""

import cmath
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import yaml

from surgtool_detector.core.poses import Reading, quaternion, rotation_matrix
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import Detection, Floats, Keypoint, Picture, Position
from surgtool_detector.data.kinematics import write_kinematics
from surgtool_detector.data.sources import video_writer
from surgtool_detector.synthetic.backgrounds import tissue, vignette
from surgtool_detector.synthetic.instruments import Placed, Pose, draw_instruments
from surgtool_detector.synthetic.paint import Size, dim
from surgtool_detector.synthetic.parts import Appearance, random_appearance
from surgtool_detector.synthetic.stereo import BASELINE, calibration_fields

LINK, JAW, SHAFT = 0.0091, 0.0102, 0.008
"""A Large Needle Driver, in metres: wrist to hinge, hinge to tip, and the shaft's diameter."""
POSE_RATE = 100
_ARMS = {
    # name: its tracker's id, and in the camera's frame its remote centre and its wrist at rest.
    'PSM1': ('right', (0.15, 0.04, 0.05), (0.029, 0.011, 0.1)),
    'PSM2': ('left', (-0.15, 0.03, 0.05), (-0.029, 0.006, 0.1)),
    'PSM3': ('right_2', (0.1, -0.11, 0.06), (0.018, -0.026, 0.105)),
}
_SWING = np.array([0.13, 0.13, 0.013, 0.9, 0.55, 0.55])
"""The range of yaw, pitch, insertion, roll, wrist pitch and wrist yaw, in radians or metres."""
_OFFSET = np.array([0.01, 0.01, 0.001, 0.05, 0.05, 0.05])
_FRICTION = np.array([0.002, 0.002, 0.0002, 0.05, 0.05, 0.05])
"""How far each joint trails its motor while it moves."""
_GEAR_ERROR = np.array([0.01, 0.01, 0.01, 0.03, 0.03, 0.03])
_COUPLING = 0.05
"""The share of the wrist's pitch that leaks into its yaw."""
_TISSUE_DEPTH = 0.15
_NOISE = 2.0


class Skeleton(NamedTuple):
    """An instrument in space."""

    pivot: Floats
    wrist: Floats
    hinge: Floats
    rotation: Floats
    """The hinge's axes: x along its pin, and z along the jaws."""
    jaw: float

    @property
    def tip(self) -> Floats:
        return self.hinge + JAW * math.cos(self.jaw / 2) * self.rotation[:, 2]

    @property
    def points(self) -> dict[str, Floats]:
        """By the names of keypoints."""
        shaft = self.wrist + 0.1 * (self.pivot - self.wrist)
        return {'shaft': shaft, 'wrist': self.wrist, 'hinge': self.hinge, 'tip': self.tip}

    def moved(self, transform: Floats) -> 'Skeleton':
        turn, shift = transform[:3, :3], transform[:3, 3]
        pivot, wrist, hinge = (turn @ point + shift for point in self[:3])
        return Skeleton(pivot, wrist, hinge, turn @ self.rotation, self.jaw)


class SimulatedArm:
    """One arm, in its base frame, whose origin is the remote centre."""

    def __init__(self, rng: np.random.Generator, insertion: float, errors: float) -> None:
        self._rest = np.array([0, 0, insertion, rng.uniform(-np.pi, np.pi), 0, 0])
        self._rates = rng.uniform(0.5, 2.6, (7, 3))
        self._phases = rng.uniform(0, 2 * np.pi, (7, 3))
        self._offset = errors * rng.normal(0, _OFFSET)
        self._gears = errors * np.diag(rng.normal(0, _GEAR_ERROR))
        self._gears[5, 4] = errors * rng.normal(0, _COUPLING)
        self._friction = errors * _FRICTION
        self.motors: Callable[[float], Floats] = self._wander
        """The six joints and the jaws at any time. Replace it to drive the arm."""

    def reading(self, time: float) -> Reading:
        """Return the pose that the robot reports."""
        own = forward_kinematics(self.motors(time))
        return Reading(time, own.hinge.tolist(), quaternion(own.rotation), own.jaw)

    def skeleton(self, time: float) -> Skeleton:
        """Return where the instrument really is."""
        joints = self.motors(time).copy()
        speed = (joints - self.motors(time - 0.1))[:6] / 0.1
        trailing = self._friction * np.tanh(speed / (0.2 * _SWING))
        joints[:6] += self._offset + self._gears @ (joints[:6] - self._rest) - trailing
        return forward_kinematics(joints)

    def _wander(self, time: float) -> Floats:
        waves = np.sin(self._rates * time + self._phases).sum(1) / 2
        return np.append(self._rest + _SWING * waves[:6], 0.7 * max(waves[6], 0.0))


def forward_kinematics(joints: Floats) -> Skeleton:
    """Return the instrument in its base frame. With all angles 0, it points along -z."""
    yaw, pitch, insertion, roll, wrist_pitch, wrist_yaw, jaw = joints.tolist()
    shaft = _about(1, yaw) @ _about(0, pitch + math.pi) @ _about(2, roll)
    link, wrist = shaft @ _about(1, wrist_pitch), insertion * shaft[:, 2]
    return Skeleton(np.zeros(3), wrist, wrist + LINK * link[:, 2], link @ _about(0, wrist_yaw), jaw)


@dataclass(frozen=True)
class CameraMove:
    """The endoscope is moved at a steady speed, and then stays."""

    start: float
    seconds: float = 0.3
    shift: tuple[float, float, float] = (0.008, 0.004, 0.0)
    turn: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """With `shift`, how the scene moves in the camera's frame, as a rotation vector."""

    def transform(self, time: float) -> Floats:
        share = min(max((time - self.start) / self.seconds, 0.0), 1.0)
        return _transform(
            rotation_matrix(share * np.array(self.turn)), share * np.array(self.shift)
        )


class RobotScene:
    """An endless clip from two rectified eyes. The same arguments always give the same frames.

    Frame n is stamped n / fps, and shows the robot as it was `lag` seconds earlier. `errors`
    scales the joints' errors.
    """

    fps = 30.0

    def __init__(
        self,
        seed: int = 0,
        size: Size = (640, 480),
        arms: Sequence[str] = ('PSM1', 'PSM2'),
        lag: float = 0.08,
        errors: float = 1.0,
        move: CameraMove | None = None,
    ) -> None:
        self.size, self.lag, self._move = size, lag, move
        self.focal = 1.25 * min(size[1], 0.75 * size[0])
        rng = np.random.default_rng(seed)
        self.arms: dict[str, SimulatedArm] = {}
        self._bases: dict[str, Floats] = {}
        for name in arms:
            pivot = _ARMS[name][1] + rng.normal(0, 0.008, 3)
            up = pivot - _ARMS[name][2]
            across = np.cross(up, rng.normal(size=3))
            axes = np.column_stack([across, np.cross(up, across), up])
            self._bases[name] = _transform(axes / np.linalg.norm(axes, axis=0), pivot)
            self.arms[name] = SimulatedArm(rng, float(np.linalg.norm(up)), errors)
        self._appearances = {name: _large_needle_driver(rng) for name in arms}
        self._background = tissue(rng, size, ['pink', 'red', 'liver', 'fat'], wet=0.9)
        self._light = vignette(size, 0.35)
        self._grain = rng.normal(0, _NOISE, (size[1] + 64, size[0], 3)).astype(np.float32)
        k = np.array([[self.focal, 0, size[0] / 2 - 0.5], [0, self.focal, size[1] / 2 - 0.5]])
        k = np.vstack([k, (0, 0, 1)])
        self.calibrations = [
            calibration_fields(size, k, np.zeros(5), np.eye(3), np.c_[k, (-self.focal * x, 0, 0)])
            for x in (0, BASELINE)
        ]
        """Each eye's, with the fields of a ROS calibration file."""

    def camera_from_base(self, arm: str, time: float = 0.0) -> Floats:
        """Return the true 4 x 4 transform."""
        return self._camera_moved(time) @ self._bases[arm]

    def skeleton(self, arm: str, time: float) -> Skeleton:
        """Return where an instrument really is, in the left camera's frame."""
        return self.arms[arm].skeleton(time).moved(self.camera_from_base(arm, time))

    def pixel(self, point: Floats, eye: int = 0) -> complex:
        """Return x + iy of a point of the left camera's frame, in an eye's picture."""
        ray = complex(point[0] - eye * BASELINE, point[1]) / point[2]
        return self.focal * ray + complex(*self.size) / 2

    def frame(self, index: int, eye: int = 0) -> tuple[Picture, list[Detection]]:
        """Return an eye's frame, and its labels with the arms' names as ids."""
        time = index / self.fps - self.lag
        rgb = self.background(time, eye)
        skeletons = {name: self.skeleton(name, time) for name in self.arms}
        placed = []
        for name in sorted(skeletons, key=lambda name: -skeletons[name].hinge[2]):
            look, side = self._appearances[name], _ARMS[name][0].partition('_')[0]
            placed.append(Placed(look, self._pose(skeletons[name], look, eye), side, name))
        labels = draw_instruments(rgb, placed)
        dim(rgb, self._light)
        grain = self._grain[(7 * index + 31 * eye) % 64 :][: len(rgb)]
        return np.asarray(cv2.add(rgb, grain, dtype=cv2.CV_8U), np.uint8), labels

    def background(self, time: float, eye: int = 0) -> Picture:
        """Return the tissue: a plane, which the left eye first saw square on."""
        moved, corners = self._camera_moved(time), np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        points = np.c_[0.3 * corners, np.ones(4)] * _TISSUE_DEPTH
        before = [self.pixel(point) for point in points]
        after = [self.pixel(moved[:3, :3] @ point + moved[:3, 3], eye) for point in points]
        start, end = (np.array(each, np.complex64).view(np.float32) for each in (before, after))
        warp = cv2.getPerspectiveTransform(start.reshape(4, 2), end.reshape(4, 2))
        warped = cv2.warpPerspective(
            self._background, warp, self.size, borderMode=cv2.BORDER_REFLECT
        )
        return np.asarray(warped, np.uint8)

    def write(self, folder: Path, seconds: float, eyes: int = 1) -> None:
        """Save `left.mp4` and `left.yaml`, the right eye's if asked, and `kinematics.csv`."""
        count = max(1, round(seconds * self.fps))
        for eye, name in enumerate(('left', 'right')[:eyes]):
            with video_writer(folder / f'{name}.mp4', self.fps) as write:
                for index in progress(range(count), 'Generating a scene', count):
                    write(self.frame(index, eye)[0])
            (folder / f'{name}.yaml').write_text(yaml.safe_dump(self.calibrations[eye]))
        readings = (each for index in range(count + 1) for each in self.readings(index))
        write_kinematics(folder / 'kinematics.csv', readings)

    def readings(self, index: int) -> list[tuple[str, Reading]]:
        """Return what the arms report after the frame before this one, up to this one's stamp."""
        first, last = (math.floor(POSE_RATE * n / self.fps) for n in (index - 1, index))
        times = [tick / POSE_RATE for tick in range(max(first + 1, 0), last + 1)]
        return [(name, arm.reading(time)) for time in times for name, arm in self.arms.items()]

    def detections(
        self, index: int, sigma: float = 2.0, stereo: bool = False
    ) -> dict[str, Detection]:
        """Return by arm what a tracker would, with errors of `sigma` pixels, and draw nothing."""
        rng, found = np.random.default_rng(index), {}
        for name in self.arms:
            own = self.skeleton(name, index / self.fps - self.lag)
            keypoints, positions = {}, {}
            for part, point in own.points.items():
                at = self.pixel(point) + complex(*rng.normal(0, sigma, 2))
                keypoints[part] = Keypoint(at.real, at.imag, sigma)
                spread = point[2] ** 2 / self.focal / BASELINE * sigma / 5
                covariance = tuple(map(tuple, np.eye(3) * spread**2))
                positions[part] = Position(tuple(point + rng.normal(0, spread, 3)), covariance)
            corners = np.array([keypoints[part][:2] for part in ('tip', 'hinge', 'wrist')])
            if ((corners[:2] > 0) & (corners[:2] < self.size)).all():
                (x1, y1), (x2, y2), id = corners.min(0) - 20, corners.max(0) + 20, _ARMS[name][0]
                found[name] = Detection(
                    id.partition('_')[0],
                    (x1, y1, x2, y2),
                    keypoints,
                    1.0,
                    id,
                    positions if stereo else {},
                )
        return found

    def _camera_moved(self, time: float) -> Floats:
        return self._move.transform(time) if self._move else np.eye(4)

    def _pose(self, own: Skeleton, look: Appearance, eye: int) -> Pose:
        """Return the flat pose whose wrist, hinge and tip lie where the eye sees the real ones."""
        spread = JAW * math.sin(own.jaw / 2) * own.rotation[:, 1]
        shaft, wrist, hinge, tip = (self.pixel(point, eye) for point in own.points.values())
        link, jaws = hinge - wrist, tip - hinge
        half_opening = math.atan(abs(((self.pixel(own.tip + spread, eye) - tip) / jaws).imag))
        diameter = self.focal * SHAFT / own.wrist[2]
        unit = abs(link) / look.link.length
        return Pose(
            tip=(tip.real, tip.imag),
            heading=cmath.phase(wrist - shaft),
            diameter=diameter,
            pitch=cmath.phase(link / (wrist - shaft)),
            yaw=cmath.phase(jaws / link),
            opening=2 * half_opening,
            stretch=unit / diameter,
            jaw_stretch=abs(jaws) / math.cos(half_opening) / (look.jaw.length * unit),
        )


def _large_needle_driver(rng: np.random.Generator) -> Appearance:
    """Draw lots for pieces that need little stretching to have the real lengths."""
    while True:
        look = random_appearance(rng, 'needle_driver', worn=False)
        if look.link.length > 0.8 * LINK / SHAFT and look.jaw.length > 0.8 * JAW / SHAFT:
            return look


def _about(axis: int, angle: float) -> Floats:
    return rotation_matrix(np.eye(3)[axis] * angle)


def _transform(rotation: Floats, shift: Floats) -> Floats:
    return np.vstack([np.c_[rotation, shift], (0, 0, 0, 1)])
