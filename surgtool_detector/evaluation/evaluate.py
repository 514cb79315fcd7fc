"""From labels to `metrics.json` and `report.html`, wherever the predictions come from."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.files import replacing, set_aside
from surgtool_detector.core.geometry import Region
from surgtool_detector.core.logs import collect_warnings
from surgtool_detector.core.records import MIN_SCORE, Detection, LabelledFrame
from surgtool_detector.data.bags.files import is_bag
from surgtool_detector.data.labels import LabelSet, read_labels
from surgtool_detector.data.labels.parsing import class_key
from surgtool_detector.data.labels.pictures import by_source, frame_widths
from surgtool_detector.data.labels.sets import renamed
from surgtool_detector.data.labels.skeleton import box_around
from surgtool_detector.data.sources import check_crop
from surgtool_detector.data.sources.stills import is_image
from surgtool_detector.evaluation.bag_loader import add_from_bag
from surgtool_detector.evaluation.loaders import Predictions, from_model, from_table
from surgtool_detector.evaluation.matching import OTHER, Matches, is_other
from surgtool_detector.evaluation.metrics import latency_percentiles, summarise
from surgtool_detector.evaluation.report.page import render_report
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.offline import weights_named
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.model.info import read_info, weights_path

log = logging.getLogger(__name__)

_ANY_CLASS = 'instrument'
_REPORT_TITLE = b'<title>Instrument detection: '


@dataclass(frozen=True, slots=True)
class EvaluationConfig:
    """What to score, and how. See `surgtool evaluate --help`."""

    labels: Sequence[Path]
    out: Path
    detections: Path | None = None
    replay: Callable[..., None] | None = None
    """`ros.tools.replay.replay`, to score what the real node publishes."""
    weights: str | Path | None = None
    device: str = 'auto'
    threshold: float | None = None
    topic: str | None = None
    detections_topic: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    split: str = 'val'
    stream: bool = False
    any_class: bool = False
    crop: Region | None = None


def evaluate(config: EvaluationConfig) -> dict[str, Any]:
    """Write both files, and return the metrics."""
    if config.detections and config.replay:
        raise SurgtoolError('give --detections or --replay, not both')
    if config.stream and config.replay:
        raise SurgtoolError("--replay takes a folder's images as stills; leave out --stream")
    with collect_warnings() as warnings:
        labels = read_labels(config.labels, config.rename, config.split)
        _warn_of_boxless(labels)
        config.out.mkdir(parents=True, exist_ok=True)
        predictions, predictor = _predict(config, labels)
        truth = [f for f in labels.frames if (f.source, f.frame) not in predictions.unread]
        if not truth:
            raise SurgtoolError('none of the labelled frames could be read')
        unanswered = sum((f.source, f.frame) not in predictions.detections for f in truth)
        if unanswered:
            log.warning(
                f'{unanswered} of {len(truth)} labelled frames have no answer, and count as misses'
            )
        matches = _match(config, labels.classes, truth, predictions)
        metrics = summarise(matches) | {
            'unanswered_frames': unanswered,
            'unread_frames': len(predictions.unread),
            'latency_ms': latency_percentiles(predictions.latencies),
            'latency_of': predictions.latency_of if predictions.latencies else None,
            'detections_from': predictions.origin,
            **_weights_scored(config),
            'crop': config.crop,
            'label_files': list(map(str, config.labels)),
            'warnings': warnings,
        }
        page = render_report(metrics, matches, predictions, predictor, config.topic, config.crop)
    write_results(config.out, metrics, page)
    return metrics


def write_results(out: Path, metrics: Mapping[str, Any], page: str) -> None:
    """Write `metrics.json` and `report.html`. Another command's report is kept."""
    path = out / 'report.html'
    if path.is_file() and _REPORT_TITLE not in path.read_bytes():
        log.warning(f'kept the earlier {path} as {set_aside(path).name}')
    with replacing(out / 'metrics.json') as metrics_file, replacing(path) as report:
        metrics_file.write_text(json.dumps(metrics, indent=1, allow_nan=False), encoding='utf-8')
        report.write_text(page, encoding='utf-8')


