"""Choosing the frames of a recording that are most worth labelling."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region, cut, resize, size_of
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import Detection, Floats
from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.prefetch import prefetch
from surgtool_detector.data.sources import Frame, Source
from surgtool_detector.evaluation.uncertainty import doubts
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.offline import detect
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.labelling.folder import new_folder

log = logging.getLogger(__name__)

LOW_SCORE = 0.2
"""The lowest score at which a detection adds to a frame's uncertainty."""
TEACHER = 'large'


@dataclass(frozen=True, slots=True)
class FrameSummary:
    """What is kept of a frame, to choose by."""

    index: int
    detections: tuple[Detection, ...]
    features: Floats
    """The picture's coarse colours and each class's pose: frames that are alike lie close."""
    uncertainty: float
    region: Region | None = None
    turns: int = 0
    """The part of the frame that the model saw, and the quarter turns that brought it upright."""


def summarise(detector: Detector, frames: Iterable[Frame], threshold: float) -> list[FrameSummary]:
    """Summarise every frame. `detector` must report scores down to `LOW_SCORE` and `threshold`."""
    summaries: list[FrameSummary] = []
    for frame in frames:
        found = detect(detector, frame).detections
        confident = tuple(each for each in found if each.score >= threshold)
        before = [each.id for each in summaries[-1].detections] if frame.follows_on else None
        reasons = doubts(found, threshold, detector.has_tips, frame.rgb.shape[1], before)
        uncertainty = sum(each.weight for each in reasons)
        features = _features(frame, found, detector.classes)
        view = detector.region, detector.turns
        summaries.append(FrameSummary(frame.index, confident, features, uncertainty, *view))
    return summaries


def choose(summaries: Sequence[FrameSummary], count: int) -> list[FrameSummary]:
    """Split the frames into `count` groups that look alike, and take each one's most uncertain."""
    if len(summaries) <= count:
        return list(summaries)
    features = np.array([each.features for each in summaries])
    uncertainty = np.array([each.uncertainty for each in summaries])

    def spread(group: np.ndarray) -> tuple[float, int]:
        # Not weighted by the group's size, or a rare moment would get as few frames as its length.
        return features[group].var(0).sum() * (1 + uncertainty[group].mean()), len(group)

    groups: list[np.ndarray] = [np.arange(len(summaries))]
    spreads = [spread(groups[0])]
    while len(groups) < count:
        widest = spreads.index(max(spreads))
        halves = _halves(groups.pop(widest), features)
        del spreads[widest]
        groups += halves
        spreads += map(spread, halves)
    picked = (group[uncertainty[group].argmax()] for group in groups)
    return [summaries[place] for place in sorted(picked)]


def load_teacher(device: str) -> Predictor | None:
    """Return the most accurate shipped model, or None where it does not load, as when offline."""
    try:
        return Predictor(TEACHER, device)
    except SurgtoolError as error:
        log.warning(f'labelling with the default model, since {TEACHER} does not load: {error}')
        return None


def pick(
    detector: Detector,
    source: Source,
    out: Path,
    count: int,
    threshold: float | None = None,
    use_teacher: bool = False,
) -> int:
    """Write the frames that `detector` finds hardest and least alike, and return how many.

    They are labelled by `detector`, or with `use_teacher` by the teacher if that loads. Only the
    part that was searched is written: a second eye would be learnt as background.
    """
    with new_folder(out, detector.classes) as add:
        teacher = load_teacher(detector.device) if use_teacher else None
        lowest = detector.default_threshold if threshold is None else threshold
        detector.threshold = min(lowest, LOW_SCORE)
        frames = progress(prefetch(source.frames()), source.path.name, source.count)
        picked = {each.index: each for each in choose(summarise(detector, frames, lowest), count)}
        for frame in progress(source.frames(picked), 'Labelling', len(picked)):
            summary = picked[frame.index]
            region, labels = summary.region or (0, 0, *size_of(frame.rgb)), summary.detections
            if teacher:
                lowest = teacher.info.threshold if threshold is None else threshold
                labels = tuple(teacher(frame.rgb, lowest, region, summary.turns).detections)
            inside = [_within(region, each) for each in labels]
            add(f'{frame.index:06}', cut(frame.rgb, region), inside, frame.stamp_ns / NANOSECONDS)
    return len(picked)


def _within(region: Region, found: Detection) -> Detection:
    return found.transformed(lambda x, y: (x - region[0], y - region[1]))


def _features(frame: Frame, found: Sequence[Detection], classes: Sequence[str]) -> Floats:
    colours = resize(frame.rgb, (32, 24)).reshape(3, 8, 4, 8, 3).mean((1, 3)) / 255
    poses = np.zeros((len(classes), 6))
    for each in reversed(found):  # So that each class ends with its best.
        points = np.array([*each.box, *(each.tip or each.box[:2])]) / (frame.rgb.shape[1::-1] * 3)
        # Size and the way that the jaws point tell more than place, which training varies anyway.
        poses[classes.index(each.instrument)] = [*points[:2], *3 * (points[2:] - [*points[:2]] * 2)]
    return np.concatenate([colours.ravel(), poses.ravel()]).astype(np.float32)


def _halves(group: np.ndarray, features: Floats) -> list[np.ndarray]:
    """Cut a group of two or more across its longest axis, at its mean."""
    centred = features[group] - features[group].mean(0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    below = int((along < 0).sum())
    cut = below if 0 < below < len(group) else len(group) // 2
    return np.split(group[np.argsort(along, kind='stable')], [cut])
