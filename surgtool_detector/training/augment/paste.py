"""Copy-paste augmentation: cutouts at any place, angle and size, with exact labels."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from surgtool_detector.core.geometry import resize, size_of
from surgtool_detector.core.records import KEYPOINTS, Floats, Picture
from surgtool_detector.synthetic.paint import noise, pick
from surgtool_detector.training.augment.cutouts import Cutout
from surgtool_detector.training.augment.geometric import for_opencv, is_labelled
from surgtool_detector.training.augment.occlusion import bury_layer
from surgtool_detector.training.targets import Targets

Rng = np.random.Generator
MAX_SLANT = np.radians(78)
"""A shaft steeper than this has no clear side."""
SPANS = 0.12, 0.65
"""The shortest and longest wrist and jaws, as shares of the picture's width."""
_TIP, _HINGE, _WRIST = map(KEYPOINTS.index, ('tip', 'hinge', 'wrist'))


def paste_instruments(
    picture: Picture, targets: Targets, cutouts: Sequence[Cutout], sides: Sequence[int], rng: Rng
) -> tuple[Picture, Targets]:
    """Add up to three instruments to `picture`. `sides` are the labels for left and for right."""
    size, first = np.array(size_of(picture)), int(rng.integers(2))
    span = size[0] * np.exp(rng.uniform(*np.log(SPANS)))
    if rng.random() < 0.25:
        _add_decoy(picture, pick(rng, cutouts), span, rng)
    count = 1 if len(targets.labels) else rng.choice([1, 2, 3], p=[0.15, 0.55, 0.3])
    for number in range(count):
        cutout, side = pick(rng, cutouts), (first + number) % 2
        spot = _spot(targets, span, size, rng)
        matrix = _placement(cutout, side, span * np.exp(rng.normal(0, 0.2)), size, rng, spot)
        layer = _warped(_recoloured(cutout, picture, rng), matrix, size)
        points = cutout.targets.keypoints @ matrix[:, :2].T + matrix[:, 2]
        own = cutout.targets._replace(labels=np.array([sides[side]]), keypoints=points / size)
        if rng.random() < 0.25:
            own = own.hidden_under(bury_layer(picture, layer, points[0], span, rng))
        alpha = cv2.extractChannel(layer, 3)
        boxes = (targets.boxes * np.tile(size, 2)).astype(int)
        if any(alpha[y1 : y2 + 1, x1 : x2 + 1].mean() > 70 for x1, y1, x2, y2 in boxes):
            continue
        outline = cutout.outline @ matrix[:, :2].T + matrix[:, 2]
        shown = outline[((outline >= 0) & (outline < size)).all(1)]
        shown = shown[alpha[shown[:, 1].astype(int), shown[:, 0].astype(int)] > 100]
        targets = targets.hidden_under(alpha > 160)
        _blend(picture, layer, alpha, rng)
        if len(shown):
            box = np.concatenate([shown.min(0) / size, shown.max(0) / size])
            own = own._replace(boxes=box[None]).hidden_outside()
            targets = targets.joined(own.select(is_labelled(own, len(shown) / len(outline))))
    return picture, targets


def _spot(targets: Targets, span: float, size: Floats, rng: Rng) -> Floats | None:
    """At times, return a place by another instrument's tip: at work, they often meet."""
    tips = targets.keypoints[targets.visibility[:, _TIP] == 1, _TIP]
    if len(tips) and rng.random() < 0.3:
        return rng.choice(tips) * size + rng.normal(0, 0.15 * span, 2)
    return None


