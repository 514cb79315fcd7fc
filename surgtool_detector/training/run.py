"""`surgtool train`: from a config to a model, its recipe and its data, and then through them."""

import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import torch

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.info import ModelInfo, weights_path
from surgtool_detector.model.weights import load_model
from surgtool_detector.training import initialisation, plots
from surgtool_detector.training.checkpoint import RunFolder
from surgtool_detector.training.config import BATCH, PASTED, SIDES, TrainConfig
from surgtool_detector.training.dataset import TrainingSet
from surgtool_detector.training.distributed import process_group
from surgtool_detector.training.recipes import Recipe, recipe_for
from surgtool_detector.training.sources import SCENE_REPEATS, Sources
from surgtool_detector.training.splits import Splits, describe_model, read_splits
from surgtool_detector.training.store import FrameStore
from surgtool_detector.training.trainer import Trainer
from surgtool_detector.training.validation import Validator


class Outcome(NamedTuple):
    """What a run made. The metrics are the validator's, and empty where there are none."""

    model: Path
    info: ModelInfo
    validation_frames: int
    before: dict[str, Any]
    after: dict[str, Any]


def train(
    config: TrainConfig, report: Callable[[dict[str, Any]], None] = lambda _: None
) -> Outcome | None:
    """Train, calling `report` with each entry of the history. Only rank 0 gets an outcome."""
    with process_group(config.device) as world, ExitStack() as cleanup:
        base = load_model(weights_path(config.start_from)) if config.start_from else None
        splits = read_splits(config, base.info if base else None)
        info = describe_model(config, splits, base.info if base else None)
        folder = RunFolder(config.out, config.fingerprint(info) | splits.digests())
        config = folder.fill_in(config) if config.resume else config
        if world.is_main:
            cleanup.callback(os.close, folder.claim())
        folder.check(config.resume)
        world.barrier()
        cleanup.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(0)  # Its pool would fight torch's, and doesn't survive a fork.

        model, recipe, dataset = prepare(config, splits, info, base, world.device)
        config, validate = dataset.config, Validator(config, splits.val)
        if world.is_main:
            folder.write_settings(asdict(config) | asdict(replace(model.info, ranges=())))
            plots.save_batch(dataset, config.out / 'batch.jpg')
        before = validate(model.eval()) if base and world.is_main else {}
        try:
            history = Trainer(model, world, config.seed).fit(
                recipe, dataset, validate, folder, report
            )
        except torch.OutOfMemoryError as error:
            raise SurgtoolError(
                f'{world.device} is out of memory: try a smaller --batch'
            ) from error
        if not world.is_main:
            return None
        after = [entry for entry in history if entry['kept']][-1]['validation']
        return Outcome(folder.model, model.info, len(validate.frames), before, after)


def prepare(
    config: TrainConfig, splits: Splits, info: ModelInfo, base: Cascade | None, device: torch.device
) -> tuple[Cascade, Recipe, TrainingSet]:
    """Return the model, its recipe, and its data, whose `config` has every default filled in."""
    sources = Sources(config, splits, info.classes)
    torch.manual_seed(config.seed)
    model, sources.sides, same_classes = _initial_model(config, info, base, sources.real)
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    recipe = recipe_for(model, config, same_classes)
    config = _with_defaults(config, recipe, len(sources.real), set(sources.sides) == set(SIDES))
    sources.balance(by_recording=recipe.balanced)
    samples = sum(config.epochs) * len(sources.real) / (1 - sum(config.shares().values()))
    sources.generate(
        config.shares()['generated'] * (SCENE_REPEATS * config.views if config.views else samples)
    )
    trained_on = dict.fromkeys([*info.trained_on, *config.source_names()])
    model.info = replace(model.info, trained_on=tuple(trained_on))
    return model, recipe, TrainingSet(config, model.info, recipe, sources)


def _initial_model(
    config: TrainConfig, info: ModelInfo, base: Cascade | None, frames: FrameStore
) -> tuple[Cascade, list[str], bool]:
    """Also return each class's side, or else its name, and whether the classes are `base`'s."""
    if base is None:
        return initialisation.new_model(info, config.encoder), list(info.classes), False
    nearest, clear = initialisation.nearest_classes(base, info.classes, frames)
    sides = list(info.classes)
    if clear and not config.mirror and sorted(nearest) == sorted(SIDES):
        # The two sides under new names: they still swap in a mirror, and in a roll.
        sides, info = nearest, replace(info, mirrored=((sides[0], sides[1]),))
    same_classes = clear and sorted(nearest) == sorted(base.info.classes)
    return initialisation.transfer(base, info, nearest, config.encoder), sides, same_classes


def _with_defaults(config: TrainConfig, recipe: Recipe, frames: int, sided: bool) -> TrainConfig:
    stages = len(recipe.stages)
    if max(map(len, (config.epochs, config.batch, config.learning_rates))) > stages:
        raise SurgtoolError(f'this preset takes {stages} of --epochs, --batch and --learning-rate')
    if (config.generated or config.masks) and not sided:
        raise SurgtoolError('--generated and --masks need the classes left and right')
    if config.pasted and not config.masks:
        raise SurgtoolError('--pasted needs --masks to cut instruments out with')
    generated = recipe.generated * sided * (0.4 if config.masks else 1)
    config = replace(
        config,
        generated=generated if config.generated is None else config.generated,
        pasted=PASTED * bool(config.masks) if config.pasted is None else config.pasted,
    )
    if (share := sum(config.shares().values())) > 0.95:
        raise SurgtoolError('--generated and --pasted leave no room for the labelled frames')
    epochs = [*config.epochs] or [math.ceil(recipe.samples * (1 - share) / frames)]
    epochs, batch = ((v + v[-1:] * stages)[:stages] for v in (epochs, [*config.batch] or [BATCH]))
    return replace(config, epochs=epochs, batch=batch)
