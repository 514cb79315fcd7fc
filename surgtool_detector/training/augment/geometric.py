"""Augmentation that moves things: zoom, shift, turn and flip, with the labels following."""

import math

import cv2
import numpy as np

from surgtool_detector.core.geometry import Size
from surgtool_detector.core.records import Floats, Picture
from surgtool_detector.training.targets import Targets

MIN_VISIBLE = 0.3
"""A box with less of its area in view loses its label."""


def random_view(rng: np.random.Generator, targets: Targets, size: Size, zoom: float) -> Floats:
    """Return a 2x3 map from fractions of a frame to fractions of a new view of it.

    `zoom` is the chance of a close-up, which stays on an instrument.
    """
    scale = math.exp(rng.uniform(math.log(0.8), math.log(1.3)))
    centre: Floats = np.full(2, 0.5)
    target = 0.5 + rng.uniform(-0.15, 0.15, 2)
    if len(targets.boxes) and rng.random() < zoom:
        box = targets.boxes[rng.integers(len(targets.boxes))]
        scale = max(scale, min(rng.uniform(1.3, 2.8), 0.45 / float((box[2:] - box[:2]).max())))
        centre, target = (box[:2] + box[2:]) / 2, rng.uniform(0.15, 0.85, 2)
    squeeze = math.exp(rng.uniform(-0.14, 0.08))
    angle = math.radians(rng.normal(0, 16 if rng.random() < 0.25 else 4))
    cos, sin, aspect = math.cos(angle), math.sin(angle), size[0] / size[1]
    linear = np.diag([scale * squeeze, scale / squeeze]) @ [
        [cos, -sin / aspect],
        [sin * aspect, cos],
    ]
    return np.column_stack([linear, target - linear @ centre])


def flipped(view: Floats, axis: int) -> Floats:
    """Return `view`, mirrored left to right (axis 0) or top to bottom (axis 1)."""
    view = view.copy()
    view[axis] = [0, 0, 1] - view[axis]
    return view


def warp_picture(picture: Picture, view: Floats, size: Size) -> Picture:
    """Draw `view` of `picture` at `size`, black where the frame ends."""
    matrix = view * np.array(size)[:, None] / [picture.shape[1], picture.shape[0], 1]
    # OpenCV counts from the first pixel's centre, and we count from its corner.
    matrix[:, 2] += matrix[:, :2].sum(1) / 2 - 0.5
    return np.asarray(cv2.warpAffine(picture, matrix, size))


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
    points[~((points >= 0) & (points <= 1)).all(2)] = np.nan
    visible = (high - low).prod(1) > MIN_VISIBLE * 4 * half.prod(1)
    return targets._replace(boxes=np.hstack([low, high]), keypoints=points).select(visible)
