"""Opening the jaws of a real instrument. Most are labelled shut, and a model then misses one."""

import cmath
from dataclasses import replace

import cv2
import numpy as np

from surgtool_detector.core.records import TOOLS, Detection, Keypoint, Picture

MAX_GAP = 0.15
"""Jaws count as shut if their ends are at most this share of their length apart."""


def open_jaws(
    picture: Picture, own: np.ndarray, label: Detection, rng: np.random.Generator
) -> tuple[Picture, np.ndarray, Detection] | None:
    """Replace shut jaws by two slimmer copies, turned about the hinge. `own` is a boolean mask."""
    points = {name: complex(p.x, p.y) for name, p in label.keypoints.items()}
    if not {'tip', 'jaw1', 'jaw2'} <= set(points) or label.tool not in TOOLS:
        return None
    hinge, ahead = points['hinge'], points['tip'] - points['hinge']
    if abs(ahead) < 25 or abs(points['jaw1'] - points['jaw2']) > MAX_GAP * abs(ahead):
        return None
    ys, xs = np.indices(own.shape)
    along = ((xs + 1j * ys - hinge) / ahead).real
    jaws = np.dstack([picture, (own & (along > 0.05)) * np.uint8(255)])
    picture, body = picture.copy(), own & (along < 0.2)
    opened, ends = body.copy(), []
    middle, half = rng.normal(0, 0.3), max(0.02, rng.uniform(-0.05, 0.55))
    length = rng.uniform(0.65, 1.15)
    for turn in rng.permutation([middle - half, middle + half]):
        shape = length * rng.uniform(0.9, 1.05), rng.uniform(0.55, 1)
        linear = _rotation(cmath.phase(ahead) + turn) * shape @ _rotation(-cmath.phase(ahead))
        pivot = np.array([hinge.real, hinge.imag])
        matrix = np.column_stack([linear, pivot - linear @ pivot])
        layer = cv2.warpAffine(jaws, matrix, own.shape[::-1])
        shown = (layer[..., 3] > 127) & ~body
        picture[shown] = (layer[shown][:, :3] * rng.uniform(0.4, 1.2)).clip(0, 255)
        opened |= shown
        ends.append(pivot + linear @ (ahead.real, ahead.imag))
    x1, y1, x2, y2 = label.box
    boxed = (body & (xs >= x1) & (xs < x2) & (ys >= y1) & (ys < y2)) | (opened & ~body)
    x, y, width, height = cv2.boundingRect(boxed.astype(np.uint8))
    moved = zip(('jaw1', 'jaw2', 'tip'), (*ends, np.mean(ends, 0)), strict=True)
    keypoints = label.keypoints | {name: Keypoint(*place) for name, place in moved}
    return picture, opened, replace(label, box=(x, y, x + width, y + height), keypoints=keypoints)


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
