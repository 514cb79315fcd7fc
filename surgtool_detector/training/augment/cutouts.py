"""Real instruments, cut from their frames with masks and turned to point along +x."""

from __future__ import annotations

from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region, cut
from surgtool_detector.core.records import KEYPOINTS, Detection, Floats, Picture
from surgtool_detector.training.augment.geometric import for_opencv
from surgtool_detector.training.augment.joints import Cut, bend_wrist, open_jaws
from surgtool_detector.training.targets import Targets

Rng = np.random.Generator
OPENINGS = 3
"""Shut jaws are opened in this many ways, and pasted as often as they are."""
MAX_SPAN = 240
"""A cutout's wrist and jaws are kept at most this many pixels long."""


class Cutout(NamedTuple):
    """One instrument. Coordinates are pixels of `sprite`."""

    sprite: np.ndarray
    """RGBA. Its first column is a cross-section, and all its other edges are clear."""
    targets: Targets
    outline: Floats
    """(n, 2): points on the wrist and jaws, whose extent is the box."""
    has_shaft: bool
    """Whether that cross-section is of the shaft, so that repeating it lengthens the shaft."""


def read_mask(
    folder: Path, image: Path, picture: Picture, crop: Region | None = None
) -> np.ndarray | None:
    """Return the mask of `a/b.jpg`, which is `a/b.png` or `b.png` in `folder`, if it has one."""
    for path in (folder / image.parent.name / f'{image.stem}.png', folder / f'{image.stem}.png'):
        if path.is_file():
            mask = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
            mask = cut(np.asarray(mask), crop) if crop and mask is not None else mask
            if mask is None or mask.shape != picture.shape[:2]:
                raise SurgtoolError(f'{path}: not a mask of the same size as {image}')
            return mask
    return None


def cutouts_of(picture: Picture, mask: np.ndarray, label: Detection, rng: Rng) -> list[Cutout]:
    """Cut out the region of `mask` that has the label's hinge: as it is, opened, and bent twice."""
    if 'hinge' not in label.keypoints:
        return []
    x, y = (max(0, int(each) - 5) for each in label.keypoints['hinge'][:2])
    near = mask[y : y + 11, x : x + 11]
    if not near.any():
        return []
    own = mask == np.bincount(near[near > 0]).argmax()
    if not (plain := _cut_out(picture, own, label)):
        return []
    given: Cut = picture, own, label
    opened = list(filter(None, (open_jaws(*given, rng) for _ in range(OPENINGS))))
    first: Cut = opened[0] if opened else given
    bent = filter(None, (bend_wrist(*first, rng), bend_wrist(*given, rng)))
    return [plain] * OPENINGS + list(filter(None, starmap(_cut_out, [*opened, *bent])))


def _cut_out(picture: Picture, own: np.ndarray, label: Detection) -> Cutout | None:
    """Return None where `own`, the instrument's mask, has too little of it."""
    points = {name: complex(p.x, p.y) for name, p in label.keypoints.items()}
    ends = [points[name] for name in ('tip', 'jaw1', 'jaw2') if name in points]
    if not ends:
        return None
    hinge, (height, width) = points['hinge'], own.shape
    ys, xs = np.nonzero(own)
    if any(
        np.abs(xs + 1j * ys - points[n]).min() > 0.012 * width
        for n in ('jaw1', 'jaw2')
        if n in points
    ):
        return None  # The mask stops short of a jaw's end.
    pixels = xs + 0.5 + 1j * (ys + 0.5)
    at_edge = (np.minimum(xs, width - 1 - xs) < 4) | (np.minimum(ys, height - 1 - ys) < 4)
    x1, y1, x2, y2 = label.box
    boxed = (xs >= x1) & (xs < x2) & (ys >= y1) & (ys < y2)
    has_shaft = 'shaft' in points and 'wrist' in points
    if has_shaft:
        ahead = points['wrist'] - points['shaft']
    else:
        ahead = ends[0] - (pixels[at_edge].mean() if at_edge.any() else hinge)
    if abs(ahead) < 3 or boxed.sum() < 200:
        return None

    span = abs(complex(x2 - x1, y2 - y1))
    turn = abs(ahead) / ahead * min(1, MAX_SPAN / span)
    turned = pixels * turn
    # The sprite starts where the cross-section is whole: past the frame's edge or the mask's end.
    sections = np.bincount((turned.real - turned.real.min()).astype(int))
    start = turned.real.min() + np.argmax(sections >= 0.8 * np.percentile(sections, 75)) + 2
    start = max(start, turned.real[at_edge].max(initial=-np.inf) + 1)
    if start > (hinge * turn).real + 0.3 * abs((ends[0] - hinge) * turn):
        return None
    has_shaft = has_shaft and start < (points['wrist'] * turn).real
    origin = complex(start, turned.imag[turned.real >= start].min() - 4)
    placed = turned - origin
    size = int(placed.real.max()) + 5, int(placed.imag[placed.real >= 0].max()) + 5
    matrix = np.array([[turn.real, -turn.imag, -origin.real], [turn.imag, turn.real, -origin.imag]])
    targets = Targets.of([label], [label.instrument], (width, height))
    keypoints = targets.keypoints * (width, height) @ matrix[:, :2].T + matrix[:, 2]
    alpha = cv2.GaussianBlur(own.astype(np.uint8) * np.uint8(255), (0, 0), 1.0)
    sprite = cv2.warpAffine(np.dstack([picture, alpha]), for_opencv(matrix), size)
    sprite[:, 0, :3] = sprite[:, :8, :3].mean(1)
    wrist = np.nan_to_num(keypoints[0, KEYPOINTS.index('wrist'), 0]) if has_shaft else 0
    # Masks often leave out the collar between the shaft and the wrist.
    bridged = cv2.morphologyEx(sprite[..., 3], cv2.MORPH_CLOSE, np.ones((1, 61), np.uint8))
    sprite[:, : int(wrist), 3] = bridged[:, : int(wrist)]
    metal = placed[boxed & (placed.real >= max(0, wrist - 0.1 * span * abs(turn)))]
    if len(metal) < 100:
        return None
    outline = np.column_stack([metal.real, metal.imag])[:: len(metal) // 1500 + 1]
    return Cutout(sprite, targets._replace(keypoints=keypoints), outline, has_shaft)
