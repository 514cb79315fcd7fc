"""Starting weights that let the VGG learn to read positions in few steps."""

import torch
from torch import nn

from surgtool_detector.model.box_net import FrameVgg

FRONT = 4
"""The blocks that take most of the VGG's time."""


@torch.no_grad()
def give_head_start(vgg: FrameVgg) -> None:
    """Make a new VGG look at the heatmaps alone, and answer with a box in the middle.

    The first channels of its `FRONT` blocks blur the heatmaps, so that max-pooling keeps their
    centres to a fraction of a cell. The weights suit a BatchNorm that does nothing yet.
    """
    for layer in vgg.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight, nonlinearity='relu')
    first, *rest = (m.weight for m in vgg.features[:FRONT].modules() if isinstance(m, nn.Conv2d))
    first[:, :3] = 0
    heatmaps = range(min(len(first), vgg.head.out_features // 4))
    for weight in (first[:, 3:], *rest):
        weight[heatmaps] = 0
        weight[heatmaps, heatmaps] = 1 / 9
    first *= 4
    vgg.head.weight *= 0.02
    vgg.head.bias.view(-1, 4)[:] = torch.tensor([0.5, 0.5, 0.15, 0.15])
