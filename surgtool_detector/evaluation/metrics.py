"""The metrics: one scoring code for training, for `evaluate` and for any detector's output."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surgtool_detector.core.records import TOOLS, Detection, Floats, LabelledFrame
from surgtool_detector.data.sources.stills import recording_of
from surgtool_detector.evaluation.identity import Identities, match_identities
from surgtool_detector.evaluation.keypoints import KeypointErrors, error_metrics, fraction
from surgtool_detector.evaluation.matching import Indices, Mask, Matches

RECALLS = np.linspace(0, 1, 101)
DISTANCES = np.arange(0, 101)
"""In pixels."""


def score(
    truth: Sequence[LabelledFrame],
    found: Sequence[Sequence[Detection]],
    threshold: float,
    widths: Sequence[float] | None = None,
) -> dict[str, Any]:
    """Score `found[i]` against `truth[i]`, overall, by class, by source and by tool.

    AP is COCO's, from all detections down to `MIN_SCORE`. The other metrics count only those at
    or above `threshold`. Rates run from 0 to 1, and errors are medians in pixels. A metric with
    nothing to measure is None, except overall AP, precision and recall, which are then 0.
    `widths[i]` is the frame's width in pixels; without them, the points' hits are None too.
    """
    return summarise(Matches(truth, found, threshold, widths))


def summarise(matches: Matches) -> dict[str, Any]:
    """`score`, for matches that are already made."""
    identities, errors = match_identities(matches), KeypointErrors(matches)
    labels, detections = matches.labels, matches.detections
    frames = np.arange(len(matches.frames))
    all_labels, all_detections = np.arange(len(labels.frame)), np.arange(len(detections.frame))

    def subset(frames: Indices, labels: Indices, detections: Indices) -> dict[str, Any]:
        unmatched = {cause: _count(mask[detections]) for cause, mask in matches.unmatched.items()}
        boxes = _box_metrics(matches, identities, frames, labels, detections)
        return _label_metrics(matches, errors, labels) | unmatched | boxes

    overall = subset(frames, all_labels, all_detections)
    overall |= {name: overall[name] or 0.0 for name in ('ap50', 'ap', 'precision', 'recall')}

    classes, curves = {}, {}
    of_class = (_groups(each.kind, len(matches.classes)) for each in (labels, detections))
    for name, own_labels, own_detections in zip(matches.classes, *of_class, strict=True):
        classes[name] = subset(frames, own_labels, own_detections)
        if len(own_labels):
            gaps = matches.centre_error[own_labels]
            curves[name] = {
                'precision': _precisions(matches, own_detections, len(own_labels))[0].tolist(),
                'accuracy': (gaps[:, None] <= DISTANCES).mean(axis=0).tolist(),
            }

    names, source = _source_of_frames(matches.frames)
    keys = (source, source[labels.frame], source[detections.frame])
    sources = {
        name: subset(*indices)
        for name, *indices in zip(names, *(_groups(key, len(names)) for key in keys), strict=True)
    }
    tools = {
        tool: _label_metrics(matches, errors, np.flatnonzero(np.array(labels.tools) == tool))
        for tool in sorted(set(labels.tools))
    }
    return overall | {
        'threshold': matches.threshold,
        'classes': classes,
        'sources': sources,
        'tools': tools,
        'curves': {'recall': RECALLS.tolist(), 'distance': DISTANCES.tolist(), 'classes': curves},
    }


def latency_percentiles(milliseconds: Sequence[float]) -> dict[str, float] | None:
    """p50, p95, p99 and the highest."""
    if not len(milliseconds):
        return None
    values = np.percentile(milliseconds, (50, 95, 99, 100)).tolist()
    return dict(zip(('p50', 'p95', 'p99', 'max'), values, strict=True))


def _label_metrics(matches: Matches, errors: KeypointErrors, labels: Indices) -> dict[str, Any]:
    """How many of some labels were found, and how right their points and tool types are."""
    found = labels[matches.partner[labels] >= 0]
    labelled, detected = matches.labels.tools, matches.detections.tools
    names_tools = any(tool != 'unknown' for tool in detected)
    right = [
        _tool_class(labelled[label]) == _tool_class(detected[matches.partner[label]])
        for label in found.tolist()
        if names_tools and labelled[label] != 'unknown'
    ]
    return {
        'labels': len(labels),
        'found': len(found),
        'found_rate': fraction(len(found), len(labels)),
        'tools_judged': len(right),
        'tools_right': sum(right),
        'tool_accuracy': fraction(sum(right), len(right)),
        **errors.metrics(labels),
    }


def _tool_class(tool: str) -> str:
    return tool if tool in TOOLS else 'unknown'


def _box_metrics(
    matches: Matches, identities: Identities, frames: Indices, labels: Indices, detections: Indices
) -> dict[str, Any]:
    """The metrics for a subset of the frames, labels and detections, given by their indices."""
    kinds, counts = np.unique(matches.labels.kind[labels], return_counts=True)
    kind = matches.detections.kind[detections]
    precisions = np.array(
        [_precisions(matches, detections[kind == k], n) for k, n in zip(kinds, counts, strict=True)]
    )
    confident = detections[matches.confident[detections]]
    confident_frames = matches.detections.frame[confident]
    found, wrong = _count(matches.found[labels]), _count(matches.wrong_arm[labels])
    empty = [frame for frame in frames.tolist() if not matches.frames[frame].instruments]
    judged = _count(identities.judged[matches.labels.frame[labels]])
    judged_detections = _count(identities.judged[confident_frames])
    idf1 = fraction(2 * _count(identities.kept[labels]), judged + judged_detections)
    return {
        'ap50': float(precisions[:, 0].mean()) if len(kinds) else None,
        'ap': float(precisions.mean()) if len(kinds) else None,
        'precision': fraction(found, len(confident)),
        'recall': fraction(found, len(labels)),
        **error_metrics('centre_error', matches.centre_error[labels]),
        **error_metrics('tip_error', matches.tip_error[labels]),
        'wrong_arm_rate': fraction(wrong, found + wrong),
        'id_switches': _count(identities.switched[labels]) if judged else None,
        'idf1': idf1 if judged else None,
        'false_alarm_rate': fraction(_count(np.isin(empty, confident_frames)), len(empty)),
        'false_alarms': _count(np.isin(confident_frames, empty)),
        'frames': len(frames),
        'empty_frames': len(empty),
        'detections': len(confident),
    }


def _precisions(matches: Matches, detections: Indices, labels: int) -> Floats:
    """IoU steps x `RECALLS`: the best precision at that recall or beyond, for one class."""
    ranked = detections[np.argsort(-matches.detections.score[detections], kind='stable')]
    hits = matches.hit[:, ranked].cumsum(axis=1)
    precision = np.pad(hits / np.arange(1, len(ranked) + 1), ((0, 0), (0, 1)))
    best = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    places = [np.searchsorted(row / labels, RECALLS) for row in hits]
    return np.take_along_axis(best, np.array(places), axis=1)


def _source_of_frames(frames: Sequence[LabelledFrame]) -> tuple[list[str], Indices]:
    """The sources' names, and each frame's place among them. Lone images go by their folder."""
    names = [str(recording_of(frame.source)) for frame in frames]
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    return list(places), np.array([places[name] for name in names], np.intp)


def _groups(keys: Indices, count: int) -> list[Indices]:
    """For each key below `count`, the indices that have it."""
    order = np.argsort(keys, kind='stable')
    return np.split(order, np.searchsorted(keys[order], np.arange(1, count + 1)))[:count]


def _count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))
