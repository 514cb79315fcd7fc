"""A calibrated pair of cameras: from pixels to rays, and from rays back to the picture.

A ray is (x / z, y / z) in the rectified frame, whose x axis runs from the left eye to the right.
The two rays to a point have the same y, and their x differ by the disparity: baseline / z.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Size
from surgtool_detector.core.records import Floats, Picture, Point


@dataclass(frozen=True, eq=False)
class Eye:
    """One camera, as its pictures arrive."""

    size: Size
    matrix: Floats
    """As in OpenCV and ROS, where the first pixel's centre is (0, 0)."""
    distortion: Floats
    rotation: Floats
    """From the picture's frame to the rectified one."""
    fisheye: bool = False

    @cached_property
    def focal(self) -> float:
        """In pixels."""
        return float(self.matrix[0, 0] * self.matrix[1, 1]) ** 0.5

    def rays(self, pixels: Sequence[Point]) -> Floats:
        """Return the (n, 2) rays through points of the picture."""
        undistort = cv2.fisheye.undistortPoints if self.fisheye else cv2.undistortPoints
        points = np.array(pixels, float)[:, None] - 0.5
        return np.asarray(undistort(points, self.matrix, self.distortion, R=self.rotation)[:, 0])

    def patch(self, rgb: Picture, centre: Point, step: float, size: Size) -> tuple[Floats, Floats]:
        """Sample a grey, rectified window round the ray `centre`, with `step` between rays.

        Also return a map that is 1 where the window lies in the picture, and 0 elsewhere.
        """
        x, y = (size[0] - 1) / 2 - centre[0] / step, (size[1] - 1) / 2 - centre[1] / step
        window = np.array([[1 / step, 0, x], [0, 1 / step, y], [0, 0, 1]])
        lens = cv2.fisheye if self.fisheye else cv2
        xs, ys = lens.initUndistortRectifyMap(
            self.matrix, self.distortion, self.rotation, window, size, cv2.CV_32FC1
        )
        width, height = self.size
        inside = (xs >= 0) & (xs <= width - 1) & (ys >= 0) & (ys <= height - 1)
        # Only this part of the picture is converted, and smoothed so that sampling doesn't alias.
        blur = int(step * self.focal / 2 + 0.25) * 2 + 1
        (x1, x2), (y1, y2) = _span(xs, blur, width), _span(ys, blur, height)
        grey = cv2.blur(cv2.cvtColor(rgb[y1:y2, x1:x2], cv2.COLOR_RGB2GRAY), (blur, blur))
        levels = cv2.remap(grey, xs - x1, ys - y1, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return levels.astype(np.float32), inside.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Rig:
    """Both eyes."""

    left: Eye
    right: Eye
    baseline: float
    """In metres."""
    to_camera: Floats
    """The rotation from the rectified frame to the left camera's own."""

    @cached_property
    def left_optical(self) -> Eye:
        """The left eye, with rays in its own optical frame."""
        return replace(self.left, rotation=self.to_camera @ self.left.rotation)

    def check_sizes(self, left: Picture, right: Picture) -> None:
        """Refuse pictures that the calibration was not made for."""
        for name, eye, rgb in (('left', self.left, left), ('right', self.right, right)):
            if rgb.shape[1::-1] != eye.size:
                raise SurgtoolError(
                    f'the {name} calibration is for {eye.size[0]}x{eye.size[1]}, but the picture '
                    f'is {rgb.shape[1]}x{rgb.shape[0]}: calibrate the camera at this size'
                )


def _span(places: np.ndarray, margin: int, length: int) -> tuple[int, int]:
    """The pixels along one side of the picture that `places` touch. It is never empty."""
    low, high, _, _ = cv2.minMaxLoc(places)
    start = int(min(max(low - margin, 0), length - 1))
    return start, int(min(max(high + margin + 1, start + 1), length))
