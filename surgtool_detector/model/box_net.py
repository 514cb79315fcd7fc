"""The second stage: a VGG looks at the picture stacked with the heatmaps, and places the box."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from surgtool_detector.model.blocks import conv, scaled, vgg_block

WINDOW = 64
"""The side of the window that `WindowVgg` sees, in samples."""
VGG16_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
"""Channels and convolutions of each block."""


class Placement(NamedTuple):
    """The box net's answer for N windows."""

    boxes: Tensor
    quality: Tensor
    """(N,): the logit of the box's IoU with the true one."""
    keypoints: Tensor
    """(N, P, 2)."""


class WindowVgg(nn.Module):
    """Six convolutions on a window around one instrument, for its box, its tip and a quality.

    Every cell of the last grid votes for each coordinate, with a weight. Unlike linear layers,
    the vote moves with the instrument, so it learns from few frames and doesn't jitter.
    """

    cells: Tensor

    def __init__(self, width: float) -> None:
        super().__init__()
        narrow, middle, wide = (scaled(channels, width) for channels in (24, 48, 96))
        self.features = nn.Sequential(
            nn.PixelUnshuffle(2),
            vgg_block(5 * 4, [narrow]),
            vgg_block(narrow, [middle, middle]),
            conv(middle, wide),
            conv(wide, wide, dilation=2),
            conv(wide, wide),
        )
        self.head = nn.Conv2d(wide, 2 * 7, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        side = WINDOW // 8
        steps = (torch.arange(side) + 0.5) / side
        x, y = steps.repeat(side), steps.repeat_interleave(side)
        self.register_buffer('cells', torch.stack([x, y] * 3 + [0 * x]), persistent=False)

    def forward(self, windows: Tensor) -> Placement:
        """Place the instrument in each of (N, 5, 64, 64) windows, in fractions of its window."""
        raw = self.head(self.features(windows.to(self.head.weight.dtype))).float().flatten(2)
        votes, weights = raw[:, :7], raw[:, 7:]
        placed = ((0.25 * votes + self.cells) * weights.softmax(2)).sum(2)
        box, tip, quality = placed.split([4, 2, 1], 1)
        return Placement(box, 8 * quality[:, 0], tip[:, None])


class FrameVgg(nn.Module):
    """The paper's VGG-16, with a sixth block: the whole frame in, one box per class out."""

    def __init__(self, classes: int, size: tuple[int, int], width: float) -> None:
        super().__init__()
        blocks, channels = [], 3 + classes
        for outputs, count in (*VGG16_BLOCKS, VGG16_BLOCKS[-1]):
            blocks.append(vgg_block(channels, [scaled(outputs, width)] * count))
            channels = scaled(outputs, width)
        self.features = nn.Sequential(*blocks)
        flat, hidden = channels * (size[0] // 64) * (size[1] // 64), scaled(4096, width)
        self.hidden = nn.Sequential(
            nn.Flatten(),
            *(nn.Linear(flat, hidden), nn.BatchNorm1d(hidden), nn.ReLU(inplace=True)),
            *(nn.Linear(hidden, hidden), nn.BatchNorm1d(hidden), nn.ReLU(inplace=True)),
        )
        self.head = nn.Linear(hidden, 4 * classes)

    def forward(self, stack: Tensor) -> Tensor:
        """Map (B, 3 + classes, h, w) to (B, classes, 4): centre and size, as frame fractions."""
        hidden = self.hidden(self.features(stack.to(self.head.weight.dtype)))
        return self.head(hidden).float().unflatten(1, (-1, 4))