def _placement(
    cutout: Cutout, side: int, span: float, size: Floats, rng: Rng, tip: Floats | None = None
) -> Floats:
    """Return a 2x3 map from the sprite to the picture, for an arm from `side`, to any `tip`."""
    slant = MAX_SLANT * rng.uniform(-1, 1) * rng.uniform(0.5, 1) ** 0.5
    ahead = np.array([np.cos(slant) * (1 - 2 * side), np.sin(slant)])
    scale = min(2.5, span / np.linalg.norm(np.ptp(cutout.outline, axis=0)))
    shape = scale * np.array([rng.uniform(0.8, 1.15), rng.uniform(0.85, 1.2) * rng.choice([-1, 1])])
    linear = np.column_stack([ahead, (-ahead[1], ahead[0])]) * shape
    shift = rng.uniform(0.08, 0.92, 2) * size - linear @ cutout.outline.mean(0)
    if tip is not None:
        shift = tip - linear @ np.nanmean(cutout.targets.keypoints[0, :_HINGE], 0)
    if not cutout.has_shaft or rng.random() < 0.12:
        # Draw it back until the end that was cut off is out of the picture, and often further.
        section = np.flatnonzero(cutout.sprite[:, 0, 3] > 30)
        ends = np.outer(section[[0, -1]] if len(section) else [0, 0], linear[:, 1]) + shift
        if cutout.has_shaft:
            ends += linear[:, 0] * cutout.targets.keypoints[0, _WRIST, 0]
        back = ((ends - np.where(ahead > 0, 0, size)) / (ahead + 1e-9)).min(1).max()
        shift -= ahead * (max(back, 0) + span * 0.55 * rng.random() ** 3)
    return np.column_stack([linear, shift])


def _recoloured(cutout: Cutout, picture: Picture, rng: Rng) -> np.ndarray:
    """Vary its metal and its shaft, in the light that the tissue around it gives back."""
    around = np.array(cv2.mean(picture[::16, ::16])[:3]) + 10
    gain = (around / around.mean()) ** rng.uniform(0, 0.4) * (around.mean() / 110) ** rng.uniform(
        0, 0.7
    )
    gain *= np.exp(rng.normal(0, 0.2) + rng.normal(0, 0.05, 3))
    saturation, mixing = rng.uniform(0.3, 1.2), np.eye(4)
    mixing[:3, :3] = gain[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)
    sprite: np.ndarray = cv2.transform(cutout.sprite, mixing)
    if cutout.has_shaft and rng.random() < 0.35:
        end = max(1, int(cutout.targets.keypoints[0, _WRIST, 0]))
        tint = np.exp(rng.normal(0, 0.45) + rng.normal(0, 0.06, 3))
        sprite[:, :end] = cv2.transform(sprite[:, :end], np.diag([*tint, 1]))
    if rng.random() < 0.2:
        blood = (noise(rng, size_of(sprite), (7, 4)) + rng.uniform(-0.5, 0.8)).clip(0, 1)
        sprite[..., :3] = sprite[..., :3] * (1 - blood[..., None] * np.array([0.3, 0.75, 0.75]))
    return sprite


def _warped(sprite: np.ndarray, matrix: Floats, size: Floats) -> np.ndarray:
    """The border repeats, which draws the shaft on to the picture's edge."""
    if (shrink := np.abs(np.linalg.det(matrix[:, :2])) ** -0.5) > 1.4:
        sprite = cv2.GaussianBlur(sprite, (0, 0), 0.35 * shrink)
        sprite[[0, -1], :, 3] = sprite[:, -1, 3] = 0
    return cv2.warpAffine(
        sprite, for_opencv(matrix), size.tolist(), borderMode=cv2.BORDER_REPLICATE
    )


def _blend(picture: Picture, layer: np.ndarray, alpha: np.ndarray, rng: Rng) -> None:
    if rng.random() < 0.6:
        shadow = np.roll(cv2.blur(alpha[::4, ::4], (7, 7)), rng.integers(-3, 5, 2), (0, 1))
        light: np.ndarray = cv2.convertScaleAbs(shadow, alpha=-rng.uniform(0.1, 0.6), beta=255)
        light = resize(np.dstack([light] * 3), size_of(picture))
        cv2.multiply(picture, light, picture, 1 / 255)
    weight = alpha * np.float32(1 / 255)
    picture[:] = cv2.blendLinear(
        cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), picture, weight, 1 - weight
    )


def _add_decoy(picture: Picture, cutout: Cutout, span: float, rng: Rng) -> None:
    """Paste a patch of the picture itself, so that the seams of pasting are no clue."""
    size = np.array(size_of(picture))
    matrix = _placement(cutout, int(rng.integers(2)), span, size, rng)
    alpha = cv2.extractChannel(_warped(cutout.sprite, matrix, size), 3)
    patch = cv2.convertScaleAbs(
        cv2.flip(picture, int(rng.integers(-1, 2))), alpha=rng.uniform(0.8, 1.2)
    )
    _blend(picture, cv2.cvtColor(patch, cv2.COLOR_RGB2RGBA), cv2.blur(alpha, (3, 3)), rng)
