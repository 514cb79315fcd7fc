"""The paper's targets and its two losses."""

import torch
import torch.nn.functional as F
from torch import Tensor

from surgtool_detector.model.ops import cell_centres
from surgtool_detector.training.recipes import one_hot
from surgtool_detector.training.targets import Targets

DISC = 0.35
"""A disc's radius, over the geometric mean of its box's sides."""


def discs(targets: Targets, like: Tensor) -> Tensor:
    """Return (B, classes, h, w) targets, as `like`: 1 in a disc on each box's centre, else 0."""
    pixels = like.new_tensor(like.shape[:-3:-1])
    low, high = targets.boxes.chunk(2, -1)
    centre, radius = (low + high) / 2, DISC * ((high - low) * pixels).prod(-1).sqrt()
    away = (cell_centres(like) - centre[..., None, None]) * pixels[:, None, None]
    inside = away.square().sum(2) <= radius.square()[..., None, None]
    return (inside[:, :, None] & one_hot(targets, like.shape[1])[..., None, None]).any(1).float()


def heatmap_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Equation 1, with its minus sign: summed over pixels, averaged over heatmaps and frames."""
    return F.binary_cross_entropy_with_logits(logits, targets, reduction='none').sum((2, 3)).mean()


def box_loss(placed: Tensor, targets: Targets) -> Tensor:
    """Equation 2: the L1 distance of (B, classes, 4) centres and sizes, over those present.

    Of two instruments of one class, the larger counts.
    """
    low, high = targets.boxes.chunk(2, -1)
    size = high - low
    area, owner = (size.prod(-1)[..., None] * one_hot(targets, placed.shape[1])).max(1)
    boxes = torch.cat([low + size / 2, size], -1)
    distance = (placed - boxes.gather(1, owner[..., None].expand(-1, -1, 4))).abs().sum(-1)
    return (distance * (area > 0)).sum() / (area > 0).sum().clamp(min=1)
