"""Which detection belongs to which label, worked out for all frames at once."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from math import nan
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from surgtool_detector.core.records import KEYPOINTS, MIN_SCORE, Detection, Floats, LabelledFrame
from surgtool_detector.data.labels.parsing import class_key

Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

IOU_STEPS = np.linspace(0.5, 0.95, 10)
MIN_IOU = 0.5
FOUND_IOU = 0.3
"""The overlap at which an instrument counts as found. It is low since box conventions differ."""
OTHER = 'other'
"""The class of what is no arm, such as a hand-held tool. It is not scored as an instrument."""
MAX_DETECTIONS = 100
"""How many detections of one class count in a frame, best first, as in COCO."""


@dataclass(frozen=True, slots=True)
class Boxes:
    """The instruments of many frames as columns, in order of frame."""

    frame: Indices
    kind: Indices
    """The class's place in `Matches.classes`."""
    box: Floats
    keypoints: Floats
    """N x `KEYPOINTS` x (x, y, sigma), with NaN where a point is not given."""
    hidden: Mask
    """N x `KEYPOINTS`."""
    score: Floats
    ids: list[str]
    tools: list[str]

    @classmethod
    def of(cls, frames: Sequence[Sequence[Detection]], classes: Sequence[str]) -> 'Boxes':
        kinds = {name: place for place, name in enumerate(classes)}
        flat = [each for frame in frames for each in frame]
        keypoints = np.full((len(flat), len(KEYPOINTS), 3), nan)
        hidden = np.zeros(keypoints.shape[:2], bool)
        for column, name in enumerate(KEYPOINTS):
            given = [place for place, each in enumerate(flat) if name in each.keypoints]
            keypoints[given, column] = np.reshape([flat[i].keypoints[name] for i in given], (-1, 3))
            hidden[:, column] = [name in each.hidden for each in flat]
        return cls(
            _frame_indices(frames),
            np.array([kinds[each.instrument] for each in flat], np.intp),
            np.array([each.box for each in flat], float).reshape(-1, 4),
            keypoints,
            hidden,
            np.array([each.score for each in flat], float),
            [each.id for each in flat],
            [each.tool for each in flat],
        )

    @property
    def tip(self) -> Floats:
        return self.keypoints[:, KEYPOINTS.index('tip'), :2]

    @property
    def centre(self) -> Floats:
        return (self.box[:, :2] + self.box[:, 2:]) / 2


