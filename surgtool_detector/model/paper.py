"""The `paper` preset: the network of Zhao et al., 2019. docs/paper.md maps it to their text."""

import torch
from torch import Tensor, nn

from surgtool_detector.model.blocks import Residual, conv, scaled
from surgtool_detector.model.box_net import FrameVgg
from surgtool_detector.model.cascade import Cascade, Maps, normalise, stretch
from surgtool_detector.model.hourglass import BACKGROUND_LOGIT, Hourglass
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.records import Candidates, Predictions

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

    box_net: FrameVgg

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

    def logits(self, images: Tensor) -> Tensor:
        """Return the heatmaps before their sigmoid, (B, classes, 240, 320)."""
        return self.hourglass(normalise(images))

    def place(self, images: Tensor, heatmaps: Tensor) -> Tensor:
        """Return each class's centre and size, (B, classes, 4)."""
        picture = normalise(stretch(images, self.heatmap_size))
        return self.box_net(torch.cat([picture, heatmaps], 1))

    def locate(self, small: Tensor) -> tuple[Maps, Candidates]:
        heatmaps = self.logits(small).sigmoid()
        scores, labels = heatmaps[0].flatten(1).amax(1).topk(heatmaps.shape[1])
        return (heatmaps,), Candidates(scores, labels, scores.new_zeros(len(scores), 4))

    def refine(
        self, image: Tensor, small: Tensor, maps: Maps, candidates: Candidates
    ) -> Predictions:
        centre, size = self.place(image.float(), maps[0])[0][candidates.labels].chunk(2, 1)
        boxes = torch.cat([centre - size / 2, centre + size / 2], 1).clamp(0, 1)
        return Predictions(candidates.scores, candidates.labels, boxes)
