"""How each preset is trained. A module here has `make_recipe(model, config, same_classes)`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from surgtool_detector.model.cascade import Cascade
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.targets import Targets

if TYPE_CHECKING:
    from surgtool_detector.training.dataset import TrainingSet
    from surgtool_detector.training.distributed import World

Batches = Iterable[tuple[Tensor, Targets]]
Losses = Callable[[Tensor, Targets], dict[str, Tensor]]
"""From 8-bit pictures (B, H, W, 3) and their targets to named losses, which are summed."""
WARM_UP, COOL_DOWN = 0.02, 0.45
"""Shares of the run. The rate is constant between them, so a run can be lengthened on resuming."""


@dataclass(frozen=True)
class Stage:
    """A stretch of training with one optimiser."""

    name: str
    losses: Losses
    frozen: Sequence[nn.Module]
    """Neither their parameters nor their BatchNorm statistics change."""
    optimiser: Optimizer
    schedule: Callable[[float, float], float]
    """The learning rate's factor, given the share of the stage that is done and the epoch."""
    ema: bool = False
    """Whether the result is an exponential moving average of the weights."""
    max_gradient_norm: float | None = None
    weight_interpolation: float = 0.0
    """How far the result is drawn back towards the starting weights, from 0 to 1."""
    frozen_batchnorm: bool = False
    """Whether BatchNorm keeps its statistics, which a few frames would only narrow."""
    batches: Callable[[TrainingSet, Iterable[range], World], Batches] | None = None
    """Makes the batches that `losses` takes, in place of `TrainingSet.batches`."""


@dataclass(frozen=True)
class Recipe:
    """The stages, in order, and the defaults that suit them."""

    stages: Sequence[Stage]
    samples: int
    """The default length of each stage."""
    generated: float = 0.0
    """The default share of generated scenes, where the classes are the two sides."""
    augmentation_strength: float = 0.0
    """From 0 to 1: how often to go far from the labelled frames, as other rigs would."""
    distorted: float = 1.0
    """The share of the samples that are shown under another light and camera."""
    balanced: bool = False
    """Whether short recordings are shown more often, and long ones less."""


def recipe_for(model: Cascade, config: TrainConfig, same_classes: bool = False) -> Recipe:
    """Return the preset's recipe. `same_classes`: those that it started with, under any names."""
    module = import_module(f'{__name__}.{model.info.traits.recipe}')
    return module.make_recipe(model, config, same_classes)


def one_hot(targets: Targets, classes: int) -> Tensor:
    """Return (B, M, classes): whether each target has that class. Padding has none."""
    return targets.labels[..., None] == torch.arange(classes, device=targets.labels.device)


def trapezoid(done: float, epoch: float) -> float:
    """A schedule with a linear warm-up, a constant rate and a linear cool-down."""
    return min(1, (done + 1e-3) / WARM_UP, (1.01 - done) / COOL_DOWN)