class Matches:
    """Labels and detections, paired by each of the rules that the metrics need."""

    def __init__(
        self,
        truth: Sequence[LabelledFrame],
        found: Sequence[Sequence[Detection]],
        threshold: float,
        widths: Sequence[float] | None = None,
    ) -> None:
        if len(truth) != len(found):
            raise ValueError(f'{len(truth)} labelled frames, but detections for {len(found)}')
        if widths is not None and len(widths) != len(truth):
            raise ValueError(f'{len(truth)} labelled frames, but {len(widths)} widths')
        self.frames, self.threshold, self.widths = truth, threshold, widths
        labelled = [[e for e in frame.instruments if not is_other(e)] for frame in truth]
        counted = [_counted(each) for each in found]
        self.classes = sorted({e.instrument for frame in (*labelled, *counted) for e in frame})
        self.labels = labels = Boxes.of(labelled, self.classes)
        self.detections = detections = Boxes.of(counted, self.classes)
        self.confident: Mask = detections.score >= threshold

        # Every label and detection that share a frame.
        label, detection = _pairs(labels.frame, detections.frame)
        iou = _iou(labels.box[label], detections.box[detection])
        same = labels.kind[label] == detections.kind[detection]
        confident = self.confident[detection]

        def assign(allowed: Mask, order: Indices) -> Indices:
            chosen = order[allowed[order]]
            return _greedy(label[chosen], detection[chosen], len(labels.frame))

        # COCO's rule: the best detection chooses first, and takes the label it overlaps most.
        by_score = np.lexsort((-label, -iou, detection))
        partners = [assign(same & (iou >= step), by_score) for step in IOU_STEPS]
        everyone = np.arange(len(detections.frame))
        self.hit: Mask = np.array([np.isin(everyone, each) for each in partners])
        """IoU steps x detections: whether it is a true positive."""
        self.found: Mask = np.isin(partners[0], everyone[self.confident])
        """Per label: whether a confident detection of its class overlaps it at `MIN_IOU`."""

        spare = confident & ~self.found[label] & ~self.hit[0, detection]
        self.wrong_arm: Mask = assign(spare & ~same & (iou >= MIN_IOU), by_score) >= 0
        """Per label: whether only a detection of another class overlaps it."""

        self.partner = assign(same & confident & (iou >= FOUND_IOU), by_score)
        """Per label: the confident detection that found it at `FOUND_IOU`, or -1."""
        others = [[e.box for e in frame.instruments if is_other(e)] for frame in truth]
        other, near = _pairs(_frame_indices(others), detections.frame)
        other_boxes = np.reshape([box for frame in others for box in frame], (-1, 4))
        causes = {
            'duplicates': detection[same & (iou >= FOUND_IOU)],
            'wrong_class': detection[~same & (iou >= FOUND_IOU)],
            'on_other': near[_iou(other_boxes[other], detections.box[near]) >= FOUND_IOU],
            'false_positives': everyone,
        }
        self.unmatched: dict[str, Mask] = {}
        """The confident detections that found no label, each under the first cause that fits."""
        left = self.confident & ~np.isin(everyone, self.partner)
        for cause, indices in causes.items():
            self.unmatched[cause] = left & np.isin(everyone, indices)
            left = left & ~self.unmatched[cause]

        # Distances need no overlap, or they would leave out the very frames that went worst.
        gap = np.linalg.norm(labels.centre[label] - detections.centre[detection], axis=1)
        nearest = assign(same & confident, np.argsort(gap, kind='stable'))
        self.centre_error = _distances(labels.centre, detections.centre, nearest)
        self.tip_error = _distances(labels.tip, detections.tip, nearest)

        close = confident & (iou >= MIN_IOU)
        self.overlaps: tuple[Indices, Indices, Floats] = label[close], detection[close], iou[close]
        """Label, confident detection and IoU of each pair that overlaps, whatever their classes."""


def is_other(instrument: Detection) -> bool:
    """Whether it has the class `OTHER`, however that is spelled."""
    return class_key(instrument.instrument) == OTHER


def _frame_indices(frames: Sequence[Sized]) -> Indices:
    """For each item of each frame, the frame's index."""
    return np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])


def _counted(detections: Sequence[Detection]) -> list[Detection]:
    """A frame's detections that count, best first."""
    arms = (each for each in detections if each.score >= MIN_SCORE and not is_other(each))
    best = sorted(arms, key=lambda each: -each.score)
    if len(best) <= MAX_DETECTIONS:
        return best
    by_class: dict[str, list[Detection]] = {}
    for each in best:
        by_class.setdefault(each.instrument, []).append(each)
    return [each for ranked in by_class.values() for each in ranked[:MAX_DETECTIONS]]


def _pairs(first: Indices, second: Indices) -> tuple[Indices, Indices]:
    """All (i, j) with `first[i] == second[j]`, for sorted arrays."""
    starts = np.searchsorted(second, first, 'left')
    counts = np.searchsorted(second, first, 'right') - starts
    i = np.repeat(np.arange(len(first)), counts)
    return i, np.arange(len(i)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)


def _iou(a: Floats, b: Floats) -> Floats:
    """Row by row, for N x 4 boxes."""
    sides = np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])
    shared = sides.clip(0).prod(axis=1)
    union = (a[:, 2:] - a[:, :2]).prod(axis=1) + (b[:, 2:] - b[:, :2]).prod(axis=1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def _greedy(labels: Indices, detections: Indices, count: int) -> Indices:
    """Take pairs in order while both are free. Gives each of `count` labels a detection, or -1."""
    partner, taken = [-1] * count, set()
    for label, detection in zip(labels.tolist(), detections.tolist(), strict=True):
        if partner[label] < 0 and detection not in taken:
            partner[label] = detection
            taken.add(detection)
    return np.array(partner, np.intp)


def _distances(labelled: Floats, detected: Floats, partner: Indices) -> Floats:
    """Per label, how far its point is from its partner's; NaN where either is lacking."""
    return np.linalg.norm(labelled - np.vstack([detected, (nan, nan)])[partner], axis=1)
