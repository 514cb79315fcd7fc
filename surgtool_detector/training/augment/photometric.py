"""Augmentation that leaves things where they are: other backgrounds, lights, lenses and cameras."""

import cv2
import numpy as np

from surgtool_detector.core.geometry import resize, size_of
from surgtool_detector.core.records import Picture
from surgtool_detector.synthetic import draw_console
from surgtool_detector.synthetic.backgrounds import scatter, vignette
from surgtool_detector.training.targets import Targets

Rng = np.random.Generator


def distort(
    picture: Picture, targets: Targets, strength: float, rng: Rng
) -> tuple[Picture, Targets]:
    """Show a picture under another light, camera and console."""
    if rng.random() < 0.15 * strength:
        scatter(rng, picture, int(rng.integers(1, 3)), thin=True)
    picture = relight(picture, rng)
    if rng.random() < 0.12 * strength:
        picture = darken(picture, rng)
    if rng.random() < 0.25 * strength:
        add_glints(picture, rng)
    picture = degrade(picture, rng)
    return (
        add_console(picture, targets, rng) if rng.random() < 0.3 * strength else (picture, targets)
    )


def darken(picture: Picture, rng: Rng) -> Picture:
    """Light the middle alone, in the red that a bloody field gives back."""
    light = cv2.cvtColor(vignette(size_of(picture), rng.uniform(0.5, 5)), cv2.COLOR_GRAY2RGB)
    gains = rng.uniform(0.5, 1) * np.array([1, 0.75, 0.7]) ** rng.uniform(0, 1.5)
    return np.asarray(cv2.transform(cv2.multiply(picture, light, scale=1 / 255), np.diag(gains)))


