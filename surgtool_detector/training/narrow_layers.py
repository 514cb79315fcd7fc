"""Layers of few channels, made to fill a CPU's vector registers.

With channels last, some neighbouring columns of C channels are also one column of several times C,
with no copy. A layer gives the same answer on that view if its weights are laid out to match.
"""

import math
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LANES = 16
"""With fewer channels than this, a layer is slow."""


def pack_narrow_layers(model: nn.Module) -> None:
    """Make the narrow layers of a model whose convolutions all keep the size run packed."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d) and layer.out_channels < LANES:
            layer.forward = partial(_convolve, layer)  # type: ignore[method-assign]
        elif isinstance(layer, nn.BatchNorm2d) and layer.num_features < LANES:
            layer.forward = partial(_normalise, layer)  # type: ignore[method-assign]
        elif isinstance(layer, nn.ReLU):
            layer.inplace = False  # In place on a view, its gradient is copied and laid out anew.


def _convolve(layer: nn.Conv2d, features: Tensor) -> Tensor:
    columns = math.gcd(LANES // layer.out_channels, features.shape[3])
    taps = _taps(layer.kernel_size[1], columns)
    weight = torch.einsum('oiyk,kpqx->poqiyx', layer.weight, taps).flatten(2, 3).flatten(0, 1)
    bias = None if layer.bias is None else layer.bias.repeat(columns)
    packed = F.conv2d(
        _repack(features, features.shape[3] // columns), weight, bias, 1, layer.padding
    )
    return _repack(packed, features.shape[3])


def _normalise(layer: nn.BatchNorm2d, features: Tensor) -> Tensor:
    """While training, each packed column has its own statistics, which differ only by chance."""
    columns = math.gcd(2 * LANES // layer.num_features, features.shape[3])
    mean, variance, _ = layer.buffers()
    repeated = [each.repeat(columns) for each in (mean, variance, layer.weight, layer.bias)]
    means, variances, weight, bias = repeated
    packed = _repack(features, features.shape[3] // columns)
    packed = F.batch_norm(packed, means, variances, weight, bias, layer.training, eps=layer.eps)
    if layer.training:
        mean.copy_(means.view(columns, -1).mean(0))
        variance.copy_(variances.view(columns, -1).mean(0))
    return _repack(packed, features.shape[3])


def _repack(features: Tensor, width: int) -> Tensor:
    """View (B, C, H, W) as (B, C W / `width`, H, `width`)."""
    batch, _, height, _ = features.shape
    return features.permute(0, 2, 3, 1).reshape(batch, height, width, -1).permute(0, 3, 1, 2)


@cache
@torch.inference_mode(False)  # Validation may be the first to ask, and training needs them too.
def _taps(kernel: int, columns: int) -> Tensor:
    """Return 1 at [k, p, q, x] where tap k joins output column p to column q of packed tap x."""
    k, p, q, x = torch.meshgrid(
        *map(torch.arange, (kernel, columns, columns, kernel)), indexing='ij'
    )
    return ((x - kernel // 2) * columns + q - p == k - kernel // 2).float()
