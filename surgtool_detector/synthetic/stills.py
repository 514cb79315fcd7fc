"""Unrelated pictures to train on, as varied as the renderer allows."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from surgtool_detector.core.records import Detection, Picture
from surgtool_detector.synthetic.backgrounds import TISSUES, bench, scatter, tissue, vignette
from surgtool_detector.synthetic.instruments import Placed, Pose, draw_instruments
from surgtool_detector.synthetic.paint import Size, dim, pick
from surgtool_detector.synthetic.parts import Appearance, random_appearance

MAX_SLANT = np.radians(72)
"""A shaft steeper than this has no clear side."""


def random_still(
    rng: np.random.Generator, size: Size = (640, 480), background: Picture | None = None
) -> tuple[Picture, list[Detection]]:
    """Return a picture of up to three instruments, and their labels, which have no ids.

    With `background`, they are drawn on a copy of that picture, whose size replaces `size`.
    """
    rgb = _random_background(rng, size) if background is None else background.copy()
    size = rgb.shape[1], rgb.shape[0]
    scatter(rng, rgb, pick(rng, [0, 0, 1, 2, 4]))
    sides = [*rng.permutation(['left', 'right']).tolist(), pick(rng, ['left', 'right'])]
    span = size[0] * np.exp(rng.uniform(np.log(0.1), np.log(0.55)))
    placed: list[Placed] = []
    for side in sides[: rng.choice(4, p=[0.08, 0.24, 0.48, 0.2])]:
        appearance = random_appearance(rng)
        tip = rng.uniform(0.04, 0.96, 2) * size
        if placed and rng.random() < 0.3:  # At work on the same spot.
            tip = placed[-1].pose.tip + rng.normal(0, 0.35 * span, 2)
        pose = _random_pose(rng, appearance, side, tip, span)
        collar = tip - 1.2 * span * np.array([np.cos(pose.heading), np.sin(pose.heading)])
        if rng.random() < 0.8:  # Most show some shaft, which is what tells the side.
            x, y = tip + np.clip(collar, 0, size) - collar
            pose = replace(pose, tip=(x, y))
        placed.append(Placed(appearance, pose, side))
    if rng.random() < 0.12:
        placed.insert(int(rng.integers(len(placed) + 1)), _passing_shaft(rng, size, span))
    labels = draw_instruments(rgb, placed, rng.uniform(0, 0.55), min_visible=0.2)
    scatter(rng, rgb, int(rng.random() < 0.15), thin=True)
    if background is None:
        dim(rgb, vignette(size, rng.uniform(0, 1.1) ** 2))
    cv2.GaussianBlur(rgb, (5, 5), rng.uniform(0.4, 1.2), rgb)
    return rgb, labels


def _random_background(rng: np.random.Generator, size: Size) -> Picture:
    small = max(2, size[0] // 2), max(2, size[1] // 2)
    if rng.random() < 0.18:
        background = bench(rng, small)
    else:
        kinds = [pick(rng, list(TISSUES)) for _ in range(rng.integers(1, 4))]
        background = tissue(rng, small, kinds, wet=rng.uniform(0, 1.4))
    exposed = cv2.convertScaleAbs(background, alpha=rng.uniform(0.6, 1.35))
    return np.asarray(cv2.resize(exposed, size), np.uint8)


def _random_pose(
    rng: np.random.Generator, appearance: Appearance, side: str, tip: np.ndarray, span: float
) -> Pose:
    """Return a pose in which the wrist and jaws are about `span` pixels long."""
    slant = rng.uniform(-MAX_SLANT, MAX_SLANT) * rng.uniform(0.4, 1) ** 0.5
    stretch = rng.uniform(0.6, 1.1)
    length = (appearance.clevis.length + appearance.link.length + appearance.jaw.length) * stretch
    return Pose(
        tip=(float(tip[0]), float(tip[1])),
        heading=slant if side == 'left' else np.pi - slant,
        diameter=span * rng.uniform(0.8, 1.2) / max(length, 2.2),
        pitch=float(np.clip(rng.normal(0, 0.45), -1.3, 1.3)),
        yaw=float(np.clip(rng.normal(0, 0.4), -1.2, 1.2)),
        opening=pick(rng, [0, 0.5, 1.3]) * rng.random() ** 0.7,
        stretch=stretch,
        flare=rng.uniform(0, 0.14),
    )


def _passing_shaft(rng: np.random.Generator, size: Size, span: float) -> Placed:
    """Return an instrument that crosses the view and ends far beyond it."""
    heading = rng.uniform(0, 2 * np.pi)
    across = np.array([np.cos(heading), np.sin(heading)])
    x, y = rng.uniform(0, size)
    edge = np.min(np.abs((np.where(across > 0, size, 0) - np.array([x, y])) / across))
    tip = np.array([x, y]) + across * (edge + 2.5 * span)
    return Placed(random_appearance(rng), Pose((tip[0], tip[1]), heading, span / 3.5), 'left')
