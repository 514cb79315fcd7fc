"""From labels to `metrics.json` and `report.html`, whichever way the answers come."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.files import replacing
from surgtool_detector.core.records import MIN_SCORE, Detection, LabelledFrame
from surgtool_detector.data.bags.reader import is_bag
from surgtool_detector.data.labels import LabelSet, read_labels
from surgtool_detector.data.labels.pictures import by_source
from surgtool_detector.data.labels.sets import class_key
from surgtool_detector.data.sources.stills import is_image
from surgtool_detector.evaluation.answers import Answers
from surgtool_detector.evaluation.from_bag import add_answers_from_bag
from surgtool_detector.evaluation.from_model import answers_from_model
from surgtool_detector.evaluation.from_table import answers_from_table
from surgtool_detector.evaluation.matching import Matches
from surgtool_detector.evaluation.metrics import latency_percentiles, summarise
from surgtool_detector.evaluation.notes import kept_warnings
from surgtool_detector.evaluation.report.page import render_report
from surgtool_detector.model.info import read_info, weights_path

if TYPE_CHECKING:
    from surgtool_detector.inference.detector import Detector

log = logging.getLogger(__name__)

_ANY_CLASS = 'instrument'


@dataclass(frozen=True, slots=True)
class Settings:
    """What to score, and how. See `surgtool evaluate --help`."""

    labels: Sequence[Path]
    out: Path
    detections: Path | None = None
    replay: Callable[..., None] | None = None
    """`ros.replay.replay`, to score what the real node answers."""
    weights: Path | None = None
    device: str = 'auto'
    threshold: float | None = None
    topic: str | None = None
    detections_topic: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    split: str = 'val'
    stream: bool = False
    any_class: bool = False


def evaluate(settings: Settings) -> dict[str, Any]:
    """Write both files, and return the metrics."""
    if settings.detections and settings.replay:
        raise SurgtoolError('give --detections or --replay, not both')
    if settings.stream and settings.replay:
        raise SurgtoolError("--replay takes a folder's images as stills; leave out --stream")
    with kept_warnings() as notes:
        labels = read_labels(settings.labels, settings.rename, settings.split)
        settings.out.mkdir(parents=True, exist_ok=True)
        answers, detector = _ask(settings, labels)
        truth = [f for f in labels.frames if (f.source, f.frame) not in answers.unread]
        if not truth:
            raise SurgtoolError('none of the labelled frames could be read')
        found = [answers.found.get((frame.source, frame.frame)) for frame in truth]
        if unanswered := found.count(None):
            log.warning(
                f'{unanswered} of {len(truth)} labelled frames have no answer, and count as misses'
            )
        matches = _match(truth, [each or () for each in found], answers.threshold, labels, settings)
        metrics = summarise(matches) | {
            'unanswered_frames': unanswered,
            'unread_frames': len(answers.unread),
            'latency_ms': latency_percentiles(answers.latencies),
            'latency_of': answers.latency_of if answers.latencies else None,
            'detections_from': answers.origin,
            'label_files': list(map(str, settings.labels)),
            'warnings': notes,
        }
        page = render_report(metrics, matches, answers, detector, settings.topic)
    with (
        replacing(settings.out / 'metrics.json') as figures,
        replacing(settings.out / 'report.html') as report,
    ):
        figures.write_text(json.dumps(metrics, indent=1, allow_nan=False), encoding='utf-8')
        report.write_text(page, encoding='utf-8')
    return metrics


def _ask(settings: Settings, labels: LabelSet) -> tuple[Answers, Detector | None]:
    """The answers, and the detector that gave them if it is ours."""
    threshold = settings.threshold
    if threshold is None:
        threshold = read_info(weights_path(settings.weights)).threshold
    if settings.detections:
        answers = _recorded(settings.detections, settings, labels, threshold)
        detections = [each for found in answers.found.values() for each in found]
        if not settings.any_class and detections:
            _warn_of_classes(labels, sorted({each.instrument for each in detections}), 'detections')
        return answers, None

    from surgtool_detector.inference.detector import Detector  # Slow, and only needed from here on.

    detector = Detector(settings.weights, settings.device)
    if not settings.any_class:
        _warn_of_classes(labels, detector.classes, 'model')
    if settings.replay:
        return _replayed(settings.replay, settings, labels, threshold), detector
    answers = answers_from_model(
        detector, labels.frames, threshold, topic=settings.topic, stream=settings.stream
    )
    return answers, detector


def _recorded(path: Path, settings: Settings, labels: LabelSet, threshold: float) -> Answers:
    if not path.exists():
        raise SurgtoolError(f'{path}: no such file or folder')
    if not is_bag(path):
        if path.is_dir():
            raise SurgtoolError(f'{path}: the folder is not a rosbag; name a CSV file or a bag')
        return answers_from_table(path, labels.frames, threshold)
    answers = Answers(f'the bag {path.name}', threshold)
    add_answers_from_bag(
        answers,
        path,
        labels.frames,
        topic=settings.topic,
        detections_topic=settings.detections_topic,
    )
    return answers


def _replayed(
    replay: Callable[..., None], settings: Settings, labels: LabelSet, threshold: float
) -> Answers:
    sources = by_source(labels.frames)
    if stills := [source for source in sources if is_image(source)]:
        raise SurgtoolError(f'--replay plays recordings, but {stills[0]} is a lone image')
    answers = Answers('a replay through the node', threshold)
    for source, frames in sources.items():
        with TemporaryDirectory(prefix='surgtool-replay-') as scratch:
            bag = Path(scratch, 'answers')
            replay(
                source,
                bag,
                topic=settings.topic,
                weights=settings.weights,
                device=settings.device,
                threshold=MIN_SCORE,
            )
            add_answers_from_bag(answers, bag, list(frames.values()), topic=settings.topic)
    answers.latency_of = 'from sending a frame to receiving its answer'
    return answers


def _warn_of_classes(labels: LabelSet, classes: Sequence[str], owner: str) -> None:
    known = {class_key(name) for name in classes}
    if unknown := [name for name in labels.classes if class_key(name) not in known]:
        log.warning(
            f'the labelled classes {", ".join(unknown)} score 0, as they are not among those of '
            f'the {owner} ({", ".join(classes)}); if they are named differently, use --map OLD=NEW '
            'or --any-class'
        )


def _match(
    truth: Sequence[LabelledFrame],
    found: Sequence[Sequence[Detection]],
    threshold: float,
    labels: LabelSet,
    settings: Settings,
) -> Matches:
    """Match with the detections' classes spelled as in the labels, less those left out of them."""
    names = {class_key(old): '' for old, new in settings.rename.items() if not new}
    names |= {class_key(name): name for name in labels.classes}

    def respelled(each: Detection) -> Detection:
        name = names.get(class_key(each.instrument), each.instrument)
        name = _ANY_CLASS if name and settings.any_class else name
        return each if name == each.instrument else replace(each, instrument=name)

    found = [[each for each in map(respelled, frame) if each.instrument] for frame in found]
    if settings.any_class:  # A label's class still tells which instrument it is.
        truth = [
            replace(frame, instruments=tuple(map(_of_any_class, frame.instruments)))
            for frame in truth
        ]
    return Matches(truth, found, threshold)


def _of_any_class(label: Detection) -> Detection:
    return replace(label, instrument=_ANY_CLASS, id=label.id or label.instrument)
