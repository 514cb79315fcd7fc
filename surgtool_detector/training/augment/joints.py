"""Moving a real instrument's joints. Most are labelled straight and shut, and a model learns so."""

import cmath
from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from surgtool_detector.core.records import TOOLS, Detection, Floats, Keypoint, Picture
from surgtool_detector.model.info import JAW_POINTS

Cut = tuple[Picture, np.ndarray, Detection]
"""A picture, the boolean mask of one instrument in it, and its label."""
MAX_BEND = 1.4
"""Radians between the shaft and the jaws."""
MAX_GAP = 0.15
"""Jaws count as shut if their ends are at most this share of their length apart."""


def open_jaws(
    picture: Picture, own: np.ndarray, label: Detection, rng: np.random.Generator
) -> Cut | None:
    """Replace shut jaws by two slimmer copies, turned about the hinge."""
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
        matrix = _swing(hinge, ahead, turn, shape)
        layer = cv2.warpAffine(jaws, matrix, own.shape[::-1])
        shown = (layer[..., 3] > 127) & ~body
        picture[shown] = (layer[shown][:, :3] * rng.uniform(0.4, 1.2)).clip(0, 255)
        opened |= shown
        ends.append(matrix @ (*label.keypoints['tip'][:2], 1))
    moved = dict(zip(('jaw1', 'jaw2', 'tip'), (*ends, np.mean(ends, 0)), strict=True))
    return picture, opened, _relabelled(label, body, opened, moved)


def bend_wrist(
    picture: Picture, own: np.ndarray, label: Detection, rng: np.random.Generator
) -> Cut | None:
    """Turn all that lies past the wrist's pivot, and foreshorten it."""
    points = {name: complex(p.x, p.y) for name, p in label.keypoints.items()}
    if not {'tip', 'wrist', 'shaft'} <= set(points) or abs(points['hinge'] - points['wrist']) < 15:
        return None
    link = points['hinge'] - points['wrist']
    pivot, back = points['wrist'] + 0.35 * link, points['shaft'] - points['wrist']
    ahead = points['tip'] - pivot
    turn = rng.uniform(-MAX_BEND, MAX_BEND) - cmath.phase(-ahead * back.conjugate())
    matrix = _swing(pivot, ahead, turn, (rng.uniform(0.6, 1), 1))
    ys, xs = np.indices(own.shape)
    local = (xs + 1j * ys - pivot) / link
    knuckle = np.abs(local) < 0.4  # It stays, to fill the gap on the outside of the bend.
    body = own & ((local.real < 0) | knuckle)
    head = np.dstack([picture, (own & ((local.real >= 0) | knuckle)) * np.uint8(255)])
    layer = cv2.warpAffine(head, matrix, own.shape[::-1])
    if not (shown := layer[..., 3] > 127).any():
        return None
    moved = {n: matrix @ (*p[:2], 1) for n, p in label.keypoints.items() if n in JAW_POINTS}
    bent = np.where(shown[..., None], layer[..., :3], picture)
    return bent, body | shown, _relabelled(label, body, body | shown, moved)


def _swing(pivot: complex, ahead: complex, turn: float, shape: tuple[float, float]) -> Floats:
    """Return a 2x3 map about `pivot`: a scaling along and across `ahead`, then a `turn`."""
    linear = _rotation(cmath.phase(ahead) + turn) * shape @ _rotation(-cmath.phase(ahead))
    centre = np.array([pivot.real, pivot.imag])
    return np.column_stack([linear, centre - linear @ centre])


def _relabelled(
    label: Detection, body: np.ndarray, whole: np.ndarray, moved: Mapping[str, Floats]
) -> Detection:
    """Move points, and box what was boxed of the unmoved `body` with the rest of `whole`."""
    x1, y1, x2, y2 = (max(0, round(each)) for each in label.box)
    boxed = whole & ~body
    boxed[y1:y2, x1:x2] |= body[y1:y2, x1:x2]
    x, y, width, height = cv2.boundingRect(boxed.astype(np.uint8))
    keypoints = label.keypoints | {name: Keypoint(*place) for name, place in moved.items()}
    return replace(label, box=(x, y, x + width, y + height), keypoints=keypoints)


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
