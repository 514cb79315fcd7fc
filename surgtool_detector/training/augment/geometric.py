"""Augmentation that moves things: zoom, shift, turn and flip, with the labels following."""

from __future__ import annotations

import math

import cv2
import numpy as np

from surgtool_detector.core.geometry import Size
from surgtool_detector.core.records import KEYPOINTS, Floats, Picture
from surgtool_detector.training.targets import Targets

MIN_VISIBLE = 0.3
"""A box with less of its area in view loses its label, unless the end of a jaw shows."""
_ENDS = [KEYPOINTS.index(name) for name in ('tip', 'jaw1', 'jaw2')]
_SPINE = [KEYPOINTS.index(name) for name in ('shaft', 'wrist', 'hinge', 'tip')]


def random_view(rng: np.random.Generator, targets: Targets, size: Size, strength: float) -> Floats:
    """Return a 2x3 map from fractions of a frame to fractions of a new view of it.

    With `strength`, some views are close-ups or far off, some turn boldly, and some end at a tip.
    """
    kind = rng.random() / max(strength, 1e-9)
    chosen = targets.select(rng.integers(len(targets.boxes))) if len(targets.boxes) else None
    if chosen and kind < 0.14 and np.isfinite(chosen.keypoints[_ENDS[0]]).all():
        return _view_to_tip(rng, chosen)
    scale = math.exp(rng.uniform(math.log(0.55 if 0.45 < kind < 0.57 else 0.85), math.log(1.35)))
    centre: Floats = np.full(2, 0.5)
    target = 0.5 + rng.uniform(-0.15, 0.15, 2)
    if kind < 0.45:
        box = (
            chosen.boxes
            if chosen
            else np.tile(rng.uniform(0.3, 0.7, 2), 2) + np.array([0, 0, 0.1, 0.1])
        )
        scale = max(scale, min(rng.uniform(1.3, 2.8), 0.55 / float((box[2:] - box[:2]).max())))
        centre, target = (box[:2] + box[2:]) / 2, rng.uniform(0.15, 0.85, 2)
    squeeze = math.exp(rng.uniform(-0.16, 0.14))
    angle = math.radians(rng.normal(0, 12 if rng.random() < 0.25 else 4))
    if rng.random() < 0.4 * strength:
        angle = _bold_turn(rng, targets, size) or angle
    cos, sin, aspect = math.cos(angle), math.sin(angle), size[0] / size[1]
    linear = np.diag([scale * squeeze, scale / squeeze]) @ [
        [cos, -sin / aspect],
        [sin * aspect, cos],
    ]
    return np.column_stack([linear, target - linear @ centre])


def _view_to_tip(rng: np.random.Generator, instrument: Targets) -> Floats:
    """Return a crop whose edge passes close to the tip, mostly on the side that cuts it off."""
    tip, centre = instrument.keypoints[_ENDS[0]], instrument.boxes.reshape(2, 2).mean(0)
    axis = int(rng.random() * np.abs(tip - centre).sum() > abs(tip[0] - centre[0]))
    extent = np.full(2, rng.uniform(0.5, 1))
    extent[axis] *= rng.uniform(0.55, 1)
    corner = (centre - extent * rng.uniform(0.2, 0.8, 2)).clip(0, 1 - extent)
    inset = rng.normal(-0.02, 0.035)
    corner[axis] = tip[axis] + (inset - extent[axis] if tip[axis] > centre[axis] else -inset)
    return np.column_stack([np.diag(1 / extent), -corner / extent])


def _bold_turn(rng: np.random.Generator, targets: Targets, size: Size) -> float | None:
    """Return an angle of up to 50 degrees, if every shaft clearly keeps its side under it."""
    angle = math.radians(rng.uniform(-50, 50))
    for points in targets.keypoints[:, _SPINE] * size:
        known = points[np.isfinite(points).all(1)]
        if len(known) < 2:
            return None
        before = complex(*known[1] - known[0])
        after = before * complex(math.cos(angle), math.sin(angle))
        if after.real * np.sign(before.real) <= 0.25 * abs(after):
            return None
    return angle


def is_labelled(targets: Targets, in_view: Floats | float) -> np.ndarray:
    """Whether each instrument keeps its label with this share of its box in view."""
    sides = targets.boxes[:, 2:] - targets.boxes[:, :2]
    shows_jaw = (targets.visibility[:, _ENDS] == 1).any(1) & (sides.max(1) > 0.045)
    return (sides.min(1) > 0.015) & ((np.asarray(in_view) > MIN_VISIBLE) | shows_jaw)


def flipped(view: Floats, axis: int) -> Floats:
    """Return `view`, mirrored left to right (axis 0) or top to bottom (axis 1)."""
    view = view.copy()
    view[axis] = [0, 0, 1] - view[axis]
    return view


def cropped(view: Floats, extent: Floats, targets: Targets, rng: np.random.Generator) -> Floats:
    """Return a part of `view` whose sides are `extent` of its own, mostly with an instrument."""
    boxes, corner = warp_targets(targets, view).boxes, rng.uniform(0, 1 - extent)
    if len(boxes) and rng.random() < 0.8:
        centre = boxes[rng.choice(len(boxes))].reshape(2, 2).mean(0)
        corner = centre - extent * rng.uniform(0.15, 0.85, 2)
    return (view - np.outer(corner.clip(0, 1 - extent), (0, 0, 1))) / extent[:, None]


def for_opencv(matrix: Floats) -> Floats:
    """Convert a 2x3 map: OpenCV counts from the first pixel's centre, and we from its corner."""
    return matrix + np.outer(matrix[:, :2].sum(1) / 2 - 0.5, (0, 0, 1))


def warp_picture(picture: Picture, view: Floats, size: Size, fill: bool = False) -> Picture:
    """Draw `view` of `picture` at `size`, black where the frame ends, or to `fill` it mirrored."""
    matrix = view * np.array(size)[:, None] / [picture.shape[1], picture.shape[0], 1]
    border = cv2.BORDER_REFLECT if fill else cv2.BORDER_CONSTANT
    return np.asarray(cv2.warpAffine(picture, for_opencv(matrix), size, borderMode=border))


def warp_targets(targets: Targets, view: Floats) -> Targets:
    """Return the targets that stay in `view`.

    A box turns as the ellipse inside it would: turning its corners would loosen it.
    """
    linear, shift = view[:, :2], view[:, 2]
    low, high = np.split(targets.boxes, 2, 1)
    centre = (low + high) / 2 @ linear.T + shift
    half = np.sqrt(((high - low) / 2) ** 2 @ (linear**2).T)
    low, high = (centre - half).clip(0, 1), (centre + half).clip(0, 1)
    points = targets.keypoints @ linear.T + shift
    moved = targets._replace(boxes=np.hstack([low, high]), keypoints=points).hidden_outside()
    return moved.select(is_labelled(moved, (high - low).prod(1) / (4 * half.prod(1))))
