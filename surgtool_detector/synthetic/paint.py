"""Brushes that the parts of a scene share."""

from collections.abc import Sequence
from typing import TypeVar

import cv2
import numpy as np

from surgtool_detector.core.records import Picture

Item = TypeVar('Item')
Size = tuple[int, int]
"""Width, height."""
Colour = tuple[float, ...]


def pick(rng: np.random.Generator, items: Sequence[Item]) -> Item:
    """Choose one item, keeping its type."""
    return items[int(rng.integers(len(items)))]


def noise(rng: np.random.Generator, size: Size, cells: Size) -> np.ndarray:
    """Return a smooth random field of about unit spread, with `cells` bumps across and down."""
    grid = rng.standard_normal((cells[1] + 1, cells[0] + 1), np.float32)
    return cv2.resize(grid, size, interpolation=cv2.INTER_CUBIC)


def to_bytes(levels: np.ndarray) -> Picture:
    """Round levels from 0 to 255, saturating at both ends."""
    return cv2.convertScaleAbs(np.maximum(levels, 0)).astype(np.uint8, copy=False)


def dim(rgb: np.ndarray, light: np.ndarray) -> None:
    """Scale `rgb` in place by an 8-bit map, in which 255 leaves a pixel as it is."""
    rgb[:] = cv2.multiply(rgb, cv2.cvtColor(light, cv2.COLOR_GRAY2RGB), scale=1 / 255)


def wander(rng: np.random.Generator, start: np.ndarray, length: float, curl: float) -> np.ndarray:
    """Return the 24 points of a smooth random path."""
    turns = np.interp(np.linspace(0, 5, 24), np.arange(6), rng.normal(0, curl, 6))
    heading = rng.uniform(0, 2 * np.pi) + np.cumsum(turns)
    return start + np.cumsum(np.stack([np.cos(heading), np.sin(heading)], 1), 0) * length / 24


def stroke(canvas: np.ndarray, points: np.ndarray, colour: Colour, width: float) -> None:
    """Draw a smooth line through points that need not lie on whole pixels."""
    path = np.round(points * 16).astype(np.int32)
    cv2.polylines(canvas, [path], False, colour, max(1, round(width)), cv2.LINE_AA, 4)


def letters(rng: np.random.Generator, count: int) -> str:
    """Return random capitals, digits and spaces."""
    return ''.join(pick(rng, 'AABCDEEFGHIIKLMNOOPRSTUVX012348   ') for _ in range(count))
