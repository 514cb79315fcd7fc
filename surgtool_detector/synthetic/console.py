"""What a surgeon's console draws over the picture. None of it is an instrument."""

import cv2
import numpy as np

from surgtool_detector.core.records import Picture
from surgtool_detector.synthetic.paint import Colour, letters, pick, stroke

_INKS = [(245, 245, 245), (200, 200, 200), (250, 210, 60), (80, 180, 250), (110, 220, 120)]
_PANELS = [(12, 12, 14), (55, 58, 64), (120, 124, 130), (25, 60, 115), (190, 195, 200)]
_FONTS = [cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_PLAIN]


def draw_console(rgb: Picture, rng: np.random.Generator) -> None:
    """Draw random text bars, icons and pop-ups in place, mostly along the picture's edges."""
    height, width = rgb.shape[:2]
    row = max(4, round(height * rng.uniform(0.035, 0.075)))
    for y in (0, height - row):
        if rng.random() < 0.55:
            cells = int(rng.integers(1, 5))
            for cell in range(cells):
                _panel(rng, rgb, (cell * width // cells, y, width // cells - 3, row), row)
    for _ in range(rng.integers(1, 6)):
        side = round(row * rng.uniform(1, 2.6))
        x, y = (int(rng.integers(max(1, extent - side))) for extent in (width, height))
        x = pick(rng, [x, row // 3, width - side - row // 3])
        _icon(rng, rgb[y : y + side, max(0, x) : x + side])
    if rng.random() < 0.5:
        _prompt(rng, rgb, row)
    if rng.random() < 0.15:
        _off_screen_marker(rng, rgb, row)
    if rng.random() < 0.3:
        x, y = int(width * rng.uniform(0, 0.7)), int(height * rng.uniform(0, 0.8))
        _panel(rng, rgb, (x, y, row * int(rng.integers(3, 10)), row * int(rng.integers(1, 4))), row)


def _prompt(rng: np.random.Generator, rgb: Picture, row: int) -> None:
    """A dark pop-up over the bottom bar, with a shaded drawing of a grip or an arm."""
    side = round(row * rng.uniform(1.3, 2.4))
    x, y = int(rng.integers(max(1, rgb.shape[1] - 3 * side))), max(0, len(rgb) - row - side)
    plate = rgb[y : y + side, x : x + 3 * side]
    _tint(rng, plate, _PANELS[0])
    cv2.putText(
        plate, letters(rng, 16), (2, side // 4), _FONTS[0], side / 190, _INKS[1], 1, cv2.LINE_AA
    )
    path = np.array([2.4, 0.5]) * side + np.cumsum(rng.normal(0, 0.16 * side, (6, 2)), 0).clip(
        -0.4 * side, 0.4 * side
    )
    for start in range(len(path) - 1):
        width = side * rng.uniform(0.08, 0.3)
        for share, tone in ((1, rng.uniform(30, 120)), (0.6, rng.uniform(140, 250))):
            stroke(plate, path[start : start + 2], (tone,) * 3, share * width)


def _off_screen_marker(rng: np.random.Generator, rgb: Picture, row: int) -> None:
    """The striped bar at the edge that points to an instrument out of view."""
    x, y = pick(rng, [row // 4, rgb.shape[1] - row]), int(rng.integers(len(rgb)))
    bar = rgb[y : y + 6 * row, max(0, x) : x + max(2, row // 2)]
    stripes = np.indices(bar.shape[:2]).sum(0) // max(2, row // 2) % 2
    bar[:] = np.array([_PANELS[0], pick(rng, _INKS)])[stripes]


def _tint(rng: np.random.Generator, area: np.ndarray, colour: Colour) -> None:
    opacity = min(1.0, rng.uniform(0.4, 1.3))
    area[:] = area * (1 - opacity) + np.array(colour) * opacity


def _panel(
    rng: np.random.Generator, rgb: Picture, place: tuple[int, int, int, int], row: int
) -> None:
    """A plate with an icon and lines of text."""
    x, y, width, height = place
    area = rgb[y : y + height, x : x + width]
    if not area.size:
        return
    ink, font = pick(rng, _INKS), pick(rng, _FONTS)
    _tint(rng, area, pick(rng, _PANELS))
    if rng.random() < 0.5:
        cv2.rectangle(area, (0, 0), (width - 1, height - 1), ink)
    _icon(rng, area[:row, :row])
    scale = cv2.getFontScaleFromHeight(font, max(2, row // 2))
    for base in range(row * 3 // 4, height, row):
        text = letters(rng, int(rng.integers(4, 26)))
        cv2.putText(area, text, (row * 5 // 4, base), font, scale, ink, 1, cv2.LINE_AA)


def _icon(rng: np.random.Generator, area: np.ndarray) -> None:
    """A number or a glyph, on a disc, a plate or nothing."""
    if not area.size:
        return
    half, ink = min(area.shape[:2]) // 2, pick(rng, _INKS)
    backing = rng.random()
    if backing < 0.45:
        cv2.circle(area, (half, half), half, pick(rng, _PANELS), -1, cv2.LINE_AA)
        cv2.circle(area, (half, half), max(0, half - 1), ink, 1, cv2.LINE_AA)
    elif backing < 0.85:
        _tint(rng, area, pick(rng, _PANELS))
    if rng.random() < 0.4:
        corner = half * 3 // 5, half * 7 // 5
        cv2.putText(area, str(rng.integers(1, 5)), corner, _FONTS[0], half / 25, ink, 2, 16)
    else:
        for _ in range(rng.integers(1, 4)):
            glyph = rng.integers(1, 6, (rng.integers(2, 5), 2)) * half / 3
            stroke(area, glyph, ink, half * rng.uniform(0.05, 0.25))
