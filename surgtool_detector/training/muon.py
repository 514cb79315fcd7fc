"""Muon (Jordan et al., 2024) for convolutions, with AdamW for all else.

torch's own Muon takes matrices only, and always computes in bfloat16, which some processors lack.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW

from surgtool_detector.training import precision

MOMENTUM = 0.95
QUINTIC = 3.4445, -4.775, 2.0315
"""Five rounds of this odd polynomial take all singular values to about 1."""
ADAM_RMS = 0.2
"""The size of a usual AdamW step. Muon's are scaled to it, so one learning rate serves both."""


def hidden_kernels(model: nn.Module) -> set[Tensor]:
    """Return the kernels that suit Muon: not depthwise ones, nor heads, which have a bias."""
    layers = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d))
    return {layer.weight for layer in layers if layer.groups == 1 and layer.bias is None}


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    (a, b, c), matrix = QUINTIC, matrix / matrix.norm().clamp(min=1e-7)
    with precision.autocast(matrix.device):
        for _ in range(5):
            gram = matrix @ matrix.T
            step = torch.addmm(gram, gram, gram, beta=b, alpha=c)
            matrix = torch.addmm(matrix, step, matrix, beta=a)
    return matrix


class Muon(AdamW):
    """AdamW, but for the groups marked `muon`, which step along their orthogonalised momentum."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for kernel in group['params'] if group['muon'] else ():
                if kernel.grad is None:
                    continue
                if not (state := self.state[kernel]):  # AdamW expects a `step` in every state.
                    state.update(step=torch.zeros(()), mean=torch.zeros_like(kernel))
                state['step'] += 1
                momentum = group.get('momentum', MOMENTUM)
                ahead = kernel.grad.lerp(state['mean'].lerp_(kernel.grad, 1 - momentum), momentum)
                update = orthogonalised(ahead.flatten(1))
                rate = group['lr'] * ADAM_RMS * max(update.shape) ** 0.5
                kernel.mul_(1 - group['lr'] * group['weight_decay'])
                kernel.sub_(update.reshape(kernel.shape), alpha=rate)
                kernel.grad = None
        return super().step(closure)
