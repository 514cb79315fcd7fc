"""From a user's settings to a model, its recipe and its data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.data.labels import labelled_pictures
from surgtool_detector.data.sources.stills import recording_of
from surgtool_detector.model.box_net import FrameVgg
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.fast import FastCascade
from surgtool_detector.model.paper import PaperCascade
from surgtool_detector.training import extras, start
from surgtool_detector.training.fast_recipe import fast_recipe
from surgtool_detector.training.inputs import Inputs
from surgtool_detector.training.paper_recipe import give_head_start, paper_recipe
from surgtool_detector.training.recipe import Recipe
from surgtool_detector.training.samples import Samples, evened
from surgtool_detector.training.settings import BATCH, SIDES, Settings
from surgtool_detector.training.store import FrameStore, label_rows

MAX_SCENES = 8000
REPEATS = 8
"""A generated scene is shown about this often, which spreads the cost of drawing it."""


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


def make_plan(settings: Settings, inputs: Inputs, device: torch.device) -> Plan:
    """Decode the frames into scratch files in the run's folder, and build the model."""
    info, folder = inputs.info, settings.out
    real, held_pictures = FrameStore(folder), FrameStore(folder, info.input_size)
    held, recordings = [], []
    for frame, picture in progress(
        labelled_pictures(inputs.frames, settings.topic), 'Reading frames', len(inputs.frames)
    ):
        real.append(picture, label_rows(frame.instruments, info.classes, picture))
        recordings.append(recording_of(frame.source))
    for frame, picture in labelled_pictures(inputs.held, settings.topic):
        held.append(frame)
        held_pictures.append(picture, label_rows((), (), picture))

    torch.manual_seed(settings.seed)
    mirror, sides, same_classes = inputs.mirror, list(info.classes), False
    if inputs.old:
        sources, clear = start.nearest_classes(inputs.old, info.classes, real)
        same_classes = clear and sorted(sources) == sorted(inputs.old.info.classes)
        if clear and not settings.mirror and sorted(sources) == sorted(SIDES):
            # The two sides under new names: they still swap in a mirror, and in a roll.
            mirror, sides = True, sources
            info = replace(info, mirrored=((info.classes[0], info.classes[1]),))
        model = start.with_classes(inputs.old, info, sources)
    else:
        model = start.new_model(info, settings.encoder)
        if settings.quick and isinstance(model.box_net, FrameVgg):
            give_head_start(model.box_net)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    recipe = _recipe(model, settings, same_classes)

    share = settings.generated
    if share is None:
        share = recipe.generated if set(sides) == set(SIDES) else 0.0
    elif share and set(sides) != set(SIDES):
        raise SurgtoolError('generated scenes need the classes left and right: drop --generated')
    epochs = _per_stage(
        settings.epochs, math.ceil(recipe.samples * (1 - share) / len(real)), recipe
    )
    scenes, grounds = FrameStore(folder), FrameStore(folder)
    if inputs.ground:
        extras.add_grounds(grounds, inputs.ground, settings.topic)
    count = min(MAX_SCENES, math.ceil(sum(epochs) * len(real) * share / (1 - share) / REPEATS))
    rng = np.random.default_rng([settings.seed, 2])
    extras.add_scenes(scenes, count, sides, real, grounds, rng)

    used = [f'{path.resolve().parent.name}/{path.name}' for path in settings.labels]
    used += [f'bare ground from {path.name}' for path in settings.ground]
    used += ['generated scenes'] * bool(count)
    model.info = replace(
        model.info, trained_on=tuple(dict.fromkeys([*model.info.trained_on, *used]))
    )
    samples = Samples(
        info,
        real,
        scenes,
        grounds,
        share,
        mirror,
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


def _recipe(model: Cascade, settings: Settings, same_classes: bool) -> Recipe:
    if isinstance(model, PaperCascade):
        return paper_recipe(model, settings.learning_rates, settings.quick)
    assert isinstance(model, FastCascade)
    tuning = bool(settings.start_from) and not settings.full
    pretrained = bool(settings.start_from) or settings.encoder != 'none'
    return fast_recipe(
        model,
        settings.learning_rates,
        pretrained=pretrained,
        fine_tuning=tuning,
        same_classes=tuning and same_classes,
    )
