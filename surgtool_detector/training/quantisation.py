"""Calibration for int8: the range of each convolution's input, over training samples."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.info import Ranges
from surgtool_detector.training.dataset import TrainingSet

SAMPLES = 48
CENTILE = 90
"""A range holds the extremes of this share of the samples. The rest are clipped a little."""


@torch.no_grad()
def activation_ranges(model: Cascade, dataset: TrainingSet) -> Ranges:
    """Return the ranges of the layers that the preset runs in int8."""
    traits = model.info.traits
    extremes: dict[str, list[tuple[float, float]]] = {}
    layers = {
        name: layer
        for name, layer in model.named_modules()
        # Three colour channels would fill little of an int8 kernel.
        if isinstance(layer, nn.Conv2d) and name.startswith(traits.int8) and layer.in_channels > 3
    }
    if not layers:
        return ()

    def record(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        extremes.setdefault(name, []).append((-inputs[0].min().item(), inputs[0].max().item()))

    hooks = [layer.register_forward_pre_hook(partial(record, n)) for n, layer in layers.items()]
    for number in range(SAMPLES):
        model(torch.from_numpy(dataset[number][0]).to(model.hourglass.head.weight.device))
    for hook in hooks:
        hook.remove()
    reach = {name: np.percentile(each, CENTILE, 0).tolist() for name, each in extremes.items()}
    return tuple(
        (name, -round(max(below, 0), 3), round(max(above, 1e-3), 3))
        for name, (below, above) in reach.items()
    )
