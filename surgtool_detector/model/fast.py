"""The `fast` preset: a pretrained hourglass, and a small VGG on a window around each peak."""

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from surgtool_detector.model.blocks import conv, scaled
from surgtool_detector.model.box_net import WINDOW, WindowVgg
from surgtool_detector.model.cascade import Cascade, normalise
from surgtool_detector.model.hourglass import BACKGROUND_LOGIT, Hourglass
from surgtool_detector.model.info import ModelInfo

ENCODER = 'mobilenetv4_conv_small.e2400_r224_in1k'
CANDIDATES = 8
PEAK_REACH = 2
"""A peak is the highest cell of its class within this many cells."""
VOTE_REACH = 4
"""Cells within this reach of a peak, and at least 0.3 as high, vote for its box."""
CONTEXT = 1.6
"""A window's long side, over its box's."""


class FastCascade(Cascade):
    """Several instruments per class, each with a tip."""

    def __init__(self, info: ModelInfo, encoder: nn.Module | None = None) -> None:
        """`encoder` is timm's `ENCODER`, where its pretrained weights are wanted."""
        super().__init__(info)
        net = encoder or timm.create_model(ENCODER)
        stages = list(net.get_submodule('blocks').children())
        stem = nn.Sequential(net.get_submodule('conv_stem'), net.get_submodule('bn1'), stages[0])
        w32, w16, w8, w4 = (scaled(channels, info.width) for channels in (96, 64, 32, 24))
        head = nn.Conv2d(w4, len(info.classes) + 4, 1)
        nn.init.normal_(head.weight, std=0.01)
        head.bias = nn.Parameter(torch.tensor([BACKGROUND_LOGIT] * len(info.classes) + [0.0] * 4))
        self.hourglass = Hourglass(
            down=[stem, stages[1], stages[2], nn.Sequential(stages[3], conv(128, w32, 1))],
            skips=[conv(96, w32, 1), conv(64, w16, 1), conv(32, w8, 1)],
            up=[conv(w32, w16), conv(w16, w8), conv(w8, w4)],
            head=head,
        )
        self.box_net = WindowVgg(info.width)

    def maps(self, small: Tensor) -> tuple[Tensor, Tensor]:
        """Return heatmap logits (B, classes, h, w), and the box seen by each cell (B, 4, h, w)."""
        raw = self.hourglass(normalise(small))
        sides = 0.08 * raw[:, -4:].clamp(-4, 3).exp()
        centres = cell_centres(raw)
        return raw[:, :-4], torch.cat([centres - sides[:, :2], centres + sides[:, 2:]], 1)

    def place(
        self, planes: Tensor, heatmaps: Tensor, classes: Tensor, boxes: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run the box net around (B, N, 4) `boxes` of (B, N) `classes`.

        Return box and tip (B, N, 6), and the logit of how well that box fits (B, N).
        """
        corner, size = self._windows(boxes)
        steps = (torch.arange(WINDOW, device=boxes.device) + 0.5) / WINDOW
        unit = torch.stack(torch.meshgrid(steps, steps, indexing='xy'), -1)
        grid = (2 * corner - 1)[:, :, None, None] + (2 * size)[:, :, None, None] * unit
        pixels, heat = _sample(planes, grid), _sample(heatmaps, grid)
        # The box net sees "this class" and "the others", so it serves any set of classes.
        mine = classes[..., None] == torch.arange(heat.shape[2], device=boxes.device)
        own = (heat * mine[..., None, None]).sum(2, keepdim=True)
        stack = torch.cat([normalise(pixels), own, heat.sum(2, keepdim=True) - own], 2)
        placed = self.box_net(stack.flatten(0, 1)).unflatten(0, (boxes.shape[0], -1))
        return corner.repeat(1, 1, 3) + placed[..., :6] * size.repeat(1, 1, 3), placed[..., 6]

    def locate(self, small: Tensor) -> tuple[Tensor, Tensor]:
        logits, boxes = self.maps(small)
        heatmaps = logits.sigmoid()
        heights, classes, coarse = peaks(heatmaps, boxes)
        return heatmaps, torch.cat([heights.sqrt()[..., None], classes[..., None], coarse], 2)[0]

    def refine(self, planes: Tensor, heatmaps: Tensor, candidates: Tensor) -> Tensor:
        classes = candidates[:, 1]
        points, quality = self.place(planes, heatmaps, classes[None], candidates[None, :, 2:])
        points = points[0].clamp(0, 1)
        scores = candidates[:, 0] * quality[0].sigmoid().sqrt() * _distinct(points[:, :4], classes)
        return torch.cat([scores[:, None], classes[:, None], points], 1)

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


def cell_centres(maps: Tensor) -> Tensor:
    """Return x and y of each cell of (..., h, w) `maps`, as (2, h, w)."""
    y, x = ((torch.arange(n, device=maps.device) + 0.5) / n for n in maps.shape[-2:])
    return torch.stack(torch.meshgrid(x, y, indexing='xy'))


def peaks(heatmaps: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the highest peaks' heights (B, K), classes (B, K) and boxes (B, K, 4).

    A peak's box is the heat-weighted mean of the cells around it, so that it doesn't jump when
    noise moves the peak by a cell.
    """
    height, width = heatmaps.shape[2:]
    highest = F.max_pool2d(heatmaps, 2 * PEAK_REACH + 1, 1, PEAK_REACH)
    heights, index = (heatmaps * (heatmaps >= highest)).flatten(1).topk(CANDIDATES)
    classes, cell = index // (height * width), index % (height * width)
    near = torch.arange(-VOTE_REACH, VOTE_REACH + 1, device=index.device)
    rows = ((cell // width)[..., None] + near).clamp(0, height - 1)
    columns = ((cell % width)[..., None] + near).clamp(0, width - 1)
    around = (rows[..., None] * width + columns[..., None, :]).flatten(2)
    heat = heatmaps.flatten(1).gather(1, (around + (index - cell)[..., None]).flatten(1))
    above = heat.view_as(around) - 0.3 * heights[..., None]
    weights = (above.clamp(min=0) + 1e-12)[:, None]
    seen = boxes.flatten(2).gather(2, around.flatten(1)[:, None].expand(-1, 4, -1))
    mean = (seen.unflatten(2, (CANDIDATES, -1)) * weights).sum(3) / weights.sum(3)
    return heights, classes.float(), mean.transpose(1, 2)


def _sample(planes: Tensor, grid: Tensor) -> Tensor:
    """Map (B, C, H, W) and a (B, N, 64, 64, 2) grid to (B, N, C, 64, 64); 0 past the edge."""
    windows = F.grid_sample(planes, grid.flatten(1, 2), align_corners=False)
    return windows.unflatten(2, (-1, WINDOW)).transpose(1, 2)


def _distinct(boxes: Tensor, classes: Tensor) -> Tensor:
    """Return 0 for each of (N, 4) boxes that mostly shares an earlier one of its class, else 1."""
    low = torch.maximum(boxes[:, None, :2], boxes[:, :2])
    sides = (torch.minimum(boxes[:, None, 2:], boxes[:, 2:]) - low).clamp(min=0)
    shared = sides[..., 0] * sides[..., 1]
    area = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    same = (shared > 0.65 * torch.minimum(area[:, None], area)) & (classes[:, None] == classes)
    order = torch.ones_like(area).cumsum(0)
    return 1 - (same & (order[:, None] > order)).float().amax(1)
