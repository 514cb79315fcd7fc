"""The first stage: a picture goes down to a coarse grid and back up, to one heatmap per class."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

BACKGROUND_LOGIT = -4.6
"""An untrained head says 1%: most of a picture is background."""


def heatmap_head(inputs: int, heatmaps: int, others: int = 0) -> nn.Conv2d:
    """Return the last layer for some heatmaps, which start cold, and `others` channels after."""
    head = nn.Conv2d(inputs, heatmaps + others, 1)
    nn.init.normal_(head.weight, std=0.01)
    head.bias = nn.Parameter(torch.tensor([BACKGROUND_LOGIT] * heatmaps + [0.0] * others))
    return head


class Hourglass(nn.Module):
    """Each `down` stage but the last is added, through its `skip`, to the way back up."""

    def __init__(
        self,
        down: Sequence[nn.Module],
        skips: Sequence[nn.Module],
        up: Sequence[nn.Module],
        head: nn.Conv2d,
    ) -> None:
        """`down` is ordered from fine to coarse; `skips` and `up` from coarse to fine."""
        super().__init__()
        self.down = nn.ModuleList(down)
        self.skips = nn.ModuleList(skips)
        self.up = nn.ModuleList(up)
        self.head = head

    def forward(self, picture: Tensor) -> Tensor:
        """Map (B, 3, H, W) to the head's raw (B, channels, h, w), in float32."""
        return self.head(self.features(picture)).float()

    def features(self, picture: Tensor) -> Tensor:
        """Return what the head reads."""
        features = picture.to(self.head.weight.dtype)
        levels = []
        for stage in self.down:
            features = stage(features)
            levels.append(features)
        for level, skip, up in zip(levels[-2::-1], self.skips, self.up, strict=True):
            features = up(F.interpolate(features, scale_factor=2.0) + skip(level))
        return features
