"""The `fast` preset: a pretrained hourglass, and a small VGG on a window around each peak."""

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from surgtool_detector.model.blocks import conv, scaled
from surgtool_detector.model.box_net import WINDOW, Placement, WindowVgg
from surgtool_detector.model.cascade import Cascade, normalise
from surgtool_detector.model.hourglass import BACKGROUND_LOGIT, Hourglass
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.ops import cell_centres, find_peaks, nms
from surgtool_detector.model.records import Candidates, Predictions

CONTEXT = 1.6
"""A window's long side, over its box's."""


class FastCascade(Cascade):
    """Several instruments per class, each with a tip."""

    def __init__(self, info: ModelInfo) -> None:
        super().__init__(info)
        self._encoder = stages = _encoder_stages(timm.create_model(str(info.traits.encoder)))
        w32, w16, w8, w4 = (scaled(channels, info.width) for channels in (96, 64, 32, 24))
        head = nn.Conv2d(w4, len(info.classes) + 4, 1)
        nn.init.normal_(head.weight, std=0.01)
        head.bias = nn.Parameter(torch.tensor([BACKGROUND_LOGIT] * len(info.classes) + [0.0] * 4))
        self.hourglass = Hourglass(
            down=[*stages[:3], nn.Sequential(stages[3], conv(128, w32, 1))],
            skips=[conv(96, w32, 1), conv(64, w16, 1), conv(32, w8, 1)],
            up=[conv(w32, w16), conv(w16, w8), conv(w8, w4)],
            head=head,
        )
        self.box_net = WindowVgg(info.width)

    def load_encoder(self, net: nn.Module) -> None:
        for own, given in zip(self._encoder, _encoder_stages(net), strict=True):
            own.load_state_dict(given.state_dict())

    def dense(self, small: Tensor) -> tuple[Tensor, Tensor]:
        """Return heatmap logits (B, classes, h, w), and the box seen by each cell (B, 4, h, w)."""
        logits, sides = self.hourglass(normalise(small)).split([len(self.info.classes), 4], 1)
        before, after = (0.08 * sides.clamp(-4, 3).exp()).chunk(2, 1)
        centres = cell_centres(logits)
        return logits, torch.cat([centres - before, centres + after], 1)

    def place(self, images: Tensor, heatmaps: Tensor, labels: Tensor, boxes: Tensor) -> Placement:
        """Run the box net around (B, N, 4) `boxes` of (B, N) `labels`, for B * N answers."""
        corner, size = self._windows(boxes)
        steps = (torch.arange(WINDOW, device=boxes.device) + 0.5) / WINDOW
        unit = torch.stack(torch.meshgrid(steps, steps, indexing='xy'), -1)
        grid = (2 * corner - 1)[:, :, None, None] + (2 * size)[:, :, None, None] * unit
        pixels, heat = _sample(images, grid), _sample(heatmaps, grid)
        # The box net sees "this class" and "the others", so it serves any set of classes.
        mine = labels[..., None] == torch.arange(heat.shape[2], device=boxes.device)
        own = (heat * mine[..., None, None]).sum(2, keepdim=True)
        stack = torch.cat([normalise(pixels), own, heat.sum(2, keepdim=True) - own], 2)
        placed, corner, size = (
            self.box_net(stack.flatten(0, 1)),
            corner.flatten(0, 1),
            size.flatten(0, 1),
        )
        return placed._replace(
            boxes=corner.repeat(1, 2) + placed.boxes * size.repeat(1, 2),
            keypoints=corner[:, None] + placed.keypoints * size[:, None],
        )

    def locate(self, small: Tensor) -> tuple[Tensor, Candidates]:
        logits, boxes = self.dense(small)
        heatmaps = logits.sigmoid()
        return heatmaps, Candidates(*(field[0] for field in find_peaks(heatmaps, boxes)))

    def refine(self, image: Tensor, maps: Tensor, candidates: Candidates) -> Predictions:
        bounds, labels, coarse = candidates
        placed = self.place(image, maps, labels[None], coarse[None])
        boxes, order = placed.boxes.clamp(0, 1), torch.ones_like(bounds).cumsum(0)
        scores = bounds * placed.quality.sigmoid().sqrt() * nms(boxes, labels, -order)
        keypoints = placed.keypoints.clamp(0, 1) if self.info.keypoints else None
        return Predictions(scores, labels, boxes, keypoints)

    def _windows(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return each window's corner and size. Its shape is halfway from its box's to a square."""
        width, height = self.info.input_size
        across = (boxes[..., 2] - boxes[..., 0]).clamp(min=0.03) * width
        down = (boxes[..., 3] - boxes[..., 1]).clamp(min=0.03) * height
        longest = torch.maximum(across, down)
        size = CONTEXT * torch.stack(
            [(across * longest).sqrt() / width, (down * longest).sqrt() / height], -1
        )
        return (boxes[..., :2] + boxes[..., 2:] - size) / 2, size


def _encoder_stages(net: nn.Module) -> list[nn.Module]:
    """Return a MobileNet's layers down to strides 4, 8, 16 and 32."""
    first, *blocks = net.get_submodule('blocks').children()
    stem = nn.Sequential(net.get_submodule('conv_stem'), net.get_submodule('bn1'), first)
    return [stem, *blocks[:3]]


def _sample(maps: Tensor, grid: Tensor) -> Tensor:
    """Map (B, C, H, W) and a (B, N, S, S, 2) grid to (B, N, C, S, S); 0 past the edge."""
    windows = F.grid_sample(maps, grid.flatten(1, 2), align_corners=False)
    return windows.unflatten(2, (-1, grid.shape[2])).transpose(1, 2)
