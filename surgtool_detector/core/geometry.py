"""Coordinates and resizing, for training and inference alike."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import MAX_SIDE, Floats, Picture, Point

Size = tuple[int, int]
"""Width, height."""
Region = tuple[int, int, int, int]
"""x, y, width, height."""


def size_of(picture: Picture) -> Size:
    """Return a picture's width and height."""
    return picture.shape[1], picture.shape[0]


def resize(picture: Picture, size: Size, out: Picture | None = None) -> Picture:
    """Stretch `picture` bilinearly, as torch does. The cost depends on `size` alone."""
    if out is None and picture.shape[1::-1] == size:
        return np.ascontiguousarray(picture)
    return np.asarray(cv2.resize(picture, size, out, interpolation=cv2.INTER_LINEAR))


def check_picture(rgb: object) -> None:
    """Refuse anything but an 8-bit RGB array of a size that we accept."""
    if not isinstance(rgb, np.ndarray):
        raise SurgtoolError(f'a frame must be an H x W x 3 uint8 array, not {type(rgb).__name__}')
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.size == 0:
        raise SurgtoolError(
            f'a frame must be an H x W x 3 uint8 array, not {rgb.dtype} of shape {rgb.shape}'
        )
    if max(rgb.shape) > MAX_SIDE:
        raise SurgtoolError(
            f'the frame is {rgb.shape[1]}x{rgb.shape[0]}; the limit is {MAX_SIDE} pixels a side'
        )


def checked_region(crop: Sequence[int]) -> Region:
    """Return a user's `crop` as a region."""
    if len(crop) != 4 or any(v != int(v) for v in crop) or min(crop[:2]) < 0 or min(crop[2:]) < 1:
        raise SurgtoolError(f'crop {list(crop)} is not x, y, width and height in whole pixels')
    x, y, width, height = map(int, crop)
    return x, y, width, height


def cut(picture: Picture, region: Region) -> Picture:
    """Return a view of `region`, which must lie inside `picture`."""
    x, y, width, height = region
    if x + width > picture.shape[1] or y + height > picture.shape[0]:
        raise SurgtoolError(
            f'crop {list(region)} (x, y, width, height) does not fit in the '
            f'{picture.shape[1]}x{picture.shape[0]} frame'
        )
    return picture[y : y + height, x : x + width]


def well_inside(point: Point, region: Region) -> bool:
    """Whether `point` is more than a pixel from each of `region`'s edges."""
    x, y, width, height = region
    return 1 < point[0] - x < width - 1 and 1 < point[1] - y < height - 1


def spread(maps: Floats, region: Region, size: Size) -> Floats:
    """Redraw (n, h, w) maps of `region` so that they span a frame of `size`, with 0 elsewhere."""
    if region == (0, 0, *size):
        return maps
    height, width = maps.shape[1:]
    left, top = round(region[0] * width / size[0]), round(region[1] * height / size[1])
    left, top = min(left, width - 1), min(top, height - 1)
    right = max(left + 1, round((region[0] + region[2]) * width / size[0]))
    bottom = max(top + 1, round((region[1] + region[3]) * height / size[1]))
    whole = np.zeros_like(maps)
    for source, target in zip(maps, whole, strict=True):
        target[top:bottom, left:right] = cv2.resize(
            source, (right - left, bottom - top), interpolation=cv2.INTER_AREA
        )
    return whole
