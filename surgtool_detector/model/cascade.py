"""The two stages joined. Engines run `locate`, `refine` and `suppress`; presets fill them in.

Coordinates are fractions of the picture. They stay in float32 whatever the layers' precision.
"""

from abc import ABC, abstractmethod

import torch.nn.functional as F
from torch import Tensor, nn

from surgtool_detector.core.geometry import Size
from surgtool_detector.model.hourglass import Hourglass
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.records import Candidates, Predictions

MEAN, SPREAD = 114.0, 58.0
"""Of ImageNet's pixels, which the pretrained encoder expects."""
Maps = tuple[Tensor, ...]
"""Each (1, channels, h, w): one heatmap for each class, then any features for the box net."""


def normalise(pixels: Tensor) -> Tensor:
    """Bring values of 0 to 255 to about zero mean and unit spread."""
    return (pixels - MEAN) * (1 / SPREAD)


def to_float(pictures: Tensor) -> Tensor:
    """Map 8-bit (B, H, W, 3) to float (B, 3, H, W), still from 0 to 255."""
    return pictures.permute(0, 3, 1, 2).float()


def stretch(images: Tensor, size: Size) -> Tensor:
    """Resize (B, C, H, W) as `geometry.resize` does."""
    return F.interpolate(images, size[::-1], mode='bilinear', align_corners=False)


class Cascade(nn.Module, ABC):
    """An hourglass that finds instruments, then a box net that places them."""

    hourglass: Hourglass
    box_net: nn.Module

    def __init__(self, info: ModelInfo) -> None:
        super().__init__()
        self.info = info

    def load_encoder(self, net: nn.Module) -> None:
        """Start the hourglass from `net`, the pretrained timm model that the preset names."""
        raise NotImplementedError

    def pretrained_stages(self) -> list[nn.Module]:
        """Return the hourglass's layers that `load_encoder` fills and that may train on."""
        return []

    def own_state(self) -> dict[str, Tensor]:
        """Return the `state_dict` without a frozen encoder's tensors."""
        return {k: v for k, v in self.state_dict().items() if not k.startswith('encoder.')}

    def load_own_state(self, state: dict[str, Tensor]) -> None:
        """Undo `own_state`. Raise RuntimeError unless the tensors fit exactly."""
        frozen = {k: v for k, v in self.state_dict().items() if k.startswith('encoder.')}
        self.load_state_dict(frozen | state)

    @abstractmethod
    def locate(self, small: Tensor) -> tuple[Maps, Candidates]:
        """Map a (1, 3, h, w) image of `hourglass_size` to maps and candidates."""

    @abstractmethod
    def refine(
        self, image: Tensor, small: Tensor, maps: Maps, candidates: Candidates
    ) -> Predictions:
        """Place any N candidates in a (1, 3, H, W) image, of which `locate` saw `small`.

        Both may still be 8-bit, so that only what is read has to be converted.
        """

    def suppress(self, scores: Tensor, labels: Tensor, boxes: Tensor) -> Tensor:
        """Return the first N candidates' scores, once placed, with 0 for duplicates in a class."""
        return scores

    def forward(self, frame: Tensor) -> tuple[Predictions, Tensor]:
        """Map one 8-bit (H, W, 3) frame to predictions and (classes, h, w) heatmaps."""
        image = stretch(to_float(frame[None]), self.info.input_size).round()
        # OpenCV rounds halves up, and a mean of four pixels is often a half.
        small = (stretch(image, self.info.hourglass_size) + 0.5).floor()
        maps, candidates = self.locate(small)
        found = self.refine(image, small, maps, candidates)
        return found._replace(scores=self.suppress(*found[:3])), maps[0][0]
