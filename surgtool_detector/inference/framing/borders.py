"""Black borders round a rectangular or round picture.

A border is black and ends in a sharp edge, along a straight line or a circle. A dark scene fades,
or has edges of other shapes.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from surgtool_detector.core.geometry import Region, Size, size_of
from surgtool_detector.core.records import Picture

THUMBNAIL = 160
"""The side of the grey square in which a frame is judged."""
_BLACK = 32
"""The brightest that a border may be, in grey levels."""
_LIT = 8
"""Grey levels above the border's, at which the picture begins."""
_SHARP = 0.6
"""Just inside an edge, the picture has this share of the brightness that it has further in."""
_MIN_EDGE = 0.3
"""The share of a side that must have a sharp edge."""
_MIN_BORDER = 0.04
"""Borders that add up to less of the frame's width or height than this are left on."""
_MIN_AREA, _ASPECTS = 0.08, (0.6, 2.2)
_OPENING = np.ones((5, 5), np.uint8)
"""Text and noise in a border are thinner than this."""
_PROBES = np.array([[-3], [1], [6]])
"""Thumbnail pixels from an edge: outside it, just inside, and further in."""

Grey = NDArray[np.uint8]


def thumbnail(rgb: Picture) -> Grey:
    """Return a small grey copy, in which the black of any border is 0."""
    small = cv2.resize(rgb, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_NEAREST_EXACT)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    rim = np.sort([grey[0], grey[-1], grey[:, 0], grey[:, -1]])[:, THUMBNAIL // 2].min()
    return np.asarray(cv2.subtract(grey, np.array([float(rim if rim <= _BLACK else 0)])), np.uint8)


def lit_mask(grey: Grey) -> Grey:
    """Return 1 where a thumbnail shows something, and 0 elsewhere."""
    lit = cv2.threshold(grey, _LIT, 1, cv2.THRESH_BINARY)[1]
    return np.asarray(cv2.morphologyEx(lit, cv2.MORPH_OPEN, _OPENING), np.uint8)


def inside_borders(rgb: Picture, grey: Grey, lit: Grey) -> tuple[Region, Region]:
    """Return the picture inside a frame's borders, and roughly the part of it that is lit.

    `grey` and `lit` are the frame's thumbnail and its mask, which must not be empty.
    """
    width, height = size = size_of(rgb)
    outlines, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    areas = [cv2.contourArea(each) for each in outlines]
    # An icon in the border is far smaller than the picture.
    outline = np.vstack([o for o, a in zip(outlines, areas, strict=True) if a >= max(areas) / 20])
    x, y, across, down = cv2.boundingRect(outline)
    scale = np.divide(size, THUMBNAIL)
    extent = _whole(np.tile(scale, 2) * (x, y, across, down))
    if min(across, down) > (1 - _MIN_BORDER) * THUMBNAIL:
        return (0, 0, *size), extent
    centre, radius = cv2.minEnclosingCircle((outline * scale).astype(np.float32))
    spans, edges = ((x, x + across), (y, y + down)), []
    for axis, (low, high) in enumerate(spans):
        # Each side in turn is made the left one.
        views = [each.swapaxes(0, 1) if axis else each for each in (rgb, grey, lit)]
        lines, rest = np.arange(*spans[1 - axis]), THUMBNAIL - high
        offsets = lines * scale[1 - axis] - centre[1 - axis]
        chords = np.sqrt(np.maximum(radius**2 - offsets**2, 0)) / scale[axis]
        middle, flipped = centre[axis] / scale[axis], [each[:, ::-1] for each in views]
        near = _border(views, lines, low, middle - chords)
        far = _border(flipped, lines, rest, THUMBNAIL - 1 - middle - chords)
        # Where a dark scene hides one border, the picture is taken to be centred.
        near, far = (
            near or min(far, round(low * scale[axis])),
            far or min(near, round(rest * scale[axis])),
        )
        edges.append((near, far) if near + far >= _MIN_BORDER * size[axis] else (0, 0))
    (left, right), (top, bottom) = edges
    region = left, top, width - left - right, height - top - bottom
    return region if _is_plausible(region, size) else (0, 0, *size), extent


def _border(views: list[Grey], lines: np.ndarray, low: int, circle: np.ndarray) -> int:
    """The width of the left border in pixels, or 0 for none.

    `views` are the frame, its thumbnail and its mask. The lit part starts at the thumbnail's column
    `low`. `circle` is where, on each of its rows in `lines`, the smallest circle round it starts.
    """
    rgb, grey, lit = views
    if not low:
        return 0
    first = low + lit[lines, low:].argmax(axis=1)
    outside, near, further = grey[lines, np.clip(_PROBES + first, 0, grey.shape[1] - 1)]
    sharp = (near >= _LIT + 4.0 * outside) & (near >= _SHARP * further)
    on_edge = (first <= low + 1) | (np.abs(first - circle) <= 2)
    if np.mean(sharp & on_edge) < _MIN_EDGE:
        return 0
    rows = ((lines[first <= low + 1] + 0.5) * rgb.shape[0] / grey.shape[0]).astype(int)[::4]
    step = rgb.shape[1] / grey.shape[1]
    start = max(0, int((low - 1.5) * step))
    profile = rgb[rows, start : int((low + 2.5) * step) + 1].sum(axis=(0, 2), dtype=int)
    return start + int(np.argmax(2 * profile >= profile[0] + profile[-1]))


def _is_plausible(region: Region, size: Size) -> bool:
    _, _, width, height = region
    large = width * height >= _MIN_AREA * size[0] * size[1]
    return large and _ASPECTS[0] <= width / height <= _ASPECTS[1]


def _whole(values: np.ndarray) -> Region:
    x, y, width, height = (round(each) for each in values.tolist())
    return x, y, width, height
