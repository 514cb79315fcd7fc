"""The second stage: a VGG looks at the picture stacked with the heatmaps, and places the box."""

from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from surgtool_detector.model.blocks import conv, scaled, vgg_block
from surgtool_detector.model.ops import cell_centres
from surgtool_detector.model.records import Array

WINDOW = 64
"""The side of the window that `WindowVgg` sees, in samples."""
VGG16_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))
"""Channels and convolutions of each block."""


class Placement(NamedTuple):
    """The box net's answer for N windows. All after `keypoints` come with a skeleton only."""

    boxes: Tensor
    quality: Tensor
    """(N,): the logit of the box's IoU with the true one."""
    keypoints: Tensor
    """(N, P, 2)."""
    sigmas: Array = None
    visibility: Array = None
    """(N, P) logits."""
    tools: Array = None
    """(N, T) logits."""
    heat: Array = None
    """(N, P, cells): each point's heatmap over its window, as logits."""
    votes: Array = None
    """(N, P, 2, cells): where in the window each cell puts each point."""


def vgg_features(narrow: int, middle: int, wide: int, context: int = 0) -> nn.Sequential:
    """Return six convolutions from a window to an 8 x 8 grid. `context` joins after the first."""
    return nn.Sequential(
        nn.PixelUnshuffle(2),
        vgg_block(5 * 4, [narrow]),
        vgg_block(narrow + context, [middle, middle]),
        conv(middle, wide),
        conv(wide, wide, dilation=2),
        conv(wide, wide),
    )


def vote(raw: Tensor, points: int) -> tuple[Tensor, Tensor]:
    """Pool (N, 2 C, h, w) votes and their weights to x and y of some `points`, and then logits.

    Unlike linear layers, a vote moves with the instrument, so it learns from few frames and
    doesn't jitter.
    """
    votes, weights = raw.float().flatten(2).chunk(2, 1)
    cells = cell_centres(raw).flatten(1).repeat(points, 1)
    cells = F.pad(cells, (0, 0, 0, votes.shape[1] - 2 * points))
    pooled = ((0.25 * votes + cells) * weights.softmax(2)).sum(2)
    return pooled[:, : 2 * points], 8 * pooled[:, 2 * points :]


class WindowVgg(nn.Module):
    """A small VGG on a window around one instrument, for its box, its tip and a quality."""

    def __init__(self, width: float) -> None:
        super().__init__()
        narrow, middle, wide = (scaled(channels, width) for channels in (24, 48, 96))
        self.features = vgg_features(narrow, middle, wide)
        self.head = nn.Conv2d(wide, 2 * 7, 1)
        nn.init.normal_(self.head.weight, std=0.01)

    def forward(self, windows: Tensor) -> Placement:
        """Place the instrument in each of (N, 5, 64, 64) windows, in fractions of its window."""
        points, logits = vote(self.head(self.features(windows.to(self.head.weight.dtype))), 3)
        return Placement(points[:, :4], logits[:, 0], points[:, None, 4:])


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
