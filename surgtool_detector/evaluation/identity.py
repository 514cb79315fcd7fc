"""Whether ids stay on their instruments: id switches (CLEAR MOT) and IDF1."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from surgtool_detector.data.sources.stills import is_image
from surgtool_detector.evaluation.matching import Boxes, Mask, Matches

Pair = tuple[int, int]
"""A label and a detection, by their indices."""


@dataclass(slots=True)
class Identities:
    """What id switches and IDF1 are counted from."""

    judged: Mask
    """Per frame: whether its labels and detections say which instrument is which."""
    switched: Mask
    """Per label: its instrument was last found under another id."""
    kept: Mask
    """Per label: found under the id that is its instrument's over the whole source."""


@dataclass(slots=True)
class _History:
    """What is known of one source so far."""

    last: dict[str, str] = field(default_factory=dict)
    """The id under which each instrument was last found."""
    met: dict[tuple[str, str], set[int]] = field(default_factory=lambda: defaultdict(set))
    """The labels at which each instrument and id overlapped."""


def match_identities(matches: Matches) -> Identities:
    """Follow each source's labelled frames in order.

    A label with no id is known by its class, so a frame that has such a class twice is passed
    over, as are lone images. Detections that carry no ids at all are not judged.
    """
    frames, labels = matches.frames, matches.labels
    names, ids = _names(labels, matches.classes), _names(matches.detections, matches.classes)
    has_ids = any(matches.detections.ids) or not matches.detections.ids
    stills = {source for source in {frame.source for frame in frames} if is_image(source)}
    judged = np.array([has_ids and frame.source not in stills for frame in frames], bool)
    seen = Counter(zip(labels.frame.tolist(), names, strict=True))
    judged[[frame for (frame, _), count in seen.items() if count > 1]] = False

    overlaps: dict[int, dict[Pair, float]] = defaultdict(dict)
    columns = (labels.frame[matches.overlaps[0]], *matches.overlaps)
    for frame, label, detection, iou in zip(*(each.tolist() for each in columns), strict=True):
        if judged[frame]:
            overlaps[frame][label, detection] = iou

    result = Identities(judged, np.zeros(len(names), bool), np.zeros(len(names), bool))
    histories: dict[Path, _History] = defaultdict(_History)
    for frame in sorted(overlaps, key=lambda place: frames[place].frame):
        past, pairs = histories[frames[frame].source], overlaps[frame]
        for label, detection in pairs:
            past.met[names[label], ids[detection]].add(label)
        # A pairing from before holds while it still overlaps; the rest are paired afresh.
        held = _one_to_one(p for p in pairs if past.last.get(names[p[0]]) == ids[p[1]])
        used = set(held.values())
        free = {
            p: 1 + iou / len(pairs)
            for p, iou in pairs.items()
            if p[0] not in held and p[1] not in used
        }
        for label, detection in _best_pairs(free):
            result.switched[label] = past.last.get(names[label], ids[detection]) != ids[detection]
            past.last[names[label]] = ids[detection]
    for past in histories.values():
        for pair in _best_pairs({pair: len(met) for pair, met in past.met.items()}):
            result.kept[list(past.met[pair])] = True
    return result


def _names(boxes: Boxes, classes: list[str]) -> list[str]:
    return [
        name or classes[kind] for name, kind in zip(boxes.ids, boxes.kind.tolist(), strict=True)
    ]


def _one_to_one(pairs: Iterable[Pair]) -> dict[int, int]:
    chosen: dict[int, int] = {}
    for label, detection in pairs:
        if detection not in chosen.values():
            chosen.setdefault(label, detection)
    return chosen


def _best_pairs(gains: dict) -> list:
    """The keys (a, b) of `gains` with the highest sum, using no a and no b twice."""
    rows, columns = (list(dict.fromkeys(pair[side] for pair in gains)) for side in (0, 1))
    if len(rows) == len(columns) == len(gains):
        return list(gains)
    from scipy.optimize import linear_sum_assignment  # Training must start without SciPy.

    table = [[gains.get((row, column), 0) for column in columns] for row in rows]
    chosen = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    return [pair for row, column in chosen if (pair := (rows[row], columns[column])) in gains]
