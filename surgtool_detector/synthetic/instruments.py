"""Drawing instruments at given poses, and labelling what shows of them."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from surgtool_detector.core.records import KEYPOINTS, Detection, Keypoint, Picture, Point
from surgtool_detector.synthetic.paint import dim
from surgtool_detector.synthetic.parts import MARGIN, RESOLUTION, Appearance, Piece

MIN_VISIBLE = 0.45
"""By default, an instrument is labelled if at least this share of its wrist and jaws shows."""


@dataclass(frozen=True)
class Pose:
    """Where an instrument lies in the picture. Angles are radians, clockwise from +x."""

    tip: Point
    heading: float
    """The direction in which the shaft points: 0 for one that comes from the left."""
    diameter: float
    """Of the shaft at the wrist, in pixels."""
    pitch: float = 0.0
    """The bend at the wrist's first joint."""
    yaw: float = 0.0
    """The bend at the jaws' joint."""
    opening: float = 0.0
    """The angle between the jaws."""
    stretch: float = 1.0
    """Under 1, the wrist and jaws are foreshortened, as when they point away."""
    flare: float = 0.06
    """How much wider the shaft looks for each diameter of its length, as it nears the lens."""
    jaw_stretch: float = 1.0
    """The same as `stretch`, for the jaws alone and on top of it."""


@dataclass(frozen=True)
class Placed:
    """An instrument in a picture, with the class and id that its label gets."""

    appearance: Appearance
    pose: Pose
    instrument: str
    id: str = ''


def draw_instruments(
    rgb: Picture,
    instruments: Sequence[Placed],
    shadow: float = 0.4,
    min_visible: float = MIN_VISIBLE,
) -> list[Detection]:
    """Draw instruments in place, farthest first, and label those with `min_visible` in view."""
    height, width = rgb.shape[:2]
    layouts = [_layout(placed.appearance, placed.pose, width + height) for placed in instruments]
    if instruments and shadow:
        _cast_shadows(rgb, layouts, shadow)
    # An instrument's wrist and jaws are twice its number here, and its shaft is one less.
    owner = np.zeros((height, width), np.uint8)
    boxes = []
    for number, (shaft, *metal) in enumerate(layouts, 1):
        _paste(rgb, owner, *shaft, 2 * number - 1)
        for sprite, corners in metal:
            _paste(rgb, owner, sprite, corners, 2 * number)
        boxes.append(cv2.boundingRect((owner == 2 * number).view(np.uint8)))

    labels = []
    for number, (placed, (x, y, w, h)) in enumerate(zip(instruments, boxes, strict=True), 1):
        seen = np.count_nonzero(owner[y : y + h, x : x + w] == 2 * number)
        if seen and seen >= min_visible * _area(layouts[number - 1][1:]):
            points = _seen_points(_joints(placed.appearance, placed.pose), owner, 2 * number)
            box = float(x), float(y), float(x + w), float(y + h)
            tool, hidden = placed.appearance.tool, frozenset(KEYPOINTS) - set(points)
            labels.append(
                Detection(placed.instrument, box, points, id=placed.id, tool=tool, hidden=hidden)
            )
    return labels


def _joints(appearance: Appearance, pose: Pose) -> dict[str, complex]:
    """Work back from the tip through each joint. Points are complex numbers, x + iy."""
    unit, tip = pose.diameter * pose.stretch, complex(*pose.tip)
    length = appearance.jaw.length * unit * pose.jaw_stretch
    jaw = cmath.rect(length, pose.heading + pose.pitch + pose.yaw)
    hinge, aside = tip - jaw * math.cos(pose.opening / 2), 1j * jaw * math.sin(pose.opening / 2)
    wrist = hinge - cmath.rect(appearance.link.length * unit, pose.heading + pose.pitch)
    shaft = wrist - cmath.rect(2 * pose.diameter, pose.heading)
    return dict(zip(KEYPOINTS, (tip, tip - aside, tip + aside, hinge, wrist, shaft), strict=True))


def _seen_points(joints: dict[str, complex], owner: np.ndarray, own: int) -> dict[str, Keypoint]:
    """Return the points that are in the picture, and under no nearer instrument."""

    def inside(point: complex) -> bool:
        return 0 <= point.real < owner.shape[1] and 0 <= point.imag < owner.shape[0]

    seen = {n: p for n, p in joints.items() if inside(p) and owner[int(p.imag), int(p.real)] <= own}
    seen = {name: point for name, point in seen.items() if name not in ('tip', 'shaft')}
    if 'jaw1' in seen and 'jaw2' in seen:
        seen['tip'] = joints['tip']
    along = (joints['wrist'] + (joints['shaft'] - joints['wrist']) / n for n in (1, 2, 4, 8))
    if 'wrist' in seen and (shaft := next(filter(inside, along), None)) is not None:
        seen['shaft'] = shaft
    return {name: Keypoint(seen[name].real, seen[name].imag) for name in KEYPOINTS if name in seen}


