"""The `paper` preset: the network of Zhao et al., 2019. docs/paper.md maps it to their text."""

import torch
from torch import Tensor, nn

from surgtool_detector.model.blocks import Residual, conv, scaled
from surgtool_detector.model.box_net import FrameVgg
from surgtool_detector.model.cascade import Cascade, normalise, stretch
from surgtool_detector.model.hourglass import BACKGROUND_LOGIT, Hourglass
from surgtool_detector.model.info import ModelInfo

CHANNELS = (64, 128, 256, 256, 256)
"""After each max-pooling, from 320x240 down to 20x15."""
MODULES_PER_BLOCK = 2


class Block(nn.Sequential):
    """One of the hourglass's 13 blocks of residual modules."""

    def __init__(self, inputs: int, outputs: int) -> None:
        rest = (Residual(outputs, outputs) for _ in range(MODULES_PER_BLOCK - 1))
        super().__init__(Residual(inputs, outputs), *rest)


class PaperCascade(Cascade):
    """One box per class, and no tips. The score is the class's heatmap at its highest."""

    def __init__(self, info: ModelInfo) -> None:
        super().__init__(info)
        widths = [scaled(channels, info.width) for channels in CHANNELS]
        stem = scaled(32, info.width)
        down = [
            nn.Sequential(nn.MaxPool2d(2), Block(inputs, outputs))
            for inputs, outputs in zip([stem, *widths], widths, strict=False)
        ]
        down[0].insert(0, conv(3, stem))
        rising = list(zip(widths[:0:-1], widths[-2::-1], strict=True))
        head = nn.Conv2d(widths[0], len(info.classes), 1)
        head.bias = nn.Parameter(torch.full([len(info.classes)], BACKGROUND_LOGIT))
        self.hourglass = Hourglass(
            down,
            skips=[Block(fine, coarse) for coarse, fine in rising],
            up=[Block(coarse, fine) for coarse, fine in rising],
            head=head,
        )
        self.heatmap_size = (info.hourglass_size[0] // 2, info.hourglass_size[1] // 2)
        self.box_net = FrameVgg(len(info.classes), self.heatmap_size, info.width)

    def logits(self, planes: Tensor) -> Tensor:
        """Return the heatmaps before their sigmoid, (B, classes, 240, 320)."""
        return self.hourglass(normalise(planes))

    def place(self, planes: Tensor, heatmaps: Tensor) -> Tensor:
        """Return each class's centre and size, (B, classes, 4)."""
        picture = normalise(stretch(planes, self.heatmap_size))
        return self.box_net(torch.cat([picture, heatmaps], 1))

    def locate(self, small: Tensor) -> tuple[Tensor, Tensor]:
        heatmaps = self.logits(small).sigmoid()
        scores, classes = heatmaps[0].flatten(1).amax(1).topk(heatmaps.shape[1])
        no_box = scores.new_zeros(len(scores), 4)
        return heatmaps, torch.cat([scores[:, None], classes[:, None], no_box], 1)

    def refine(self, planes: Tensor, heatmaps: Tensor, candidates: Tensor) -> Tensor:
        placed = self.place(planes, heatmaps)[0][candidates[:, 1].long()]
        centre, half = placed[:, :2], placed[:, 2:] / 2
        points = torch.cat([centre - half, centre + half, centre], 1).clamp(0, 1)
        return torch.cat([candidates[:, :2], points], 1)