def _predict(config: EvaluationConfig, labels: LabelSet) -> tuple[Predictions, Predictor | None]:
    """The predictions, and the model that made them unless they were recorded earlier."""
    threshold = config.threshold
    if threshold is None:
        threshold = read_info(weights_path(config.weights)).threshold
    if path := config.detections:
        if not path.exists():
            raise SurgtoolError(f'{path}: no such file or folder')
        if is_bag(path):
            predictions = Predictions(f'the bag {path.name}', threshold)
            add_from_bag(predictions, path, labels.frames, config.topic, config.detections_topic)
        elif path.is_dir():
            raise SurgtoolError(f'{path}: the folder is not a rosbag; name a CSV file or a bag')
        else:
            predictions = from_table(path, labels.frames, threshold)
        classes = {each.instrument for frame in predictions.detections.values() for each in frame}
        _warn_of_classes(config, labels, sorted(classes), 'detections')
        return predictions, None
    predictor = Predictor(config.weights, config.device)
    _warn_of_classes(config, labels, predictor.info.classes, 'model')
    if config.replay:
        return _replayed(config.replay, config, labels, threshold), predictor
    detector = Detector(predictor, threshold=MIN_SCORE, crop=config.crop)
    return from_model(detector, labels.frames, threshold, config.topic, config.stream), predictor


def _replayed(
    replay: Callable[..., None], config: EvaluationConfig, labels: LabelSet, threshold: float
) -> Predictions:
    sources = by_source(labels.frames)
    if stills := [source for source in sources if is_image(source)]:
        raise SurgtoolError(f'--replay plays recordings, but {stills[0]} is a lone image')
    predictions = Predictions('a replay through the node', threshold)
    model = {'weights': config.weights, 'device': config.device, 'crop': config.crop}
    for source, frames in sources.items():
        check_crop(source, config.topic, config.crop)
        with TemporaryDirectory(prefix='surgtool-replay-') as scratch:
            bag = Path(scratch, 'detections')
            replay(source, bag, topic=config.topic, threshold=MIN_SCORE, **model)
            add_from_bag(predictions, bag, list(frames.values()), config.topic)
    predictions.latency_of = 'from sending a frame to receiving its answer'
    return predictions


def _widths(truth: Sequence[LabelledFrame], config: EvaluationConfig) -> list[int] | None:
    if config.crop:
        return [config.crop[2]] * len(truth)
    try:
        return frame_widths(truth, config.topic)
    except SurgtoolError as error:  # Recorded detections can be scored without the pictures.
        log.warning(f"no hits are counted, since they need the pictures' widths: {error}")
        return None


def _weights_scored(config: EvaluationConfig) -> dict[str, str | None]:
    """The weights as the user named them, and their checksum. Recorded detections have neither."""
    if config.detections:
        return {'weights': None, 'weights_sha256': None}
    return {**weights_named(config.weights)}


def _warn_of_boxless(labels: LabelSet) -> None:
    instruments = (each for frame in labels.frames for each in frame.instruments)
    if boxless := sum(each.box == box_around(each.keypoints) for each in instruments):
        log.warning(
            f'{boxless} labels have no box, and got one round their points: AP says little of '
            'them, and one without its wrist may count as missed'
        )


def _warn_of_classes(
    config: EvaluationConfig, labels: LabelSet, classes: Sequence[str], owner: str
) -> None:
    known = {class_key(name) for name in classes}
    unknown = [name for name in labels.classes if class_key(name) not in {*known, OTHER}]
    if unknown and known and not config.any_class:
        log.warning(
            f'the labelled classes {", ".join(unknown)} score 0, as they are not among those of '
            f'the {owner} ({", ".join(classes)}); if they are named differently, use --map OLD=NEW '
            'or --any-class'
        )


def _match(
    config: EvaluationConfig, classes: Sequence[str], truth: list[LabelledFrame], made: Predictions
) -> Matches:
    """Match detections to labels, after spelling their classes alike and applying `--map`."""
    names = {class_key(old): '' for old, new in config.rename.items() if not new}
    names |= {class_key(name): name for name in classes}
    found = [renamed(made.detections.get((f.source, f.frame), ()), names) for f in truth]
    if config.any_class:  # A label's class still tells which instrument it is.
        found = [tuple(map(_of_any_class, frame)) for frame in found]
        truth = [
            replace(f, instruments=tuple(map(_of_any_class, map(_with_id, f.instruments))))
            for f in truth
        ]
    return Matches(truth, found, made.threshold, _widths(truth, config))


def _with_id(label: Detection) -> Detection:
    return replace(label, id=label.id or label.instrument)


def _of_any_class(each: Detection) -> Detection:
    return each if is_other(each) else replace(each, instrument=_ANY_CLASS)
