"""Tissue in front of an instrument, which gives exact labels for points that are hidden."""

import cv2
import numpy as np

from surgtool_detector.core.geometry import resize, size_of
from surgtool_detector.core.records import KEYPOINTS, Floats, Picture
from surgtool_detector.training.targets import Targets

Rng = np.random.Generator
_JAW1, _HINGE = KEYPOINTS.index('jaw1'), KEYPOINTS.index('hinge')


def bury_jaw(picture: Picture, targets: Targets, rng: Rng) -> tuple[Picture, Targets]:
    """Draw the tissue that lies ahead of an instrument back over the end of one of its jaws."""
    size, jaw = np.array(size_of(picture)), _JAW1 + rng.integers(2)
    able = np.flatnonzero(targets.visibility[:, jaw] == 1)
    if not len(able):
        return picture, targets
    own = targets.select(rng.choice(able))
    end, (low, high) = own.keypoints[jaw] * size, own.boxes.reshape(2, 2) * size
    ahead, radius = end - (low + high) / 2, 0.13 * float(np.linalg.norm(high - low))
    ahead *= radius / (np.linalg.norm(ahead) + 1e-9)
    source = (end + 2.6 * ahead) / size
    on_metal = ((targets.boxes[:, :2] < source) & (source < targets.boxes[:, 2:])).all(1)
    if on_metal.any() or np.abs(source - 0.5).max() > 0.47:
        return picture, targets
    cover = _patch(end + 0.2 * ahead, radius, size, rng)
    shift = np.column_stack([np.eye(2), (-2.4 * ahead).round()])
    tissue = cv2.warpAffine(picture, shift, size.tolist(), borderMode=cv2.BORDER_REFLECT)
    weight = cover * np.float32(1 / 255)
    picture[:] = cv2.blendLinear(tissue, picture, weight, 1 - weight)
    return picture, targets.hidden_under(cover > 127)


def bury_layer(
    picture: Picture, layer: np.ndarray, points: Floats, span: float, rng: Rng
) -> np.ndarray:
    """Sink the jaws of an RGBA `layer` into `picture`, and return where tissue now hides it.

    Both change in place. `points` are its keypoints, and `span` its length, in pixels.
    """
    size, end = np.array(size_of(picture)), np.nanmean(points[:_HINGE], 0)
    if rng.random() < 0.4:
        cover = _patch(np.where(np.isnan(points[_JAW1]), end, points[_JAW1]), 0.2 * span, size, rng)
    else:
        cover = _fold(end, end - points[_HINGE], span, size, rng)
        _raise(picture, layer, cover, rng)
    layer[..., 3] = cv2.multiply(layer[..., 3], 255 - cover, scale=1 / 255)
    return cover > 127


def _patch(point: Floats, radius: float, size: Floats, rng: Rng) -> np.ndarray:
    """Return the opacity of a ragged patch near `point`."""
    turns = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    rim = radius * rng.uniform(0.5, 1.3) * rng.uniform(0.7, 1.3, (9, 1))
    corners = (
        point + rng.normal(0, 0.35 * radius, 2) + rim * np.stack([np.cos(turns), np.sin(turns)], 1)
    )
    cover = np.zeros(size[::-1].tolist(), np.uint8)
    cv2.fillPoly(cover, [corners.astype(np.int32)], (255,))
    return cv2.blur(cover, (5, 5))


def _fold(end: Floats, jaws: Floats, span: float, size: Floats, rng: Rng) -> np.ndarray:
    """Return the opacity of a wide fold whose edge crosses `jaws`, the vector that leads to `end`.

    Some folds stop short of it, so that a fold alone is no clue.
    """
    depth = rng.uniform(0.3, 1.4) if rng.random() < 0.8 else rng.uniform(-0.4, -0.1)
    angle = np.arctan2(jaws[1], jaws[0]) + rng.normal(0, 0.4)
    axes = span * rng.uniform((0.4, 0.4), (0.9, 1.5))
    centre = end - depth * jaws + axes[0] * np.array([np.cos(angle), np.sin(angle)])
    cover = np.zeros(size[::-1].tolist(), np.uint8)
    cv2.ellipse(cover, (centre.tolist(), (2 * axes).tolist(), np.degrees(angle)), (255,), -1)
    return cv2.blur(cover, (int(rng.integers(2, 8)),) * 2)


def _raise(picture: Picture, layer: np.ndarray, cover: np.ndarray, rng: Rng) -> None:
    """Light `cover` as nearer tissue, which shades what lies just past its edge."""
    near = cover[::4, ::4, None] * np.float32(1 / 255)
    shade = cv2.blur(near, (9, 9))[..., None] * (1 - near) * rng.uniform(0, 1.2)
    gain = rng.uniform(0, 0.4) * np.array([1, rng.uniform(0.3, 1.6), rng.uniform(-0.5, 1)])
    light = resize((128 * (1 - shade + near * gain)).astype(np.uint8), size_of(picture))
    cv2.multiply(picture, light, picture, 1 / 128)
    cv2.multiply(layer, np.dstack([light, np.full_like(cover, 128)]), layer, 1 / 128)
