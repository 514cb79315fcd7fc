"""The one training loop: steps, with validation and checkpoints between them."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.progress import progress
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.weights import save_model
from surgtool_detector.training import plots, precision
from surgtool_detector.training.checkpoint import RunFolder, TrainState
from surgtool_detector.training.dataset import TrainingSet
from surgtool_detector.training.distributed import World
from surgtool_detector.training.quantisation import activation_ranges
from surgtool_detector.training.recipes import Batches, Losses, Recipe, Stage
from surgtool_detector.training.targets import Targets
from surgtool_detector.training.validation import CALIBRATED, Validator, merit

EMA_SPAN = 0.05
"""The moving average of the weights remembers about this share of the steps so far."""
REPORTS = 10
"""Per stage, and at most one per epoch."""
CHECKPOINT_SECONDS = 60
NOISE = 0.02
"""An earlier model is kept only while it beats the latest by more than this much `merit`."""

Entry = dict[str, Any]
"""One report in a run's history."""


class _Objective(nn.Module):
    """A model with its losses as `forward`, which is the call that DistributedDataParallel sees."""

    def __init__(self, model: Cascade, losses: Losses) -> None:
        super().__init__()
        self.model, self.forward = model, losses


class Trainer:
    """Takes a model through a recipe. `ema` is the model to validate and keep."""

    def __init__(self, model: Cascade, world: World, seed: int) -> None:
        self.model, self._world, self._seed = model, world, seed
        self.ema = copy.deepcopy(model).eval().requires_grad_(False)
        self._initial = copy.deepcopy(self.ema)
        precision.exempt_slow_layers(model)

    def fit(
        self,
        recipe: Recipe,
        dataset: TrainingSet,
        validate: Validator,
        folder: RunFolder,
        report: Callable[[Entry], None],
    ) -> list[Entry]:
        """Train on from the folder's checkpoint, and return the whole history."""
        state = folder.restore(self.model, self.ema, [stage.optimiser for stage in recipe.stages])
        self._world.barrier()
        for index, stage in list(enumerate(recipe.stages))[state.stage :]:
            state = state if index == state.stage else TrainState(index, 0, state.history)
            for losses in self._run_stage(stage, dataset, state):
                if losses:
                    whole = stage is recipe.stages[-1]
                    entry = self._review(validate if whole else None, state, dataset, folder)
                    state.history.append({'stage': stage.name, 'losses': losses} | entry)
                    plots.save_curves(state.history, folder.path / 'curves.png')
                    report(state.history[-1])
                folder.save(self.model, self.ema, stage.optimiser, state)
        return state.history

    def steps(
        self,
        stage: Stage,
        batches: Batches,
        first: int,
        total: int,
        steps_per_epoch: float,
    ) -> Iterator[dict[str, Tensor]]:
        """Take one step per batch, starting at step `first` of `total`, and yield its losses."""
        device, objective = self._world.device, self._objective(stage)
        update_ema = _ema_update(self.ema, self.model, self._initial, stage.weight_interpolation)
        for step, (pictures, targets) in enumerate(batches, first):
            torch.manual_seed(hash((self._seed, step, self._world.rank)))
            for group in stage.optimiser.param_groups:
                base = group.setdefault('initial_lr', group['lr'])
                group['lr'] = base * stage.schedule(step / total, step / steps_per_epoch)
            pictures, *fields = (x.to(device, non_blocking=True) for x in (pictures, *targets))
            with precision.autocast(device):
                losses = objective(pictures, Targets(*fields))
            stage.optimiser.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            if limit := stage.max_gradient_norm:
                nn.utils.clip_grad_norm_(self.model.parameters(), limit, foreach=True)
            stage.optimiser.step()
            update_ema(1 / (1 + EMA_SPAN * step) if stage.ema else 1.0)
            yield {name: loss.detach() for name, loss in losses.items()}

    def _run_stage(
        self, stage: Stage, dataset: TrainingSet, state: TrainState
    ) -> Iterator[dict[str, float]]:
        """On rank 0, pause for each checkpoint: with the mean losses if a report is due too."""
        epochs, batch = dataset.config.epochs[state.stage], dataset.config.batch[state.stage]
        stride, last = batch * self._world.size, (state.history or [{}])[-1]
        first, total = state.samples // stride, math.ceil(epochs * dataset.per_epoch / stride)
        if (last.get('stage'), last.get('samples')) != (stage.name, state.samples):
            total = max(total, first + 1)  # A stage ends on a report, however short it now is.
        starts = range(first * stride + self._world.rank * batch, total * stride, stride)
        numbers = (range(start, start + batch) for start in starts)
        batches = (stage.batches or TrainingSet.batches)(dataset, numbers, self._world)
        steps = self.steps(stage, batches, first, total, dataset.per_epoch / stride)
        if not self._world.is_main:
            for _ in steps:
                pass
            return
        yield {}
        every, losses, saved_at = math.ceil(total / min(REPORTS, epochs)), [], time.monotonic()
        steps = progress(steps, f'Training the {stage.name}', len(starts))
        for step, latest in enumerate(steps, first + 1):
            losses.append(latest)
            state.samples = step * stride
            reporting = step % every == 0 or step == total
            if reporting or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                means = _finite_means(losses)
                yield means if reporting else {}
                losses, saved_at = [] if reporting else losses, time.monotonic()

    def _review(
        self, validate: Validator | None, state: TrainState, dataset: TrainingSet, folder: RunFolder
    ) -> Entry:
        """Validate, and keep the model unless an earlier one was clearly better."""
        metrics, epochs = validate(self.ema) if validate else {}, dataset.config.epochs
        best = max((merit(entry['validation']) for entry in state.history), default=0)
        kept = bool(validate and (not validate.can_choose or merit(metrics) >= best - NOISE))
        if kept:
            chosen = {key: metrics[key] for key in CALIBRATED if key in metrics}
            ranges = activation_ranges(self.ema, dataset)
            self.ema.info = replace(self.ema.info, ranges=ranges, **chosen)
            save_model(self.ema, folder.model)
        epoch = round(sum(epochs[: state.stage]) + state.samples / dataset.per_epoch, 1)
        when = {'samples': state.samples, 'epoch': epoch, 'epochs': sum(epochs)}
        return when | {'validation': metrics, 'kept': kept}

    def _objective(self, stage: Stage) -> nn.Module:
        self.model.train().requires_grad_(True)
        for module in self.model.modules():
            if stage.frozen_batchnorm and isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.eval()
        for part in stage.frozen:
            part.eval().requires_grad_(False)
        objective = _Objective(self.model, stage.losses)
        return DistributedDataParallel(objective) if self._world.size > 1 else objective


def _finite_means(losses: Sequence[dict[str, Tensor]]) -> dict[str, float]:
    means = {name: torch.stack([x[name] for x in losses]).mean().item() for name in losses[0]}
    if not math.isfinite(sum(means.values())):
        raise SurgtoolError('the loss is no longer finite: try a lower --learning-rate')
    return means


def _ema_update(
    ema: Cascade, model: Cascade, initial: Cascade, interpolation: float
) -> Callable[[float], None]:
    """Return a call that moves `ema` a share of the way to `model`, drawn back to `initial`."""

    def tensors(module: Cascade, real: bool = True) -> list[Tensor]:
        return [t for t in module.own_state().values() if t.is_floating_point() == real]

    kept, live, first = tensors(ema), tensors(model), tensors(initial)
    counters = tensors(ema, real=False), tensors(model, real=False)

    def update(share: float) -> None:
        target = torch._foreach_lerp(live, first, interpolation) if interpolation else live
        torch._foreach_lerp_(kept, target, share)
        torch._foreach_copy_(*counters)

    return update
