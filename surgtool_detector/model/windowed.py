"""The cascade of `fast` and `large`: the box net runs on a window around each heatmap peak."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from surgtool_detector.model.box_net import WINDOW, Placement, WindowVgg
from surgtool_detector.model.cascade import Cascade, normalise
from surgtool_detector.model.hourglass import Hourglass, heatmap_head
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.keypoint_net import GRID, SkeletonVgg
from surgtool_detector.model.ops import cell_centres, find_peaks, nms
from surgtool_detector.model.records import Candidates, Predictions
from surgtool_detector.model.visibility import seen_points

WINDOW_SCALE = 1.6
"""A window's long side, over its box's."""


class DenseMaps(NamedTuple):
    """The hourglass's answer, each (B, channels, h, w)."""

    logits: Tensor
    """One heatmap for each class, before its sigmoid."""
    boxes: Tensor
    """The box that each cell sees."""
    features: Tensor


class WindowedCascade(Cascade):
    """Several instruments per class. A subclass gives the hourglass's layers."""

    def __init__(
        self,
        info: ModelInfo,
        layers: tuple[Sequence[nn.Module], Sequence[nn.Module], Sequence[nn.Module]],
        channels: int,
    ) -> None:
        """`layers` are the hourglass's `down`, `skips` and `up`, which end in `channels`."""
        super().__init__(info)
        self.hourglass = Hourglass(*layers, head=heatmap_head(channels, len(info.classes), 4))
        if info.traits.skeleton:
            self.box_net = SkeletonVgg(info.width, channels, info.keypoints)
            # Only training reads this: it makes the features tell an instrument's parts apart.
            self.part_head = heatmap_head(channels, max(1, len(info.keypoints)))
        else:
            self.box_net = WindowVgg(info.width)

    def encode(self, small: Tensor) -> Tensor:
        """Map images of `hourglass_size` to the hourglass's input. This part never trains."""
        return normalise(small)

    def dense(self, encoded: Tensor) -> DenseMaps:
        """Run the hourglass."""
        features = self.hourglass.features(encoded)
        logits, sides = self.hourglass.head(features).float().split([len(self.info.classes), 4], 1)
        before, after = (0.08 * sides.clamp(-4, 3).exp()).chunk(2, 1)
        centres = cell_centres(logits)
        return DenseMaps(
            logits, torch.cat([centres - before, centres + after], 1), features.float()
        )

    def place(
        self,
        images: Tensor,
        heatmaps: Tensor,
        features: Tensor,
        windows: tuple[Tensor, Tensor],
        chosen: Tensor | slice = slice(None),
    ) -> Placement:
        """Run the box net around `windows`: labels (B, N) and boxes (B, N, 4).

        The answers are for the `chosen` of all B * N, in fractions of the picture.
        """
        labels, (corner, size) = windows[0], self.window_of(windows[1])
        pixels, heat = (_crops(maps, corner, size, WINDOW)[chosen] for maps in (images, heatmaps))
        # The box net sees "this class" and "the others", so it serves any set of classes.
        mine = labels.flatten()[chosen, None] == torch.arange(heat.shape[1], device=labels.device)
        own = (heat * mine[..., None, None]).sum(1, keepdim=True)
        inputs = [torch.cat([normalise(pixels), own, heat.sum(1, keepdim=True) - own], 1)]
        if self.info.traits.skeleton:
            inputs.append(_crops(features, corner, size, GRID)[chosen])
        placed = self.box_net(*inputs)
        corner, size = corner.flatten(0, 1)[chosen], size.flatten(0, 1)[chosen]
        return placed._replace(
            boxes=corner.repeat(1, 2) + placed.boxes * size.repeat(1, 2),
            keypoints=corner[:, None] + placed.keypoints * size[:, None],
            sigmas=None
            if placed.sigmas is None
            else placed.sigmas * (size[:, :1] * size[:, 1:]).sqrt(),
        )

    def locate(self, small: Tensor) -> tuple[Tensor, Candidates]:
        logits, boxes, features = self.dense(self.encode(small))
        heatmaps = logits.sigmoid()
        maps = torch.cat([heatmaps, features], 1) if self.info.traits.skeleton else heatmaps
        return maps, Candidates(*(field[0] for field in find_peaks(heatmaps, boxes)))

    def refine(self, image: Tensor, maps: Tensor, candidates: Candidates) -> Predictions:
        (bounds, labels, coarse), count = candidates, len(self.info.classes)
        placed = self.place(image, maps[:, :count], maps[:, count:], (labels[None], coarse[None]))
        boxes, scores = placed.boxes.clamp(0, 1), bounds * placed.quality.sigmoid().sqrt()
        rank = torch.ones_like(bounds).cumsum(0)
        if not self.info.traits.skeleton:
            tips = placed.keypoints.clamp(0, 1) if self.info.keypoints else None
            return Predictions(scores * nms(boxes, labels, -rank), labels, boxes, tips)
        found = Predictions(scores * nms(boxes, labels, scores - 1e-6 * rank), labels, boxes)
        if self.info.tools:
            found = found._replace(tools=placed.tools.softmax(1))
        if self.info.keypoints:
            sigmas, visibility = placed.sigmas * self.info.sigma_scale, placed.visibility.sigmoid()
            seen = seen_points(placed.keypoints, sigmas, visibility, self.info)
            found = found._replace(
                keypoints=placed.keypoints, sigmas=sigmas, visibility=visibility, seen=seen
            )
        return found

    def window_of(self, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return each window's corner and size. Its shape is halfway from its box's to a square."""
        width, height = self.info.input_size
        across = (boxes[..., 2] - boxes[..., 0]).clamp(min=0.03) * width
        down = (boxes[..., 3] - boxes[..., 1]).clamp(min=0.03) * height
        longest = torch.maximum(across, down)
        size = WINDOW_SCALE * torch.stack(
            [(across * longest).sqrt() / width, (down * longest).sqrt() / height], -1
        )
        return (boxes[..., :2] + boxes[..., 2:] - size) / 2, size


def _crops(maps: Tensor, corner: Tensor, size: Tensor, side: int) -> Tensor:
    """Sample (B, C, H, W) in (B, N) windows, to (B * N, C, side, side); 0 past the edge."""
    steps = (torch.arange(side, device=maps.device) + 0.5) / side
    unit = torch.stack(torch.meshgrid(steps, steps, indexing='xy'), -1)
    grid = (2 * corner - 1)[:, :, None, None] + (2 * size)[:, :, None, None] * unit
    crops = F.grid_sample(maps, grid.flatten(1, 2), align_corners=False)
    return crops.unflatten(2, (-1, side)).transpose(1, 2).flatten(0, 1)
