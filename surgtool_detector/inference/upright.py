"""Showing a rolled picture to the model upright.

The classes are sides of an upright picture. Quarter turns come near enough to that, lose no corner
of the picture, and map boxes back exactly.
"""

import cv2
import numpy as np

from surgtool_detector.core.geometry import Region, Size, resize
from surgtool_detector.core.records import Detection, Floats, Picture, Point

_ROTATIONS = cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE


def turn(rgb: Picture, turns: int, size: Size) -> Picture:
    """Turn a picture anticlockwise by 1 to 3 quarter turns, and stretch it to `size`."""
    small = resize(rgb, (size[1], size[0]) if turns % 2 else size)
    return np.asarray(cv2.rotate(small, _ROTATIONS[turns - 1]), np.uint8)


def detection_turned_back(detection: Detection, turns: int, region: Region) -> Detection:
    """Undo `turn` for a detection that was placed as if the turned picture filled `region`."""
    left, top, width, height = region

    def back(x: float, y: float) -> Point:
        across, down = (x - left) / width, (y - top) / height
        for _ in range(turns):
            across, down = 1 - down, across
        return left + across * width, top + down * height

    return detection.transformed(back)


def heatmaps_turned_back(heatmaps: Floats, turns: int) -> Floats:
    """Undo `turn` for (n, h, w) maps, which keep that shape."""
    size = heatmaps.shape[2], heatmaps.shape[1]
    return np.stack([cv2.resize(cv2.rotate(each, _ROTATIONS[-turns]), size) for each in heatmaps])
