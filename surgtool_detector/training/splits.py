"""A run's labelled frames, and the model that they call for."""

import hashlib
from collections.abc import Sequence

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.data.labels import read_labels
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.presets import PRESETS
from surgtool_detector.training.config import TrainConfig

Splits = dict[str, list[LabelledFrame]]
"""The frames for `train`, for `val`, and to cut each `background` from."""


def read_splits(config: TrainConfig, base: ModelInfo | None) -> Splits:
    """Read the labels, with classes spelled as in the `base` model that is to be fine-tuned."""
    known = base.classes if base else ()
    labels = read_labels(config.labels, config.rename, known=known)
    train, val = hold_out(labels.frames)
    if config.val:
        train = labels.frames
        val = read_labels(config.val, config.rename, 'val', (*labels.classes, *known)).frames
    if not any(frame.instruments for frame in train):
        raise SurgtoolError(f'{config.labels[0]}: no instrument is labelled in the training frames')
    if config.val and (unknown := _classes(val) - {*labels.classes, *known}):
        raise SurgtoolError(
            f'--val has the classes {", ".join(sorted(unknown))}, which the training labels lack: '
            'rename them with --map OLD=NEW, or leave them out with --map OLD='
        )
    background = read_labels(config.background).frames if config.background else []
    return {'train': train, 'val': val, 'background': background}


def hold_out(frames: Sequence[LabelledFrame]) -> tuple[list[LabelledFrame], list[LabelledFrame]]:
    """Split `frames` into those to train on and an evenly spread fifth, of at most 300."""
    every = max(5, -(-len(frames) // 300))
    held = range(every // 2, len(frames) if len(frames) >= every else 0, every)
    return [f for i, f in enumerate(frames) if i not in held], [frames[i] for i in held]


def describe_model(config: TrainConfig, splits: Splits, base: ModelInfo | None) -> ModelInfo:
    """Return the settings of the model to train."""
    name, width = config.architecture(base)
    preset, classes = PRESETS[name], tuple(sorted(_classes(splits['train'] + splits['val'])))
    # A few frames that show one side only must not cost a model its other class.
    if base and set(classes) <= set(base.classes):
        classes = base.classes
    inherited = base.mirrored if base and base.classes == classes else ()
    # Points that no label checks would drift in fine-tuning, and a wrong one is worse than none.
    labelled = {n for frame in splits['train'] for i in frame.instruments for n in i.keypoints}
    threshold = base.threshold if base else 0.5
    try:
        return ModelInfo(
            name,
            classes,
            (base or preset).input_size,
            (base or preset).hourglass_size,
            width=width,
            mirrored=config.mirror_pairs(classes, inherited),
            keypoints=tuple(point for point in preset.keypoints if point in labelled),
            threshold=threshold if config.threshold is None else config.threshold,
            trained_on=base.trained_on if base else (),
        )
    except ValueError as error:
        raise SurgtoolError(str(error)) from error


def digest(frames: Sequence[LabelledFrame]) -> str:
    """Return a hash of the labels, which moving their files does not change."""
    summary = hashlib.sha256()
    for frame in frames:
        labels = [(each.instrument, each.box, each.keypoints) for each in frame.instruments]
        summary.update(repr((frame.source.name, frame.frame, labels)).encode())
    return summary.hexdigest()


def _classes(frames: Sequence[LabelledFrame]) -> set[str]:
    return {each.instrument for frame in frames for each in frame.instruments}