_Quad = tuple[np.ndarray, np.ndarray]
"""A sprite, and where its four corners go, clockwise from its top left."""


def _layout(appearance: Appearance, pose: Pose, reach: float) -> list[_Quad]:
    """Return the shaft's sprite, and then those of the wrist and jaws."""
    unit, joints = pose.diameter * pose.stretch, _joints(appearance, pose)
    hinge, wrist, link_heading = joints['hinge'], joints['wrist'], pose.heading + pose.pitch
    jaw_heading, half = link_heading + pose.yaw, pose.opening / 2
    along = np.exp(1j * pose.heading)
    collar = wrist - along * appearance.clevis.length * unit

    def place(piece: Piece, joint: complex, heading: float, side: int = 1) -> _Quad:
        x = (np.array([0, 1, 1, 0]) * piece.coat.shape[1] / RESOLUTION - MARGIN) * unit
        x *= pose.jaw_stretch if piece is appearance.jaw else 1.0
        y = np.array([-1, -1, 1, 1]) * MARGIN * pose.diameter * side
        return piece.lit(appearance.mirror, heading), joint + (x + 1j * y) * np.exp(1j * heading)

    near, far = pose.diameter / 2, (pose.diameter + pose.flare * reach) / 2
    tube = np.array([-reach - 1j * far, 1 - 1j * near, 1 + 1j * near, -reach + 1j * far])
    return [
        (appearance.shaft, collar + tube * along),
        place(appearance.jaw, hinge, jaw_heading - half, -1),
        place(appearance.jaw, hinge, jaw_heading + half),
        place(appearance.link, wrist, link_heading),
        place(appearance.clevis, collar, pose.heading),
    ]


def _points(corners: np.ndarray) -> np.ndarray:
    return np.stack([corners.real, corners.imag], 1).astype(np.float32)


def _warp(
    sprite: np.ndarray, corners: np.ndarray, shape: tuple[int, ...]
) -> tuple[tuple[slice, slice], np.ndarray] | None:
    """Return the window of a picture that a sprite touches, and the sprite within it."""
    points = _points(corners)
    x1, y1 = np.maximum(np.floor(points.min(0)), 0).astype(int)
    x2, y2 = np.minimum(np.ceil(points.max(0)), (shape[1], shape[0])).astype(int)
    if x2 <= x1 or y2 <= y1:
        return None
    h, w = sprite.shape[:2]
    own = np.array([(0, 0), (w, 0), (w, h), (0, h)], np.float32)
    # OpenCV counts from the first pixel's centre, on both sides.
    matrix = cv2.getPerspectiveTransform(own - 0.5, (points - (x1, y1) - 0.5).astype(np.float32))
    return np.s_[y1:y2, x1:x2], cv2.warpPerspective(sprite, matrix, (x2 - x1, y2 - y1))


def _paste(
    rgb: Picture, owner: np.ndarray, sprite: np.ndarray, corners: np.ndarray, number: int
) -> None:
    warped = _warp(cv2.cvtColor(sprite, cv2.COLOR_RGBA2mRGBA), corners, rgb.shape)
    if warped is not None:
        window, layer = warped
        alpha = cv2.extractChannel(layer, 3)
        dim(rgb[window], cv2.bitwise_not(alpha))
        rgb[window] = cv2.add(rgb[window], cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB))
        np.copyto(owner[window], np.uint8(number), where=alpha > 127)


def _cover(quads: Sequence[_Quad], shape: tuple[int, int]) -> np.ndarray:
    """Return the opacity of all the sprites together."""
    cover = np.zeros(shape, np.uint8)
    for sprite, corners in quads:
        if (warped := _warp(cv2.extractChannel(sprite, 3), corners, shape)) is not None:
            cover[warped[0]] = np.maximum(cover[warped[0]], warped[1])
    return cover


def _area(quads: Sequence[_Quad]) -> int:
    """Count the pixels that the sprites would cover if nothing hid them."""
    points = _points(np.concatenate([corners for _, corners in quads]))
    x, y, w, h = cv2.boundingRect(points)
    moved = [(sprite, corners - complex(x, y)) for sprite, corners in quads]
    return int(np.count_nonzero(_cover(moved, (h, w)) > 127))


def _cast_shadows(rgb: Picture, layouts: list[list[_Quad]], strength: float) -> None:
    height, width = rgb.shape[:2]
    drop = (0.012 + 0.035j) * width
    quads = [(sprite, (corners + drop) / 4) for layout in layouts for sprite, corners in layout]
    cover = _cover(quads, (max(1, height // 4), max(1, width // 4)))
    soft = cv2.GaussianBlur(cover, (0, 0), max(0.5, width / 300))
    dim(rgb, cv2.resize(cv2.convertScaleAbs(soft, alpha=-strength, beta=255), (width, height)))
