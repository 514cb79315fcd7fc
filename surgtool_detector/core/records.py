"""The plain records that everything passes around.

Coordinates are pixels of the source picture, counted from its top-left corner, so the first
pixel's centre is (0.5, 0.5).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Box: TypeAlias = tuple[float, float, float, float]
"""x1, y1, x2, y2."""
Point: TypeAlias = tuple[float, float]
Picture: TypeAlias = 'NDArray[np.uint8]'
"""H x W x 3, in RGB order."""
Floats: TypeAlias = 'NDArray[np.floating]'

KEYPOINTS = ('tip', 'jaw1', 'jaw2', 'hinge', 'wrist', 'shaft')
"""The skeleton. docs/model.md says where each point lies."""
TOOLS = ('needle_driver', 'forceps', 'scissors', 'unknown')
"""The tool types that a model tells apart."""
MIN_SCORE = 0.01
"""Average precision is computed from detections down to this score."""
MAX_SIDE = 8192
"""The longest side of a picture that is accepted, in pixels."""
REGION_90 = 2.146
"""The radius, in sigmas, that holds 90% of a round Gaussian in two dimensions."""
REGION_95 = 7.815
"""The squared Mahalanobis distance that holds 95% of a Gaussian in three dimensions."""


@dataclass(frozen=True, slots=True)
class Position:
    """A point in the left camera's optical frame: x right, y down and z forward, in metres."""

    xyz: tuple[float, float, float]
    covariance: tuple[tuple[float, ...], ...]
    """3 x 3, in square metres."""


class Keypoint(NamedTuple):
    """A point of an instrument, in pixels."""

    x: float
    y: float
    sigma: float = 0.0
    """The standard deviation of its error along each axis. A label's is 0."""


@dataclass(frozen=True, slots=True)
class Detection:
    """One instrument in one frame, found or labelled. A label has a score of 1."""

    instrument: str
    box: Box
    keypoints: dict[str, Keypoint] = field(default_factory=dict, hash=False)
    """By name, only those that are seen."""
    score: float = 1.0
    id: str = ''
    positions: dict[str, Position] = field(default_factory=dict, hash=False)
    """By name, the keypoints that two eyes measured."""
    tool: str = 'unknown'
    """One of `TOOLS`. A label may name another type, and `unknown` there means unlabelled."""
    hidden: frozenset[str] = frozenset()
    """In a label, the keypoints that cannot be seen. Those in neither field are unlabelled."""

    @property
    def tip(self) -> Point | None:
        """Midway between the ends of the jaws, or None where that is not seen."""
        tip = self.keypoints.get('tip')
        return (tip.x, tip.y) if tip else None

    @property
    def position(self) -> Position | None:
        """The tip's position, where two eyes measured it."""
        return self.positions.get('tip')

    @property
    def direction(self) -> float | None:
        """From hinge to tip, in radians clockwise from the picture's x axis: -pi to pi."""
        return self._angle_from_hinge('tip')

    @property
    def opening(self) -> float | None:
        """The angle between the jaws in the picture, in radians: 0 to pi."""
        one, other = self._angle_from_hinge('jaw1'), self._angle_from_hinge('jaw2')
        if one is None or other is None:
            return None
        return abs(math.remainder(one - other, math.tau))

    def _angle_from_hinge(self, name: str) -> float | None:
        hinge, end = self.keypoints.get('hinge'), self.keypoints.get(name)
        return math.atan2(end.y - hinge.y, end.x - hinge.x) if hinge and end else None

    def transformed(self, move: Callable[[float, float], Point], scale: float = 1.0) -> Detection:
        """Return it with each point moved, by a map that keeps boxes upright.

        `scale` is how much the map enlarges things, and so their sigmas.
        """
        (x1, y1), (x2, y2) = move(*self.box[:2]), move(*self.box[2:])
        moved = {n: Keypoint(*move(p.x, p.y), p.sigma * scale) for n, p in self.keypoints.items()}
        box = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)
        return replace(self, box=box, keypoints=moved)


def only_tip(tip: Point | None) -> dict[str, Keypoint]:
    """Return the `keypoints` of an instrument of which at most the tip is known."""
    return {'tip': Keypoint(*tip)} if tip else {}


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
