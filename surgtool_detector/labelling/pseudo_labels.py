"""Pseudo-labels: what a model says of a frame, its mirror image and the next frame alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from surgtool_detector.core.records import Detection, Keypoint, Picture

MARGIN = 0.1
"""A detection this far under the threshold still confirms one that is over it in another view."""
BOX_SHIFT = 0.25
"""The most that a box's sides may move from one view to another, over its diagonal."""
POINT_SHIFT = 0.02
"""The most that a point may move against its box, over the picture's width."""

Detect = Callable[[Picture, float], list[Detection]]
"""From a picture and a threshold to the detections in it."""


class PseudoLabels(NamedTuple):
    """A frame's instruments. Points that the views disagree on are left unlabelled."""

    instruments: tuple[Detection, ...]
    doubtful: bool
    """Whether some view has an instrument that another lacks. Such a frame must not be taught."""


def pseudo_labels(
    detect: Detect,
    threshold: float,
    mirror_of: Callable[[str], str],
    rgb: Picture,
    following: Picture | None,
) -> PseudoLabels:
    """Label `rgb`. `mirror_of` gives the class that a mirror turns one into."""
    width, low = rgb.shape[1], max(threshold - MARGIN, threshold / 2)
    flipped = detect(np.ascontiguousarray(rgb[:, ::-1]), low)
    views = [detect(rgb, low), [_unflipped(each, width, mirror_of) for each in flipped]]
    if following is not None:
        views.append(detect(following, low))
    return consensus(views, threshold, width)


def consensus(views: Sequence[Sequence[Detection]], threshold: float, width: int) -> PseudoLabels:
    """Keep what all `views` have. The first two are of one moment, and their mean is the label."""
    left, instruments, doubtful = [list(view) for view in views[1:]], [], False
    for first in views[0]:
        others = [twin for view in left if (twin := _take_twin(first, view))]
        if len(others) == len(left) and np.mean([d.score for d in (first, *others)]) >= threshold:
            instruments.append(_merged(first, others, width))
        elif max(d.score for d in (first, *others)) >= threshold:
            instruments.append(first)
            doubtful = True
    doubtful |= any(each.score >= threshold for view in left for each in view)
    return PseudoLabels(tuple(instruments), doubtful)


def _unflipped(found: Detection, width: int, mirror_of: Callable[[str], str]) -> Detection:
    name = mirror_of(found.instrument)
    jaws = {'jaw1': 'jaw2', 'jaw2': 'jaw1'}  # A model gives them in clockwise order.
    points = {jaws.get(point, point): place for point, place in found.keypoints.items()}
    swapped = replace(found, instrument=name, keypoints=points)
    return swapped.transformed(lambda x, y: (width - x, y))


def _take_twin(first: Detection, view: list[Detection]) -> Detection | None:
    """Remove from `view`, and return, the detection that shows the same instrument."""

    def shift(other: Detection) -> float:
        return float(np.abs(np.subtract(first.box, other.box)).max())

    twin = min((d for d in view if d.instrument == first.instrument), key=shift, default=None)
    if twin is None or shift(twin) > BOX_SHIFT * np.hypot(
        *np.subtract(first.box[2:], first.box[:2])
    ):
        return None
    view.remove(twin)
    return twin


def _merged(first: Detection, others: Sequence[Detection], width: int) -> Detection:
    group = [first, *others]
    centres = np.reshape([each.box for each in group], (-1, 2, 2)).mean(1)
    motion = centres - centres[0]
    motion[:2] = 0
    points = {}
    for name in first.keypoints:
        if all(name in each.keypoints for each in others):
            places = np.array([each.keypoints[name][:2] for each in group])
            # The shaft's point slides along the shaft, and stands or falls with the wrist.
            gap = np.linalg.norm(places - motion - places[0], axis=1).max() * (name != 'shaft')
            if gap <= POINT_SHIFT * width:
                points[name] = Keypoint(*places[:2].mean(0).tolist())
    lacking = {'shaft'} if 'wrist' not in points else set()
    x1, y1, x2, y2 = np.mean([each.box for each in group[:2]], 0).tolist()
    return Detection(
        first.instrument,
        (x1, y1, x2, y2),
        {name: point for name, point in points.items() if name not in lacking},
        tool=first.tool if all(each.tool == first.tool for each in others) else 'unknown',
    )
