"""Choosing the frames of a recording that are most worth labelling."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import resize
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import Detection, Floats, LabelledFrame
from surgtool_detector.data.labels import table_writer
from surgtool_detector.data.labels.cvat_writer import write_cvat
from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.prefetch import prefetch
from surgtool_detector.data.sources import Frame, Source
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.offline import detect

LOW_SCORE = 0.2
"""The lowest score at which a detection adds to a frame's uncertainty."""


@dataclass(frozen=True, slots=True)
class FrameSummary:
    """What is kept of a frame, to choose by."""

    index: int
    detections: tuple[Detection, ...]
    features: Floats
    """The picture's coarse colours and each class's pose: frames that are alike lie close."""
    uncertainty: float
    """Higher where scores are near the threshold, or ids come and go."""


def summarise(detector: Detector, source: Source, threshold: float) -> list[FrameSummary]:
    """Summarise every frame. `detector` must report scores down to `LOW_SCORE` and `threshold`."""
    summaries: list[FrameSummary] = []
    for frame in progress(prefetch(source.frames()), source.path.name, source.count):
        found = detect(detector, frame).detections
        confident = tuple(each for each in found if each.score >= threshold)
        uncertainty = sum(max(0, 1 - abs(each.score - threshold) / 0.35) for each in found)
        if frame.follows_on:
            uncertainty += len({d.id for d in confident} ^ {d.id for d in summaries[-1].detections})
        features = _features(frame, found, detector.classes)
        summaries.append(FrameSummary(frame.index, confident, features, uncertainty))
    return summaries


def choose(summaries: Sequence[FrameSummary], count: int) -> list[FrameSummary]:
    """Split the frames into `count` groups that look alike, and take each one's most uncertain."""
    if len(summaries) <= count:
        return list(summaries)
    features = np.array([each.features for each in summaries])
    groups: list[np.ndarray] = [np.arange(len(summaries))]
    scatter = [_scatter(features)]
    while len(groups) < count:
        widest = max(range(len(groups)), key=lambda g: (scatter[g], len(groups[g])))
        halves = _halves(groups.pop(widest), features)
        del scatter[widest]
        groups += halves
        scatter += [_scatter(features[half]) for half in halves]
    picked = (
        max(group.tolist(), key=lambda place: summaries[place].uncertainty) for group in groups
    )
    return [summaries[place] for place in sorted(picked)]


def pick(detector: Detector, source: Source, out: Path, count: int, threshold: float) -> int:
    """Write the picked frames into `out`, with their model-made labels, and return how many."""
    if out.exists() and any(out.iterdir()):
        raise SurgtoolError(f'{out} is not empty, and may hold corrections: give another --out')
    picked = {each.index: each for each in choose(summarise(detector, source, threshold), count)}
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix='.pick-') as scratch:
        folder, frames = Path(scratch), []
        (folder / 'images').mkdir()
        with table_writer(folder / 'labels.csv') as write:
            for frame in source.frames(picked):
                image = folder / f'images/frame_{frame.index:06}.png'
                image.write_bytes(cv2.imencode('.png', frame.rgb[..., ::-1])[1].tobytes())
                frames.append(LabelledFrame(image, 0, picked[frame.index].detections))
                write(image, 0, frames[-1].instruments, frame.stamp_ns / NANOSECONDS)
        write_cvat(frames, detector.classes, folder)
        out.mkdir(exist_ok=True)
        for path in folder.iterdir():
            path.rename(out / path.name)
    return len(frames)


def _features(frame: Frame, found: Sequence[Detection], classes: Sequence[str]) -> Floats:
    colours = resize(frame.rgb, (32, 24)).reshape(3, 8, 4, 8, 3).mean((1, 3)) / 255
    poses = np.zeros((len(classes), 6))
    for each in reversed(found):  # So that each class ends with its best.
        points = np.array([*each.box, *(each.tip or each.box[:2])]) / (frame.rgb.shape[1::-1] * 3)
        # Size and the way that the jaws point tell more than place, which training varies anyway.
        poses[classes.index(each.instrument)] = [*points[:2], *3 * (points[2:] - [*points[:2]] * 2)]
    return np.concatenate([colours.ravel(), poses.ravel()]).astype(np.float32)


def _scatter(features: Floats) -> float:
    return float(features.var(0).sum()) * len(features)


def _halves(group: np.ndarray, features: Floats) -> list[np.ndarray]:
    """Cut a group of two or more across its longest axis, at its mean."""
    centred = features[group] - features[group].mean(0)
    along = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    below = int((along < 0).sum())
    cut = below if 0 < below < len(group) else len(group) // 2
    return np.split(group[np.argsort(along, kind='stable')], [cut])
