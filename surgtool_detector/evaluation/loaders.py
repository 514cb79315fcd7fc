"""Predictions for labelled frames: their record, and loading them from a model or a table."""

import logging
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from time import perf_counter

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import Detection, LabelledFrame
from surgtool_detector.data.bags.files import is_bag
from surgtool_detector.data.labels import read_table
from surgtool_detector.data.labels.pictures import by_source, check_labelled
from surgtool_detector.data.prefetch import prefetch
from surgtool_detector.data.sources import Frame, open_source
from surgtool_detector.data.sources.stills import StillsSource
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.offline import detect

log = logging.getLogger(__name__)

Key = tuple[Path, int]
"""A source and a frame's index in it."""
Trajectories = dict[str, array]
"""By id, its box's centre over time, flattened: frame, x, y, frame, x, y and so on."""


@dataclass(slots=True)
class Predictions:
    """A detector's output: in full for labelled frames, and as trajectories for all frames."""

    origin: str
    """Where they come from, in a few words."""
    threshold: float
    detections: dict[Key, Sequence[Detection]] = field(default_factory=dict)
    """A labelled frame that is neither here nor in `unread` was skipped by the detector."""
    unread: set[Key] = field(default_factory=set)
    """Labelled frames that a damaged source has lost."""
    latencies: array = field(default_factory=lambda: array('f'))
    """In milliseconds."""
    latency_of: str = ''
    trajectories: dict[Path, Trajectories] = field(default_factory=dict)
    """By source, for the detections that score at least `threshold`."""

    def add(self, key: Key, detections: Sequence[Detection], is_labelled: bool) -> None:
        """Record one frame's detections."""
        if is_labelled:
            self.detections[key] = detections
        confident = (each for each in detections if each.score >= self.threshold)
        extend_trajectories(self.trajectories.setdefault(key[0], {}), key[1], confident)


def extend_trajectories(paths: Trajectories, frame: int, instruments: Iterable[Detection]) -> None:
    """Append each instrument's centre to the trajectory of its id, or else of its class."""
    for each in instruments:
        x1, y1, x2, y2 = each.box
        path = paths.setdefault(each.id or each.instrument, array('f'))
        path.extend((frame, (x1 + x2) / 2, (y1 + y2) / 2))


def from_model(
    detector: Detector,
    frames: Sequence[LabelledFrame],
    threshold: float,
    topic: str | None = None,
    stream: bool = False,
) -> Predictions:
    """Run on every frame of a recording, since ids depend on them all, and on labelled stills.

    For AP, make `detector` with a threshold of `MIN_SCORE`. `stream` says that a folder's images
    are consecutive frames.
    """
    origin, labelled = f'the model on {detector.device}', by_source(frames)
    predictions = Predictions(origin, threshold, latency_of='the detector alone')

    def pictures() -> Iterator[tuple[Path, Frame]]:
        for path, wanted in labelled.items():
            source, unread = open_source(path, topic, stream), set(wanted)
            for frame in source.frames(None if source.is_stream else wanted):
                unread.discard(frame.index)
                yield path, frame
            check_labelled(source, wanted, unread)
            predictions.unread.update((path, index) for index in unread)

    for path, frame in progress(prefetch(pictures()), 'Detecting'):
        start = perf_counter()
        result = detect(detector, frame)
        predictions.latencies.append((perf_counter() - start) * 1000)
        predictions.add((path, frame.index), result.detections, frame.index in labelled[path])
    return predictions


def from_table(path: Path, frames: Sequence[LabelledFrame], threshold: float) -> Predictions:
    """The table's rows for the labelled frames.

    An image is the same frame whether it is named itself, or by its folder and its place there.
    """

    @cache
    def images_in(source: Path) -> list[Path]:
        is_folder = source.is_dir() and not is_bag(source)
        return [file.resolve() for file in StillsSource(source).files] if is_folder else []

    def plain(source: Path, index: int) -> Key:
        images = images_in(source)
        return (images[index], 0) if index < len(images) else (source, index)

    labelled = {plain(each.source, each.frame): (each.source, each.frame) for each in frames}
    sources = {each.source for each in frames}
    recorded = read_table(path, labels=False)
    moved = _moved({each.source for each in recorded} - sources, sources, path)
    predictions = Predictions(path.name, threshold)
    for each in recorded:
        key = moved.get(each.source, each.source), each.frame
        own = labelled.get(plain(*key))
        predictions.add(own or key, each.instruments, own is not None)
    if not predictions.detections:
        has = (
            f'its first is frame {recorded[0].frame} of {recorded[0].source}'
            if recorded
            else 'it has no rows'
        )
        raise SurgtoolError(
            f'{path}: no row is for a labelled frame, such as frame {frames[0].frame} of '
            f'{frames[0].source}; {has}'
        )
    return predictions


def _moved(named: Collection[Path], sources: Collection[Path], table: Path) -> dict[Path, Path]:
    """A table that was copied from elsewhere names paths that don't exist: go by unique names."""
    here, there = (Counter(path.name for path in paths) for paths in (sources, named))
    unique = {path.name: path for path in sources if here[path.name] == there[path.name] == 1}
    moved = {old: unique[old.name] for old in named if old.name in unique and not old.exists()}
    if moved:
        log.warning(
            f'{table}: matched {len(moved)} sources by name, since their paths do not exist'
        )
    return moved
