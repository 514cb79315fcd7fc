"""Boxes, skeletons, ids and heatmaps on a frame."""

from __future__ import annotations

import textwrap
import zlib
from collections.abc import Sequence
from typing import TypeAlias

import cv2
import numpy as np

from surgtool_detector.core.records import Detection, Floats, Picture
from surgtool_detector.core.tags import TagLayout

Colour: TypeAlias = tuple[int, int, int]

PALETTE: tuple[Colour, ...] = (
    (0, 200, 255),
    (255, 200, 40),
    (110, 235, 110),
    (200, 140, 255),
    (255, 140, 60),
    (90, 140, 255),
    (255, 130, 200),
    (190, 255, 230),
)
"""Bright, and far from the red of tissue."""
_INK: Colour = (16, 20, 24)
_WHITE: Colour = (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_BONES = (('shaft', 'wrist'), ('wrist', 'hinge'), ('hinge', 'jaw1'), ('hinge', 'jaw2'))
_GLOW = 0.6
"""The opacity of a heatmap's colour where the heat is 1."""
_FAINTEST = 0.02
"""Heat below this would not show, so only the region above it is blended."""


def class_colour(name: str, classes: Sequence[str] = ()) -> Colour:
    """The colour of a class: by its place in `classes`, or else by its name."""
    known = classes or ('left', 'right')
    place = known.index(name) if name in known else zlib.crc32(name.encode())
    return PALETTE[place % len(PALETTE)]


def annotate(
    rgb: Picture,
    detections: Sequence[Detection],
    heatmaps: Floats | None = None,
    classes: Sequence[str] = (),
    labels: Sequence[Detection] = (),
) -> Picture:
    """A copy of `rgb` with the detections on it, over any labels in white and heatmaps as glows."""
    picture = np.array(rgb, order='C')
    for place, heatmap in enumerate(() if heatmaps is None else heatmaps):
        _glow(picture, heatmap, PALETTE[place % len(PALETTE)])
    marks = [(d, class_colour(d.instrument, classes), f' {d.score:.2f}') for d in detections]
    marks += [(label, _WHITE, '') for label in labels]
    for each, colour, _ in reversed(marks):  # The best ends up on top.
        _outline(picture, each, colour)
    layout = TagLayout((picture.shape[1], picture.shape[0]), [*detections, *labels])
    for each, colour, score in marks:
        tool = '' if each.tool == 'unknown' else f' {each.tool.replace("_", " ")}'
        depth = f' at {1000 * each.position.xyz[2]:.0f} mm' if each.position else ''
        _tag(picture, f'{each.id or each.instrument}{tool}{score}{depth}', each, colour, layout)
    return picture


def add_notes(picture: Picture, notes: Sequence[str]) -> None:
    """Write lines of text along the bottom of `picture`."""
    scale = _scale(picture)
    size, step, pad = 0.45 * scale, round(18 * scale), round(5 * scale)
    columns = max(1, int(picture.shape[1] / (19 * size)))
    lines = [line for note in notes for line in textwrap.wrap(note, columns)]
    top = picture.shape[0] - step * len(lines)
    picture[max(0, top) :] //= 3
    for place, line in enumerate(lines, 1):
        at = pad, top + place * step - pad
        cv2.putText(picture, line, at, _FONT, size, _WHITE, round(scale), cv2.LINE_AA)


def red_channel_view(rgb: Picture, heatmap: Floats) -> Picture:
    """The paper's view: `rgb` with a heatmap in place of its red channel."""
    picture = np.array(rgb, order='C')
    levels = cv2.convertScaleAbs(np.asarray(heatmap, np.float32), alpha=255)
    picture[..., 0] = cv2.resize(levels, picture.shape[1::-1])
    return picture


def _scale(picture: Picture) -> float:
    """Marks keep their share of the picture, from 640x480 upwards."""
    return max(0.75, max(picture.shape[0] / 480, picture.shape[1] / 854))


def _glow(picture: Picture, heatmap: Floats, colour: Colour) -> None:
    heat = np.asarray(heatmap, np.float32)
    x, y, across, down = cv2.boundingRect((heat > _FAINTEST).astype(np.uint8))
    if not across:
        return
    zoom_x, zoom_y = picture.shape[1] / heat.shape[1], picture.shape[0] / heat.shape[0]
    left, top = max(0, x - 1), max(0, y - 1)
    right, bottom = min(heat.shape[1], x + across + 1), min(heat.shape[0], y + down + 1)
    region = picture[
        round(top * zoom_y) : round(bottom * zoom_y), round(left * zoom_x) : round(right * zoom_x)
    ]
    if region.size:
        opacity = cv2.resize(heat[top:bottom, left:right] * _GLOW, region.shape[1::-1])
        paint = cv2.repeat(np.array([[colour]], np.uint8), region.shape[0], region.shape[1])
        region[:] = cv2.blendLinear(paint, region, opacity, 1 - opacity)


def _outline(picture: Picture, detection: Detection, colour: Colour) -> None:
    scale = _scale(picture)
    x1, y1, x2, y2 = map(round, detection.box)
    cv2.rectangle(picture, (x1, y1), (x2 - 1, y2 - 1), colour, round(scale), cv2.LINE_AA)
    points = {name: (int(p.x), int(p.y)) for name, p in detection.keypoints.items()}
    bones = _BONES if points.keys() & {'jaw1', 'jaw2'} else (*_BONES, ('hinge', 'tip'))
    for paint, extra in ((_INK, 2), (colour, 0)):  # A dark edge shows on metal and tissue alike.
        for start, end in bones:
            if start in points and end in points:
                width = round((2 + extra) * scale)
                cv2.line(picture, points[start], points[end], paint, width, cv2.LINE_AA)
        for name, point in points.items():
            if name != 'shaft':  # Only its direction counts.
                radius = round((4 + extra if name == 'tip' else 3 + extra / 2) * scale)
                cv2.circle(picture, point, radius, paint, cv2.FILLED, cv2.LINE_AA)


def _tag(
    picture: Picture, text: str, detection: Detection, colour: Colour, layout: TagLayout
) -> None:
    scale = _scale(picture)
    size, weight, pad = 0.48 * scale, round(scale), round(4 * scale)
    (across, down), _ = cv2.getTextSize(text, _FONT, size, weight)
    across, down = across + 2 * pad, down + 2 * pad + weight
    x, y = layout.place((across, down), detection.box)
    cv2.rectangle(picture, (x, y), (x + across - 1, y + down - 1), colour, cv2.FILLED)
    cv2.putText(
        picture, text, (x + pad, y + down - pad - weight), _FONT, size, _INK, weight, cv2.LINE_AA
    )