def swap_background(picture: Picture, targets: Targets, background: Picture, rng: Rng) -> Picture:
    """Show `background` wherever `picture` is broadly bright, sparing the metal inside the boxes.

    Dark instruments on a pale bench then lie on tissue, with no outline needed. Where most of
    the picture is colourful it is tissue already, and stays.
    """
    size = (picture.shape[1], picture.shape[0])
    small: np.ndarray = cv2.cvtColor(
        resize(picture, (size[0] // 2, size[1] // 2)), cv2.COLOR_RGB2HSV
    )
    value: np.ndarray = cv2.medianBlur(np.ascontiguousarray(small[..., 2]), 5)
    bright = value > rng.uniform(0.5, 0.65) * np.percentile(value[::4, ::4], 90)
    if not bright.any() or np.median(small[::2, ::2, 1][bright[::2, ::2]]) > 60:
        return picture
    # Highlights on metal are small; the bench is wide.
    mask = cv2.morphologyEx(bright.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    wide = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((13, 13), np.uint8))
    for x1, y1, x2, y2 in (targets.boxes * (mask.shape[::-1] * 2)).astype(int):
        mask[y1:y2, x1:x2] = wide[y1:y2, x1:x2]
        if wide[y1 : y2 + 1, x1 : x2 + 1].mean() > 0.55:  # The instrument is bright too.
            return picture
    weight = cv2.resize(cv2.blur(mask.astype(np.float32), (2, 2)), size)
    lift = (np.arange(256) / 255) ** rng.uniform(0.45, 1) * rng.uniform(1, 1.8)
    brighter = cv2.LUT(picture, (255 * lift.clip(0, 1)).astype(np.uint8))
    return np.asarray(cv2.blendLinear(resize(background, size), brighter, weight, 1 - weight))


def hides_instrument(before: Picture, after: Picture, targets: Targets) -> bool:
    """Whether what was drawn on `before` to give `after` covers much of a labelled box."""
    for x1, y1, x2, y2 in (targets.boxes * (before.shape[1::-1] * 2)).astype(int):
        change = np.abs(after[y1:y2, x1:x2].astype(np.int16) - before[y1:y2, x1:x2])
        if (change > 12).sum() > 0.15 * change.size:
            return True
    return False


def add_console(picture: Picture, targets: Targets, rng: Rng) -> tuple[Picture, Targets]:
    """Draw a console's icons and text bars, unless they would hide much of an instrument."""
    drawn = picture.copy()
    draw_console(drawn, rng)
    if hides_instrument(picture, drawn, targets):
        return picture, targets
    changed = cv2.cvtColor(cv2.absdiff(picture, drawn), cv2.COLOR_RGB2GRAY)
    return drawn, targets.hidden_under(cv2.blur(changed, (7, 7)) > 45)


def add_glints(picture: Picture, rng: Rng) -> None:
    """Scatter the sharp white specks of a wet surface, in place."""
    size = np.array(picture.shape[1::-1])
    for _ in range(rng.integers(2, 12)):
        centre, spread = rng.uniform(0, size), rng.uniform(0.005, 0.05, 2) * size
        for speck in rng.normal(centre, spread, (rng.integers(1, 14), 2)):
            shape = speck.tolist(), (1 + rng.exponential(2.2, 2)).tolist(), rng.uniform(0, 180)
            cv2.ellipse(picture, shape, (rng.uniform(200, 255),) * 3, -1, cv2.LINE_AA)


def relight(picture: Picture, rng: Rng) -> Picture:
    """Change exposure, white balance, saturation and hue, and light the scene unevenly."""
    grey = np.full((3, 3), 1 / 3)
    saturation = 0.0 if rng.random() < 0.04 else rng.uniform(0.5, 1.5)
    mixing = grey + saturation * (
        np.eye(3) - grey + rng.normal(0, 0.06, (3, 3)) @ (np.eye(3) - grey)
    )
    picture = np.asarray(cv2.transform(picture, mixing))
    gains = np.exp(rng.normal(0.05, 0.22) + rng.normal(0, 0.07, 3))
    curve = (np.arange(256)[:, None] / 255) ** np.exp(rng.uniform(-0.55, 0.3)) * gains
    picture = np.asarray(cv2.LUT(picture, (255 * curve).clip(0, 255).astype(np.uint8)[None]))
    size = (picture.shape[1], picture.shape[0])
    if rng.random() < 0.4:
        tint = np.array([1, *rng.uniform(0.65, 1, 2)]) ** rng.uniform(0, 1.5, (5, 6, 1))
        light = (rng.uniform(85, 190, (5, 6, 1)) * tint).astype(np.uint8)
        picture = np.asarray(cv2.multiply(picture, resize(light, size), scale=1 / 128))
    if rng.random() < 0.1:
        smoke = rng.uniform(0, 90, (4, 5, 1)).repeat(3, 2).astype(np.uint8)
        picture = np.asarray(cv2.addWeighted(picture, 0.75, resize(smoke, size), 1, 0))
    return picture


def degrade(picture: Picture, rng: Rng) -> Picture:
    """Add what cameras and recorders do: blur, interlacing, compression, noise and borders."""
    height, width = picture.shape[:2]
    kind = rng.random()
    if kind < 0.2:
        picture = np.asarray(cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.5, 1.8)))
    elif kind < 0.3:
        length = 2 * int(rng.integers(1, 5)) + 1
        picture = np.asarray(cv2.blur(picture, (length, 1) if rng.random() < 0.6 else (1, length)))
    elif kind < 0.45:
        picture = np.asarray(cv2.addWeighted(picture, 2, cv2.blur(picture, (3, 3)), -1, 0))
    elif kind < 0.5:
        shift = int(rng.integers(1, 4))
        picture[::2], picture[1::2] = (
            np.roll(picture[::2], shift, 1),
            np.roll(picture[1::2], -shift, 1),
        )
    elif kind < 0.62:
        shrink = rng.uniform(0.35, 0.8)
        small = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_LINEAR)
        packed = cv2.imencode('.jpg', small, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 80))])[
            1
        ]
        picture = resize(
            np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR), np.uint8), (width, height)
        )
    if rng.random() < 0.3:
        noise = rng.integers(0, 256, picture.shape, np.uint8)
        strength = rng.uniform(0.02, 0.12)
        picture = np.asarray(cv2.addWeighted(picture, 1, noise, strength, -128 * strength))
    if rng.random() < 0.15:
        across, down = (rng.uniform(0, 0.04, 2) * (width, height)).astype(int) + 1
        picture[:down] = picture[-down:] = picture[:, :across] = picture[:, -across:] = 0
    return picture
