"""From pixels to rays and back. A ray is (x / z, y / z) in the camera's optical frame."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region, Size
from surgtool_detector.core.records import Detection, Floats, Point
from surgtool_detector.inference.stereo.rig import Eye

POINTS = ('hinge', 'tip')
SIGHTING = np.dtype(
    [
        ('time', float),
        ('rays', float, (2, 2)),
        ('sigmas', float, 2),
        ('depths', float, 2),
        ('depth_sigmas', float, 2),
        ('wrist', float, 2),
        ('shaft', float),
    ]
)
"""A `Sighting` as a row of an array."""
TYPICAL_FOCAL = 1.35
"""An endoscope's focal length, in heights of a 4:3 picture."""
ALONG = 3.0
"""How much less sure the detector is of the hinge along the jaws than across them."""
_LEAST_SIGMA = 0.001
"""In rays: half a pixel or so."""
_SIGHTED = (*POINTS, 'wrist', 'shaft')
_UNSEEN = (math.nan, math.nan)


class Sighting(NamedTuple):
    """What one frame shows of an instrument, with NaN for what it does not."""

    time: float
    rays: tuple[Point, ...]
    """To the hinge and the tip, as are the next three."""
    sigmas: list[float]
    depths: list[float]
    """Along z in metres, where two eyes measured them."""
    depth_sigmas: list[float]
    wrist: Point
    shaft: float
    """The direction from the wrist along the shaft, in radians."""


@dataclass(frozen=True, eq=False)
class Camera:
    """The eye whose detections are used."""

    eye: Eye
    """Its `rotation` leads to the optical frame."""
    calibrated: bool = True

    @classmethod
    def uncalibrated(cls, region: Region) -> Camera:
        """Return a pinhole that looks at the middle of `region`. Fits correct its focal length."""
        x, y, width, height = region
        focal = TYPICAL_FOCAL * math.sqrt(0.75 * width * height)
        matrix = [[focal, 0, x + (width - 1) / 2], [0, focal, y + (height - 1) / 2], [0, 0, 1]]
        return cls(Eye((x + width, y + height), np.array(matrix), np.zeros(5), np.eye(3)), False)

    def sighting(self, detection: Detection, time: float) -> Sighting:
        seen, focal = detection.keypoints, self.eye.focal
        names = [name for name in _SIGHTED if name in seen]
        found = self.eye.rays([seen[name][:2] for name in names]).tolist() if names else []
        rays = dict(zip(names, found, strict=True))
        hinge, tip, wrist, shaft = [rays.get(name, _UNSEEN) for name in _SIGHTED]
        sigmas = [
            max(seen[n].sigma / focal, _LEAST_SIGMA) if n in seen else math.nan for n in POINTS
        ]
        placed = [detection.positions.get(name) for name in POINTS]
        return Sighting(
            time,
            (hinge, tip),
            sigmas,
            [each.xyz[2] if each else math.nan for each in placed],
            [each.covariance[2][2] ** 0.5 if each else math.nan for each in placed],
            wrist,
            math.atan2(shaft[1] - wrist[1], shaft[0] - wrist[0]),
        )

    def pixels(self, rays: Floats) -> Floats:
        """Return where (n, 2) rays meet the picture."""
        eye, none = self.eye, np.zeros(3)
        points = (np.c_[rays, np.ones(len(rays))] @ eye.rotation)[:, None]
        lens = cv2.fisheye if eye.fisheye else cv2
        found = lens.projectPoints(points, none, none, eye.matrix, eye.distortion)[0]
        return np.asarray(found[:, 0] + 0.5)

    def has_in_view(self, ray: Point, margin: float) -> bool:
        """Whether `ray` is at least `margin`, in rays, inside the picture."""
        focal = self.eye.focal
        middles = zip(self.eye.size, self.eye.matrix[:2, 2].tolist(), strict=True)
        halves = (min(middle, side - middle) / focal for side, middle in middles)
        return all(abs(part) + margin < half for part, half in zip(ray, halves, strict=True))


def check_size(eye: Eye, size: Size) -> None:
    """Refuse frames that are neither the calibration's size, nor two of that side by side."""
    if size not in (eye.size, (2 * eye.size[0], eye.size[1])):
        raise SurgtoolError(
            'the calibration is for {}x{}, but the picture is {}x{}'.format(*eye.size, *size)
        )


class CameraChoice:
    """A stream's camera. It changes only when it must, since that voids what was learnt."""

    def __init__(self) -> None:
        self.camera: Camera | None = None
        self.problem = ''
        """Why a calibration is not used."""
        self._size = 0, 0

    def update(self, eye: Eye | None, size: Size, region: Region) -> Camera:
        """Take the calibration if there is one, the frame's size, and the part that is searched."""
        try:
            self.problem = ''
            if eye:
                check_size(eye, size)
        except SurgtoolError as error:
            eye, self.problem = None, str(error)
        old = self.camera
        if eye and not (old and old.eye is eye):
            self.camera = Camera(eye)
        elif not eye and (not old or old.calibrated or size != self._size):
            self.camera = Camera.uncalibrated(region)
        self._size = size
        assert self.camera
        return self.camera
