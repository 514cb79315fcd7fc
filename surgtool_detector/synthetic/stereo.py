"""A generated clip as a stereo endoscope sees it, with each tip's exact place in metres.

The tissue and each instrument are pictures on surfaces in space, which each eye's rays meet through
its own lens. An instrument's surface slants, and bends behind the jaws, but has no thickness.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import yaml

from surgtool_detector.core.records import Floats, Picture
from surgtool_detector.synthetic.backgrounds import vignette
from surgtool_detector.synthetic.clip import Scene
from surgtool_detector.synthetic.instruments import Placed, Pose, draw_instruments
from surgtool_detector.synthetic.paint import Size, dim

BASELINE = 0.005
DEPTHS = (0.05, 0.15)
"""The tips' range, in metres."""
_SHAFT = 0.008
_FOCAL = 0.94
"""In widths of the picture."""
_CANVAS = 1.3
"""How much more than a picture's width and height is painted."""
_COARSE = 4
"""Rays are traced for every fourth pixel, and interpolated."""
_LENSES = ((-0.28, 0.11, 0.001, -0.002, 0.0), (-0.25, 0.08, -0.002, 0.001, 0.0))
_GAINS = (1.0, 0.88)
_NOISE = 2.0

_Surface = Callable[[Floats, Floats], Floats]
"""Gives 1 / z along the left camera's rays (x / z, y / z)."""


class Pair(NamedTuple):
    left: Picture
    right: Picture
    tips: dict[str, Floats]
    """By id, in the left camera's frame, also for an instrument that is out of view."""


