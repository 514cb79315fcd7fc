"""Operations on boxes and heatmaps. Shapes are fixed, so a GPU never waits for the host.

That is why torchvision's are not used: they index by masks. Boxes are x1, y1, x2, y2.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from surgtool_detector.model.records import Candidates

MAX_CANDIDATES = 8
PEAK_RADIUS = 2
"""A peak is the highest cell of its class within this many cells."""
VOTE_RADIUS = 4
"""Cells this near a peak, and at least 0.3 as high, vote for its box."""
NMS_OVERLAP = 0.65
"""Two boxes of one class show one instrument if they share this much of the smaller."""


def cell_centres(maps: Tensor) -> Tensor:
    """Return x and y of each cell of (..., h, w) `maps`, as (2, h, w)."""
    y, x = ((torch.arange(n, device=maps.device) + 0.5) / n for n in maps.shape[-2:])
    return torch.stack(torch.meshgrid(x, y, indexing='xy'))


def find_peaks(heatmaps: Tensor, boxes: Tensor) -> Candidates:
    """Return the peaks of (B, classes, h, w) heatmaps, with a batch dimension first.

    A peak's box is the heat-weighted mean of the (B, 4, h, w) `boxes` around it, so that it
    doesn't jump when noise moves the peak by a cell.
    """
    height, width = heatmaps.shape[2:]
    highest = F.max_pool2d(heatmaps, 2 * PEAK_RADIUS + 1, 1, PEAK_RADIUS)
    heights, index = (heatmaps * (heatmaps >= highest)).flatten(1).topk(MAX_CANDIDATES)
    labels, cell = index // (height * width), index % (height * width)
    near = torch.arange(-VOTE_RADIUS, VOTE_RADIUS + 1, device=index.device)
    rows = ((cell // width)[..., None] + near).clamp(0, height - 1)
    columns = ((cell % width)[..., None] + near).clamp(0, width - 1)
    around = (rows[..., None] * width + columns[..., None, :]).flatten(2)
    heat = heatmaps.flatten(1).gather(1, (around + (index - cell)[..., None]).flatten(1))
    above = heat.view_as(around) - 0.3 * heights[..., None]
    weights = (above.clamp(min=0) + 1e-12)[:, None]
    seen = boxes.flatten(2).gather(2, around.flatten(1)[:, None].expand(-1, 4, -1))
    mean = (seen.unflatten(2, (MAX_CANDIDATES, -1)) * weights).sum(3) / weights.sum(3)
    return Candidates(heights.sqrt(), labels, mean.transpose(1, 2))


def box_area(boxes: Tensor) -> Tensor:
    """Map (..., 4) boxes to their areas, which are 0 for those that are inside out."""
    sides = (boxes[..., 2:] - boxes[..., :2]).clamp(min=0)
    return sides[..., 0] * sides[..., 1]


def _intersection(a: Tensor, b: Tensor) -> Tensor:
    return box_area(torch.cat([torch.maximum(a, b)[..., :2], torch.minimum(a, b)[..., 2:]], -1))


def box_iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the intersection over union of (..., 4) boxes, which broadcast."""
    shared = _intersection(a, b)
    return shared / (box_area(a) + box_area(b) - shared + 1e-9)


def giou_loss(a: Tensor, b: Tensor) -> Tensor:
    """Return 1 less the generalised IoU of (..., 4) boxes."""
    hull = box_area(torch.cat([torch.minimum(a, b)[..., :2], torch.maximum(a, b)[..., 2:]], -1))
    return 2 - box_iou(a, b) - (box_area(a) + box_area(b) - _intersection(a, b)) / (hull + 1e-9)


def nms(boxes: Tensor, labels: Tensor, priority: Tensor) -> Tensor:
    """Non-maximum suppression: 0 for each of (N, 4) boxes that one of higher priority covers."""
    area = box_area(boxes)
    covered = _intersection(boxes[:, None], boxes) > NMS_OVERLAP * area[:, None].minimum(area)
    beaten = covered & (labels[:, None] == labels) & (priority[:, None] < priority)
    return 1 - beaten.float().amax(1)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the mean of `values`, which is 0 where `weights` pick none."""
    return (values * weights).sum() / weights.sum().clamp(min=1)
