"""A training run from start to finish: steps, with validation and checkpoints between them."""

import math
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import torch
from torch import Tensor

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.progress import progress
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.weights import save_model
from surgtool_detector.training import pictures
from surgtool_detector.training.folder import Position, RunFolder
from surgtool_detector.training.inputs import identity, read_inputs
from surgtool_detector.training.loop import Trainer
from surgtool_detector.training.plan import Plan, make_plan
from surgtool_detector.training.recipe import Stage
from surgtool_detector.training.settings import Settings
from surgtool_detector.training.team import Team, join
from surgtool_detector.training.validation import ENOUGH_TO_CHOOSE, validate

REPORTS = 20
"""Per stage, and at most one per epoch."""
CHECKPOINT_SECONDS = 60
NOISE = 0.02
"""An earlier model is kept only while it beats the latest by more than this much AP."""

Report = Callable[[dict[str, Any]], None]


@dataclass(frozen=True)
class Outcome:
    """What a run made. The figures are those of `validate`, and empty where there are none."""

    model: Path
    info: ModelInfo
    held_out: int
    before: dict[str, Any]
    after: dict[str, Any]


def train(settings: Settings, report: Report = lambda _: None) -> Outcome | None:
    """Train, calling `report` with each entry of the history. Only the leader gets an outcome."""
    with join(settings.device) as team, ExitStack() as cleanup:
        inputs, folder = read_inputs(settings), RunFolder(settings.out)
        if settings.resume:
            settings = folder.fill_in(settings)
        defining = identity(settings, inputs)
        if team.leads:
            cleanup.callback(os.close, folder.claim())
        folder.check(defining, settings.resume)
        team.meet()
        cleanup.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(0)  # Its pool would fight torch's, and doesn't survive a fork.
        plan = make_plan(settings, inputs, team.device)
        try:
            return _Run(settings, defining, plan, team, folder, report).finish()
        except torch.OutOfMemoryError as error:
            raise SurgtoolError(f'{team.device} is out of memory: try a smaller --batch') from error


class _Run:
    def __init__(
        self,
        settings: Settings,
        defining: dict[str, Any],
        plan: Plan,
        team: Team,
        folder: RunFolder,
        report: Report,
    ) -> None:
        self.settings, self.defining, self.plan = settings, defining, plan
        self.team, self.folder, self.report = team, folder, report
        self.trainer = Trainer(plan.model, team, settings.seed)
        self.before = self._validate() if settings.start_from and team.leads else {}
        self.position = folder.restore(self.trainer, [s.optimiser for s in plan.recipe.stages])

    def finish(self) -> Outcome | None:
        self.team.meet()
        if self.team.leads:
            used = {
                'epochs': self.plan.epochs,
                'batch': self.plan.batch,
                'generated': self.plan.samples.generated,
            }
            self.folder.write_settings(asdict(self.settings) | used | asdict(self.plan.model.info))
            pictures.save_batch(self.plan.samples, self.folder.path / 'batch.jpg')
        for index, stage in enumerate(self.plan.recipe.stages):
            if index > self.position.stage:
                self.position = Position(index, 0, self.position.history)
            if index == self.position.stage:
                self._run_stage(stage)
        if not self.team.leads:
            return None
        after = [entry for entry in self.position.history if entry['kept']][-1]['validation']
        return Outcome(
            self.folder.model, self.plan.model.info, len(self.plan.held), self.before, after
        )

    def _run_stage(self, stage: Stage) -> None:
        plan, team = self.plan, self.team
        epochs, batch = plan.epochs[self.position.stage], plan.batch[self.position.stage]
        stride = batch * team.size
        total = math.ceil(epochs * plan.samples.per_epoch / stride)
        first = self.position.samples // stride
        if not self._reviewed(stage):  # A stage ends on a review, however few its epochs now are.
            total = max(total, first + 1)
        starts = range(first * stride + team.rank * batch, total * stride, stride)
        numbers = (range(start, start + batch) for start in starts)
        batches = plan.samples.batches(numbers, team, self.settings.workers)
        steps = self.trainer.steps(stage, batches, first, total, plan.samples.per_epoch / stride)
        if not team.leads:
            for _ in steps:
                pass
            return
        self.folder.save(self.trainer, stage.optimiser, self.position, self.defining)
        every = math.ceil(total / min(REPORTS, epochs))
        losses, saved_at = [], time.monotonic()
        for step, latest in enumerate(
            progress(steps, f'Training the {stage.name}', len(starts)), first + 1
        ):
            losses.append(latest)
            self.position.samples = step * stride
            reporting = step % every == 0 or step == total
            if reporting or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                means = self._means(losses)
                if reporting:
                    self._review(stage, means)
                    losses = []
                self.folder.save(self.trainer, stage.optimiser, self.position, self.defining)
                saved_at = time.monotonic()

    def _reviewed(self, stage: Stage) -> bool:
        history = self.position.history
        last = history[-1] if history else {}
        return (last.get('stage'), last.get('samples')) == (stage.name, self.position.samples)

    def _means(self, losses: Sequence[dict[str, Tensor]]) -> dict[str, float]:
        means = {name: torch.stack([x[name] for x in losses]).mean().item() for name in losses[0]}
        if not math.isfinite(sum(means.values())):
            raise SurgtoolError('the loss is no longer finite: try a lower --learning-rate')
        return means

    def _validate(self) -> dict[str, Any]:
        plan = self.plan
        if not plan.held:
            return {}
        return validate(self.trainer.result, plan.held, plan.held_pictures, self.settings.threshold)

    def _review(self, stage: Stage, losses: dict[str, float]) -> None:
        """Validate, keep the model unless an earlier one was clearly better, and report."""
        history, whole = self.position.history, stage is self.plan.recipe.stages[-1]
        figures = self._validate() if whole else {}
        best = max((entry['validation'].get('ap') or 0 for entry in history), default=0)
        kept = whole and (len(self.plan.held) < ENOUGH_TO_CHOOSE or figures['ap'] >= best - NOISE)
        epoch = self.position.samples / self.plan.samples.per_epoch
        history.append(
            {
                'stage': stage.name,
                'samples': self.position.samples,
                'epoch': round(sum(self.plan.epochs[: self.position.stage]) + epoch, 1),
                'epochs': sum(self.plan.epochs),
                'losses': losses,
                'validation': figures,
                'kept': kept,
            }
        )
        if kept:
            model = self.trainer.result
            model.info = replace(
                model.info, threshold=figures.get('threshold', model.info.threshold)
            )
            save_model(model, self.folder.model)
        pictures.save_curves(history, self.folder.path / 'curves.png')
        self.report(history[-1])
