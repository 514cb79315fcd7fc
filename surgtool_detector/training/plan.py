"""From a user's settings to a model, its recipe and its data."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from surgtool_detector.data.labels import labelled_pictures, read_labels
from surgtool_detector.data.sources.stills import is_image
from surgtool_detector.detection import LabelledFrame, SurgtoolError
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.fast import FastCascade
from surgtool_detector.model.info import SIZES, ModelInfo, weights_path
from surgtool_detector.model.paper import PaperCascade
from surgtool_detector.model.weights import load_model
from surgtool_detector.progress import progress
from surgtool_detector.training import extras, start
from surgtool_detector.training.fast_recipe import fast_recipe
from surgtool_detector.training.paper_recipe import paper_recipe
from surgtool_detector.training.recipe import Recipe
from surgtool_detector.training.samples import Samples, evened
from surgtool_detector.training.settings import BATCH, SIDES, Settings, mirror_pairs
from surgtool_detector.training.store import FrameStore, label_rows
from surgtool_detector.training.validation import hold_out

MAX_SCENES = 5000
REPEATS = 8
"""A generated scene is shown about this often, which spreads the cost of drawing it."""


@dataclass
class Inputs:
    """What the settings name, read and checked before anything is written."""

    info: ModelInfo
    old: Cascade | None
    """The model to fine-tune."""
    frames: list[LabelledFrame]
    held: list[LabelledFrame]
    ground: list[LabelledFrame]
    mirror: bool


@dataclass
class Plan:
    """All that the loop needs."""

    model: Cascade
    recipe: Recipe
    samples: Samples
    held: list[LabelledFrame]
    held_pictures: FrameStore
    epochs: list[int]
    batch: list[int]
    """Like `epochs`, one for each stage."""


def read_inputs(settings: Settings) -> Inputs:
    """Read the labels and the model to start from."""
    old = load_model(weights_path(settings.start_from)) if settings.start_from else None
    labels = read_labels(settings.labels, settings.rename)
    if settings.val:
        frames, held = labels.frames, read_labels(settings.val, settings.rename, 'val').frames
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
    preset = settings.preset or (old.info.preset if old else 'fast')
    width = settings.width or (old.info.width if old else 1.0)
    if old and (preset, width) != (old.info.preset, old.info.width):
        raise SurgtoolError(f'--from is a {old.info.preset} model of width {old.info.width}')
    if preset not in SIZES:
        raise SurgtoolError(f'unknown preset {preset!r}: give {" or ".join(SIZES)}')
    stages = 2 if preset == 'paper' else 1
    if max(map(len, (settings.epochs, settings.batch, settings.learning_rates))) > stages:
        raise SurgtoolError(f'{preset} takes {stages} of --epochs, --batch and --learning-rate')
    if settings.generated and set(classes) != set(SIDES):
        raise SurgtoolError('generated scenes need the classes left and right: drop --generated')
    tips = any(i.tip for i in instruments) or (old is not None and old.info.has_tips)
    try:
        info = ModelInfo(
            preset,
            classes,
            *((old.info.input_size, old.info.hourglass_size) if old else SIZES[preset]),
            width=width,
            mirrored=pairs or (),
            has_tips=tips and preset == 'fast',
            threshold=old.info.threshold if old else 0.5,
        )
    except ValueError as error:
        raise SurgtoolError(str(error)) from error
    ground = read_labels(settings.ground).frames if settings.ground else []
    return Inputs(info, old, frames, held, ground, pairs is not None)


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
        'encoder': settings.encoder == 'none',
        'mirror': inputs.mirror and inputs.info.mirrored,
        'seed': settings.seed,
    }


def make_plan(settings: Settings, inputs: Inputs, device: torch.device) -> Plan:
    """Decode the frames into scratch files in the run's folder, and build the model."""
    info, folder = inputs.info, settings.out
    real, held_pictures = FrameStore(folder), FrameStore(folder, info.input_size)
    held, recordings = [], []
    for frame, picture in progress(
        labelled_pictures(inputs.frames, settings.topic), 'Reading frames', len(inputs.frames)
    ):
        real.append(picture, label_rows(frame.instruments, info.classes, picture))
        recordings.append(frame.source.parent if is_image(frame.source) else frame.source)
    for frame, picture in labelled_pictures(inputs.held, settings.topic):
        held.append(frame)
        held_pictures.append(picture, label_rows((), (), picture))

    torch.manual_seed(settings.seed)
    if inputs.old:
        model = start.with_classes(
            inputs.old, info, start.nearest_classes(inputs.old, info.classes, real)
        )
    else:
        model = start.new_model(info, settings.encoder)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    recipe = _recipe(model, settings)

    share = settings.generated
    if share is None:
        share = recipe.generated if set(info.classes) == set(SIDES) else 0.0
    epochs = _per_stage(
        settings.epochs, math.ceil(recipe.samples * (1 - share) / len(real)), recipe
    )
    scenes, grounds = FrameStore(folder), FrameStore(folder)
    if inputs.ground:
        extras.add_grounds(grounds, inputs.ground)
    count = min(MAX_SCENES, math.ceil(sum(epochs) * len(real) * share / (1 - share) / REPEATS))
    rng = np.random.default_rng([settings.seed, 2])
    extras.add_scenes(scenes, count, info.classes, real, grounds, rng)

    sources = [f'{path.resolve().parent.name}/{path.name}' for path in settings.labels]
    sources += [f'bare ground from {path.name}' for path in settings.ground]
    sources += ['generated scenes'] * bool(count)
    model.info = replace(
        model.info, trained_on=tuple(dict.fromkeys([*model.info.trained_on, *sources]))
    )
    samples = Samples(
        info,
        real,
        scenes,
        grounds,
        share,
        inputs.mirror,
        recipe.variety,
        settings.seed,
        epochs[-1],
        evened(recordings) if recipe.evened else None,
    )
    return Plan(
        model,
        recipe,
        samples,
        held,
        held_pictures,
        epochs,
        _per_stage(settings.batch, BATCH, recipe),
    )


def _per_stage(given: Sequence[int], default: int, recipe: Recipe) -> list[int]:
    values = list(given) or [default]
    return values + values[-1:] * (len(recipe.stages) - len(values))


def _recipe(model: Cascade, settings: Settings) -> Recipe:
    if isinstance(model, PaperCascade):
        return paper_recipe(model, settings.learning_rates)
    assert isinstance(model, FastCascade)
    tuning = bool(settings.start_from)
    pretrained = tuning or settings.encoder != 'none'
    return fast_recipe(model, settings.learning_rates, pretrained=pretrained, fine_tuning=tuning)
