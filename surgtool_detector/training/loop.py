"""The one training loop."""

import copy
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from surgtool_detector.model.cascade import Cascade
from surgtool_detector.training.recipe import Losses, Stage
from surgtool_detector.training.team import Team

AVERAGE_OVER = 0.05
"""The running average of the weights remembers about this share of the steps so far."""


class _Objective(nn.Module):
    """A model with its losses as `forward`, which is the call that DistributedDataParallel sees."""

    def __init__(self, model: Cascade, losses: Losses) -> None:
        super().__init__()
        self.model, self.losses = model, losses

    def forward(self, pictures: Tensor, rows: Tensor) -> dict[str, Tensor]:
        return self.losses(pictures, rows)


class Trainer:
    """Takes a model through a stage. `result` is the model to validate and keep."""

    def __init__(self, model: Cascade, team: Team, seed: int) -> None:
        self.model, self._team, self._seed = model, team, seed
        self.result = copy.deepcopy(model).eval().requires_grad_(False)
        self._start = copy.deepcopy(self.result)

    def steps(
        self,
        stage: Stage,
        batches: Iterable[list[Tensor]],
        first: int,
        total: int,
        steps_per_epoch: float,
    ) -> Iterator[dict[str, Tensor]]:
        """Take one step per batch, starting at step `first` of `total`, and yield its losses."""
        device = self._team.device
        objective = self._prepare(stage)
        follow = _follower(self.result, self.model, self._start, stage.restraint)
        for step, batch in enumerate(batches, first):
            torch.manual_seed(hash((self._seed, step, self._team.rank)))
            for group in stage.optimiser.param_groups:
                base = group.setdefault('initial_lr', group['lr'])
                group['lr'] = base * stage.rate(step / total, step / steps_per_epoch)
            with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
                losses = objective(*(part.to(device, non_blocking=True) for part in batch))
            stage.optimiser.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            if stage.max_gradient:
                nn.utils.clip_grad_norm_(self.model.parameters(), stage.max_gradient, foreach=True)
            stage.optimiser.step()
            follow(1 / (1 + AVERAGE_OVER * step) if stage.averaged else 1.0)
            yield {name: loss.detach() for name, loss in losses.items()}

    def _prepare(self, stage: Stage) -> nn.Module:
        self.model.train().requires_grad_(True)
        for module in self.model.modules():
            if stage.fixed_statistics and isinstance(module, nn.BatchNorm2d):
                module.eval()
        for part in stage.frozen:
            part.eval().requires_grad_(False)
        objective = _Objective(self.model, stage.losses)
        return DistributedDataParallel(objective) if self._team.size > 1 else objective


def _follower(
    result: nn.Module, model: nn.Module, start: nn.Module, restraint: float
) -> Callable[[float], None]:
    """Return a call that moves `result` a share of the way to `model`, drawn back to `start`."""

    def tensors(module: nn.Module, real: bool = True) -> list[Tensor]:
        return [t for t in module.state_dict().values() if t.is_floating_point() == real]

    kept, live, first = tensors(result), tensors(model), tensors(start)
    counters = tensors(result, real=False), tensors(model, real=False)

    def follow(share: float) -> None:
        target = torch._foreach_lerp(live, first, restraint) if restraint else live
        torch._foreach_lerp_(kept, target, share)
        torch._foreach_copy_(*counters)

    return follow


def _has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in it. Emulated, it is slower than float32."""
    if device.type == 'cuda':
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_amx_tile_supported()
