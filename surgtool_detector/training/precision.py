"""Mixed precision, where the hardware makes it quicker."""

from functools import partial

import torch
from torch import Tensor, nn


def autocast(device: torch.device) -> torch.autocast:
    """Return a context for bfloat16 if `device` computes in it. Emulated, it is slower."""
    if device.type == 'cuda':
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def exempt_slow_layers(model: nn.Module) -> None:
    """Go round two kernels that are several times too slow in bfloat16 on a CPU."""
    if not next(model.parameters()).is_cpu:
        return
    for layer in model.modules():
        if hasattr(layer, 'fused_attn'):  # timm's attention.
            layer.fused_attn = False  # type: ignore[assignment]
        elif isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.stride != (1, 1):
            layer.forward = partial(_in_float32, layer)  # type: ignore[method-assign]


def _in_float32(layer: nn.Conv2d, features: Tensor) -> Tensor:
    with torch.autocast('cpu', enabled=False):
        return nn.Conv2d.forward(layer, features.float()).to(features.dtype)
