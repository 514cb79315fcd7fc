"""The two stages joined. Engines run `locate` and `refine`; presets fill them in.

Coordinates are fractions of the picture. They stay in float32 whatever the layers' precision.
"""

from abc import ABC, abstractmethod

import torch.nn.functional as F
from torch import Tensor, nn

from surgtool_detector.core.geometry import Size
from surgtool_detector.model.hourglass import Hourglass
from surgtool_detector.model.info import ModelInfo

MEAN, SPREAD = 114.0, 58.0
"""Of ImageNet's pixels, which the pretrained encoder expects."""


def normalise(pixels: Tensor) -> Tensor:
    """Bring values of 0 to 255 to about zero mean and unit spread."""
    return (pixels - MEAN) * (1 / SPREAD)


def to_planes(pictures: Tensor) -> Tensor:
    """Map 8-bit (B, H, W, 3) to float (B, 3, H, W), still from 0 to 255."""
    return pictures.permute(0, 3, 1, 2).float()


def stretch(planes: Tensor, size: Size) -> Tensor:
    """Resize (B, C, H, W) as `geometry.resize` does."""
    return F.interpolate(planes, size[::-1], mode='bilinear', align_corners=False)


class Cascade(nn.Module, ABC):
    """An hourglass that finds instruments, then a box net that places them."""

    hourglass: Hourglass
    box_net: nn.Module

    def __init__(self, info: ModelInfo) -> None:
        super().__init__()
        self.info = info

    @abstractmethod
    def locate(self, small: Tensor) -> tuple[Tensor, Tensor]:
        """Map (1, 3, h, w) planes of `hourglass_size` to heatmaps and candidates.

        Heatmaps are (1, classes, h, w). Candidates are (K, 6), best first: the highest score that
        each can reach, its class, and its coarse box.
        """

    @abstractmethod
    def refine(self, planes: Tensor, heatmaps: Tensor, candidates: Tensor) -> Tensor:
        """Map planes of `input_size` and the first N candidates to N rows.

        A row is score, class, x1, y1, x2, y2, tip x, tip y. It doesn't depend on later candidates.
        """

    def forward(self, frame: Tensor) -> tuple[Tensor, Tensor]:
        """Map one 8-bit (H, W, 3) frame to (K, 8) rows and (classes, h, w) heatmaps."""
        planes = stretch(to_planes(frame[None]), self.info.input_size).round()
        # OpenCV rounds halves up, and a mean of four pixels is often a half.
        small = (stretch(planes, self.info.hourglass_size) + 0.5).floor()
        heatmaps, candidates = self.locate(small)
        return self.refine(planes, heatmaps, candidates), heatmaps[0]