class StereoScene(Scene):
    """The eyes differ in lens, aim, brightness and noise. `frame` gives the flat canvas."""

    def __init__(
        self,
        seed: int = 0,
        size: Size = (640, 480),
        instruments: Sequence[str] = ('left', 'right'),
        rectified: bool = False,
    ) -> None:
        super().__init__(seed, (round(size[0] * _CANVAS), round(size[1] * _CANVAS)), instruments)
        self._picture_size, self._focal = size, _FOCAL * size[0]
        self._lamp = vignette(size, 0.35)
        self._grain = np.random.default_rng(seed).normal(0, _NOISE, (size[1] + 64, size[0], 3))
        self._grain = self._grain.astype(np.float32)
        matrices = [
            np.array([[f, 0, size[0] * x], [0, f, size[1] * y], [0, 0, 1]])
            for f, x, y in ((self._focal, 0.51, 0.49), (self._focal * 1.01, 0.48, 0.52))
        ]
        lenses = np.array(_LENSES)
        aim = cv2.Rodrigues(np.array([0.008, 0.02, -0.01]))[0]
        self._origins = np.array([(0, 0, 0), BASELINE * np.array([0.999, 0.02, 0.04])])
        shift = -aim @ self._origins[1][:, None]
        rectifying: Any = cv2.stereoRectify(
            matrices[0], lenses[0], matrices[1], lenses[1], size, aim, shift, alpha=0
        )
        self.calibrations: list[dict[str, Any]] = []
        """Each eye's, with the fields of a ROS calibration file."""
        self._rays = []
        for eye, turn in enumerate((np.eye(3), aim)):
            k, d, r, p = matrices[eye], lenses[eye], rectifying[eye], rectifying[2 + eye]
            self.calibrations.append(calibration_fields(size, k, d, r, p))
            view = (p[:, :3], 0 * d, turn.T @ r.T) if rectified else (k, d, turn.T)
            self._rays.append(_rays(size, *view))

    def write_calibrations(self, folder: Path) -> tuple[Path, Path]:
        """Write `left.yaml` and `right.yaml`."""
        paths = folder / 'left.yaml', folder / 'right.yaml'
        for path, fields in zip(paths, self.calibrations, strict=True):
            path.write_text(yaml.safe_dump(fields, default_flow_style=None, sort_keys=False))
        return paths

    def pair(self, index: int, hidden: Collection[str] = ()) -> Pair:
        """Return both eyes' frames. The right eye's lacks the instruments in `hidden`."""
        time = index / self.fps
        eyes = [self._seen(self._background, _tissue, eye) for eye in (0, 1)]
        depths = {arm: self._depth(arm, time) for arm in range(len(self.instruments))}
        tips = {}
        for arm, depth in sorted(depths.items(), key=lambda item: -item[1]):
            name = self.instruments[arm]
            pose = replace(self._pose(arm, time), diameter=self._focal * _SHAFT / depth)
            x, y = (np.array(pose.tip) - np.array(self.size) / 2) / self._focal
            tips[name] = np.array([x, y, 1]) * depth
            slants = 0.3 + 0.4 * np.sin(self._rates[arm, 6] * time + self._phases[arm, 5])
            heading = pose.heading + pose.pitch + pose.yaw / 2
            surface = partial(_instrument, tips[name], heading, slants)
            layer = self._cut_out(arm, pose)
            for eye in (0,) if name in hidden else (0, 1):
                seen = self._seen(layer, surface, eye)
                dim(eyes[eye], cv2.extractChannel(seen, 3))
                cv2.add(eyes[eye], cv2.cvtColor(seen, cv2.COLOR_RGBA2RGB), eyes[eye])
        for eye, rgb in enumerate(eyes):
            dim(rgb, self._lamp)
            grain = self._grain[(7 * index + 31 * eye) % 64 :][: len(rgb)]
            rgb[:] = cv2.addWeighted(rgb, _GAINS[eye], grain, 1, 0, dtype=cv2.CV_8U)
        return Pair(eyes[0], eyes[1], tips)

    def _depth(self, arm: int, time: float) -> float:
        """Back and forth at a steady speed, so that all depths are equally common."""
        swing = self._rates[arm, 2, 0] * time / 6 + self._phases[arm, 2, 0]
        return float(np.interp(swing % 2, (0, 1, 2), (*DEPTHS, DEPTHS[0])))

    def _cut_out(self, arm: int, pose: Pose) -> Picture:
        """One instrument on black, with how much shows through it as a fourth channel."""
        black, white = (np.full_like(self._background, level) for level in (0, 255))
        for canvas in (black, white):
            draw_instruments(canvas, [Placed(self._appearances[arm], pose, '')], shadow=0)
        through = cv2.extractChannel(cv2.subtract(white, black), 0)
        return np.asarray(cv2.merge([black, through]), np.uint8)

    def _seen(self, layer: Picture, surface: _Surface, eye: int) -> Picture:
        """Follow each of an eye's rays to `surface`, and take the colour of `layer` there."""
        (u, v), (right, down, ahead) = self._rays[eye], self._origins[eye].tolist()
        x, y = u, v
        for _ in range(5 * eye):
            nearness = surface(x, y)
            x, y = u + (right - ahead * u) * nearness, v + (down - ahead * v) * nearness
        xs, ys = (
            cv2.resize(rays * self._focal + (side - 1) / 2, self._picture_size)
            for rays, side in zip((x, y), self.size, strict=True)
        )
        seen = cv2.remap(layer, xs, ys, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return np.asarray(seen, np.uint8)


def _tissue(x: Floats, y: Floats) -> Floats:
    return 1 / (0.175 - 0.03 * y + 0.008 * np.sin(9 * x))


def _instrument(tip: Floats, heading: float, slants: Floats, x: Floats, y: Floats) -> Floats:
    """`slants`: how much nearer the jaws, then the rest, come for each metre behind the tip."""
    (tip_x, tip_y, depth), (jaws, rest) = tip.tolist(), slants.tolist()
    cos, sin = float(np.cos(heading)), float(np.sin(heading))
    behind = (tip_x / depth - x) * cos + (tip_y / depth - y) * sin
    return (1 + jaws * behind + (rest - jaws) * np.maximum(behind - _SHAFT / depth, 0)) / depth


def _rays(size: Size, matrix: Any, lens: Any, to_left: Any) -> Floats:
    """The x / z and y / z, in the left camera's frame, of a coarse grid of an eye's pixels."""
    xs, ys = ((np.arange(side // _COARSE) + 0.5) * side / (side // _COARSE) - 0.5 for side in size)
    pixels = np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2)
    rays = np.column_stack([(pixels - matrix[:2, 2]) / np.diag(matrix)[:2], np.ones(len(pixels))])
    for _ in range(10):  # Invert the lens to well under a hundredth of a pixel.
        landed = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), matrix, lens)[0][:, 0]
        rays[:, :2] += 1.2 * (pixels - landed) / np.diag(matrix)[:2]
    turned = to_left @ rays.T
    return (turned[:2] / turned[2]).reshape(2, len(ys), len(xs)).astype(np.float32)


def calibration_fields(size: Size, k: Any, d: Any, r: Any, p: Any) -> dict[str, Any]:
    """Return the content of a ROS calibration file."""

    def matrix(values: Floats) -> dict[str, Any]:
        rows, cols = np.atleast_2d(values).shape
        return {'rows': rows, 'cols': cols, 'data': values.ravel().tolist()}

    return {
        'image_width': size[0],
        'image_height': size[1],
        'camera_matrix': matrix(k),
        'distortion_model': 'plumb_bob',
        'distortion_coefficients': matrix(d),
        'rectification_matrix': matrix(r),
        'projection_matrix': matrix(p),
    }
