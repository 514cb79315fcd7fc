"""Reading and checking what a run's settings name, before anything is written."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.data.labels import read_labels
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.info import PRESETS, ModelInfo, weights_path
from surgtool_detector.model.weights import load_model
from surgtool_detector.training.settings import Settings, mirror_pairs
from surgtool_detector.training.validation import hold_out


@dataclass
class Inputs:
    """The model to make, and the frames to make it from."""

    info: ModelInfo
    old: Cascade | None
    """The model to fine-tune."""
    frames: list[LabelledFrame]
    held: list[LabelledFrame]
    ground: list[LabelledFrame]
    mirror: bool


def read_inputs(settings: Settings) -> Inputs:
    """Read the labels and the model to start from."""
    old = load_model(weights_path(settings.start_from)) if settings.start_from else None
    preset, width = _architecture(settings, old.info if old else None)
    labels = read_labels(settings.labels, settings.rename, known=old.info.classes if old else ())
    if settings.val:
        known = (*labels.classes, *(old.info.classes if old else ()))
        frames = labels.frames
        held = read_labels(settings.val, settings.rename, 'val', known).frames
    else:
        frames, held = hold_out(labels.frames)
    instruments = [instrument for frame in frames for instrument in frame.instruments]
    if not instruments:
        raise SurgtoolError(
            f'{settings.labels[0]}: no instrument is labelled in the training frames'
        )
    # A few frames that show one side only must not cost a model its other class.
    keeps_classes = old is not None and set(labels.classes) <= set(old.info.classes)
    classes = old.info.classes if old and keeps_classes else labels.classes
    pairs = mirror_pairs(classes, settings.mirror)
    if pairs is None and old and keeps_classes and not settings.mirror:
        pairs = old.info.mirrored or None
    if unknown := {i.instrument for frame in held for i in frame.instruments} - set(classes):
        raise SurgtoolError(
            f'--val has the classes {", ".join(sorted(unknown))}, which the training labels lack: '
            'rename them with --map OLD=NEW, or leave them out with --map OLD='
        )
    # Tips that no label checks would drift in fine-tuning, and a wrong tip is worse than none.
    tips = any(i.tip for i in instruments)
    usual = old.info.threshold if old else 0.5
    try:
        info = ModelInfo(
            preset,
            classes,
            *((old.info.input_size, old.info.hourglass_size) if old else PRESETS[preset].sizes),
            width=width,
            mirrored=pairs or (),
            has_tips=tips and PRESETS[preset].windowed,
            threshold=usual if settings.threshold is None else settings.threshold,
        )
    except ValueError as error:
        raise SurgtoolError(str(error)) from error
    ground = read_labels(settings.ground).frames if settings.ground else []
    return Inputs(info, old, frames, held, ground, pairs is not None)


def _architecture(settings: Settings, old: ModelInfo | None) -> tuple[str, float]:
    """Return the preset and the width, if the other settings suit them."""
    preset = settings.preset or (old.preset if old else 'fast')
    width = settings.width or (old.width if old else 1.0)
    if old and (preset, width) != (old.preset, old.width):
        raise SurgtoolError(f'--from is a {old.preset} model of width {old.width}')
    if preset not in PRESETS:
        raise SurgtoolError(f'unknown preset {preset!r}: give {" or ".join(PRESETS)}')
    stages = PRESETS[preset].stages
    if max(map(len, (settings.epochs, settings.batch, settings.learning_rates))) > stages:
        raise SurgtoolError(f'{preset} takes {stages} of --epochs, --batch and --learning-rate')
    if settings.quick and preset != 'paper':
        raise SurgtoolError('--quick is for --preset paper; for a shorter run, give --epochs')
    return preset, width


def identity(settings: Settings, inputs: Inputs) -> dict[str, Any]:
    """Return what must be the same for a run to count as resumed. Moving its files is allowed."""

    def digest(frames: Sequence[LabelledFrame]) -> str:
        summary = hashlib.sha256()
        for frame in frames:
            labels = [(each.instrument, each.box, each.tip) for each in frame.instruments]
            summary.update(json.dumps([frame.source.name, frame.frame, labels]).encode())
        return summary.hexdigest()

    return {
        'labels': digest(inputs.frames),
        'val': digest(inputs.held),
        'ground': digest(inputs.ground),
        'preset': inputs.info.preset,
        'width': inputs.info.width,
        'from': inputs.old is not None,
        'full': settings.full,
        'encoder': settings.encoder == 'none',
        'mirror': inputs.mirror and inputs.info.mirrored,
        'quick': settings.quick,
        'seed': settings.seed,
    }
