"""The plain records that everything passes around.

Coordinates are pixels of the source picture, counted from its top-left corner, so the first
pixel's centre is (0.5, 0.5).
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Box: TypeAlias = tuple[float, float, float, float]
"""x1, y1, x2, y2."""
Point: TypeAlias = tuple[float, float]
Picture: TypeAlias = 'NDArray[np.uint8]'
"""H x W x 3, in RGB order."""
Floats: TypeAlias = 'NDArray[np.floating]'

MIN_SCORE = 0.01
"""Average precision is computed from detections down to this score."""
MAX_SIDE = 8192
"""The longest side of a picture that is accepted, in pixels."""
REGION_95 = 7.815
"""The squared Mahalanobis distance that holds 95% of a Gaussian in three dimensions."""


@dataclass(frozen=True, slots=True)
class Position:
    """A tip in the left camera's optical frame: x right, y down and z forward, in metres."""

    xyz: tuple[float, float, float]
    covariance: tuple[tuple[float, ...], ...]
    """3 x 3, in square metres."""


@dataclass(frozen=True, slots=True)
class Detection:
    """One instrument in one frame, found or labelled. A label has a score of 1."""

    instrument: str
    box: Box
    tip: Point | None = None
    score: float = 1.0
    id: str = ''
    position: Position | None = None
    """Only where two eyes measured it."""


@dataclass(frozen=True, slots=True)
class Result:
    """What the detector makes of one frame."""

    detections: list[Detection]
    """Best first. No two have the same id."""
    heatmaps: Floats
    """classes x h x w, from 0 to 1, spanning the whole frame."""


@dataclass(frozen=True, slots=True)
class LabelledFrame:
    """One frame of a source, with all the instruments in it. With none, the frame is empty."""

    source: Path
    frame: int
    instruments: tuple[Detection, ...]
