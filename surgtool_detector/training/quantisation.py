"""Calibration for int8: the range of each convolution's input, over training samples."""

from functools import partial

import torch
from torch import Tensor, nn

from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.info import Limit, Ranges
from surgtool_detector.training.dataset import TrainingSet

SAMPLES = 48
MIN_REACH = 0.12
"""Of the layer's widest: a channel that these samples hardly stir may matter on another rig."""


@torch.no_grad()
def activation_ranges(model: Cascade, dataset: TrainingSet) -> Ranges:
    """Return the ranges of the layers that the preset runs in int8."""
    traits = model.info.traits
    extremes: dict[str, list[Tensor]] = {}
    layers = {
        name: layer
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Conv2d) and name.startswith(traits.int8) and 'head' not in name
    }
    if not layers:
        return ()

    def record(name: str, _: nn.Module, inputs: tuple[Tensor]) -> None:
        values = inputs[0].transpose(0, 1).flatten(1)
        extremes.setdefault(name, []).append(torch.stack([-values.amin(1), values.amax(1)]))

    hooks = [layer.register_forward_pre_hook(partial(record, n)) for n, layer in layers.items()]
    for number in range(SAMPLES):
        model(torch.from_numpy(dataset[number][0]).to(model.hourglass.head.weight.device))
    for hook in hooks:
        hook.remove()
    return tuple((name, *_limits(torch.stack(each))) for name, each in extremes.items())


def _limits(extremes: Tensor) -> tuple[Limit, Limit]:
    """Reduce (samples, 2, channels) of how far values went below and above 0.

    Nothing is clipped: a channel's rare high values are the instruments, and scores would fall.
    """
    below, above = extremes.double().amax(0).clamp(min=0)
    above = above.clamp(min=max(1e-3, MIN_REACH * above.max().item()))
    limits = (tuple(each.round(decimals=3).tolist()) for each in (0 - below, above))
    low, high = (each if len(set(each)) > 1 else each[0] for each in limits)
    return low, high
