"""A run's labelled frames, and the model that they call for."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.data.labels import read_labels
from surgtool_detector.data.sources import open_source
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.presets import PRESETS
from surgtool_detector.training.config import TrainConfig

MAX_NEGATIVES = 2000
"""From each source, evenly spread."""


class Splits(NamedTuple):
    """A run's frames, by their use."""

    train: list[LabelledFrame]
    val: list[LabelledFrame]
    background: list[LabelledFrame]
    negatives: list[LabelledFrame]
    sets: dict[tuple[Path, int], int]
    """With `--weight`, which set of labels each training frame is from."""

    def digests(self) -> dict[str, str]:
        """Return a hash of each list's labels, which moving their files does not change."""
        return {name: _digest(getattr(self, name)) for name in self._fields if name != 'sets'}


def read_splits(config: TrainConfig, base: ModelInfo | None) -> Splits:
    """Read the labels, with classes spelled as in the `base` model that is to be fine-tuned."""
    known = base.classes if base else ()
    labels = read_labels(config.labels, config.rename, known=known)
    train, val = hold_out(labels.frames)
    if config.val:
        train = labels.frames
        spellings = (*labels.classes, *known)
        val = read_labels(config.val, config.rename, 'val', spellings, check_map=False).frames
    if not any(frame.instruments for frame in train):
        raise SurgtoolError(f'{config.labels[0]}: no instrument is labelled in the training frames')
    if config.val and (unknown := _classes(val) - {*labels.classes, *known}):
        raise SurgtoolError(
            f'--val has the classes {", ".join(sorted(unknown))}, which the training labels lack: '
            'rename them with --map OLD=NEW, or leave them out with --map OLD='
        )
    background = read_labels(config.background).frames if config.background else []
    negatives = [
        frame
        for path in config.negatives
        for frame in hold_out(negative_frames(path, config.topic))[0]
    ]
    return Splits(train, val, background, negatives, _sets(config))


def negative_frames(path: Path, topic: str | None = None) -> list[LabelledFrame]:
    """Return evenly spread frames of a source or a set of labels, with no instrument in them."""
    if path.suffix.lower() in ('.txt', '.csv', '.json', '.yaml', '.xml'):
        places = [(frame.source, frame.frame) for frame in read_labels([path]).frames]
    else:
        source = open_source(path, topic)
        places = [(path, index) for index in range(source.count or len(source.stamps()))]
    return [LabelledFrame(*place, ()) for place in places[:: len(places) // MAX_NEGATIVES + 1]]


def _sets(config: TrainConfig) -> dict[tuple[Path, int], int]:
    if config.weights and (len(config.weights) != len(config.labels) or min(config.weights) <= 0):
        raise SurgtoolError(
            f'give one --weight above 0 for each of the {len(config.labels)} LABELS'
        )
    sets = [read_labels([path]).frames for path in config.labels] if config.weights else []
    return {(f.source, f.frame): index for index, frames in enumerate(sets) for f in frames}


def hold_out(frames: Sequence[LabelledFrame]) -> tuple[list[LabelledFrame], list[LabelledFrame]]:
    """Split `frames` into those to train on and an evenly spread fifth, of at most 300."""
    every = max(5, -(-len(frames) // 300))
    held = range(every // 2, len(frames) if len(frames) >= every else 0, every)
    return [f for i, f in enumerate(frames) if i not in held], [frames[i] for i in held]


def describe_model(config: TrainConfig, splits: Splits, base: ModelInfo | None) -> ModelInfo:
    """Return the settings of the model to train."""
    name, width = config.architecture(base)
    preset, classes = PRESETS[name], tuple(sorted(_classes(splits.train + splits.val)))
    # A few frames that show one side only must not cost a model its other class.
    if base and set(classes) <= set(base.classes):
        classes = base.classes
    inherited = base.mirrored if base and base.classes == classes else ()
    # Points that no label checks would drift in fine-tuning, and a wrong one is worse than none.
    labelled = {n for frame in splits.train for i in frame.instruments for n in i.keypoints}
    labelled -= set() if 'wrist' in labelled else {'shaft'}
    typed = any(i.tool != 'unknown' for frame in splits.train for i in frame.instruments)
    same = base if base and base.preset == name else None
    sized = same or preset
    threshold = base.threshold if base else 0.5
    try:
        return ModelInfo(
            name,
            classes,
            sized.input_size,
            sized.hourglass_size,
            width=width,
            mirrored=config.mirror_pairs(classes, inherited),
            keypoints=tuple(point for point in preset.keypoints if point in labelled),
            tools=preset.skeleton and typed,
            sigma_scale=same.sigma_scale if same else 1.0,
            threshold=threshold if config.threshold is None else config.threshold,
            trained_on=base.trained_on if base else (),
        )
    except ValueError as error:
        raise SurgtoolError(str(error)) from error


def _digest(frames: Sequence[LabelledFrame]) -> str:
    summary = hashlib.sha256()
    for frame in frames:
        labels = [(each.instrument, each.box, each.keypoints) for each in frame.instruments]
        summary.update(repr((frame.source.name, frame.frame, labels)).encode())
    return summary.hexdigest()


def _classes(frames: Sequence[LabelledFrame]) -> set[str]:
    return {each.instrument for frame in frames for each in frame.instruments}
