"""How the `paper` preset is trained: the hourglass, then the VGG on the frozen hourglass."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import SGD, AdamW

from surgtool_detector.model.cascade import to_planes
from surgtool_detector.model.fast import cell_centres
from surgtool_detector.model.paper import PaperCascade
from surgtool_detector.training.recipe import Recipe, Stage, warm_then_cool

PUBLISHED_RATES = (5e-9, 2e-3)
DISC = 0.35
"""A disc's radius, over the geometric mean of its box's sides."""


def discs(rows: Tensor, like: Tensor) -> Tensor:
    """Return (B, classes, h, w) targets, as `like`: 1 in a disc on each box's centre, else 0."""
    pixels = rows.new_tensor(like.shape[:-3:-1])
    centre = (rows[..., 1:3] + rows[..., 3:5]) / 2
    radius = DISC * ((rows[..., 3:5] - rows[..., 1:3]) * pixels).prod(-1).sqrt()
    away = (cell_centres(like) - centre[..., None, None]) * pixels[:, None, None]
    inside = away.square().sum(2) <= radius.square()[..., None, None]
    return (inside[:, :, None] & _of_class(rows, like.shape[1])[..., None, None]).any(1).float()


def heatmap_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Equation 1, with its minus sign: summed over pixels, averaged over heatmaps and frames."""
    return F.binary_cross_entropy_with_logits(logits, targets, reduction='none').sum((2, 3)).mean()


def box_loss(placed: Tensor, rows: Tensor) -> Tensor:
    """Equation 2: the L1 distance of (B, classes, 4) centres and sizes, over those present.

    Of two instruments of one class, the larger counts.
    """
    size = rows[..., 3:5] - rows[..., 1:3]
    area, owner = (size.prod(-1)[..., None] * _of_class(rows, placed.shape[1])).max(1)
    boxes = torch.cat([rows[..., 1:3] + size / 2, size], -1)
    distance = (placed - boxes.gather(1, owner[..., None].expand(-1, -1, 4))).abs().sum(-1)
    return (distance * (area > 0)).sum() / (area > 0).sum().clamp(min=1)


def paper_recipe(model: PaperCascade, rates: Sequence[float], adam: bool = False) -> Recipe:
    """Return the two steps. `rates` replaces the published learning rates, first to last.

    With `adam`, the VGG gets AdamW and the `fast` preset's schedule, which need far fewer steps.
    """
    usual = (PUBLISHED_RATES[0], 1e-3) if adam else PUBLISHED_RATES
    first, second = (*rates, *usual[len(rates) :])

    def hourglass(pictures: Tensor, rows: Tensor) -> dict[str, Tensor]:
        logits = model.logits(to_planes(pictures))
        return {'heat': heatmap_loss(logits, discs(rows, logits))}

    def vgg(pictures: Tensor, rows: Tensor) -> dict[str, Tensor]:
        planes = to_planes(pictures)
        return {'box': box_loss(model.place(planes, model.logits(planes).sigmoid()), rows)}

    def sgd(part: nn.Module, rate: float) -> SGD:
        return SGD(part.parameters(), lr=rate, momentum=0.9, weight_decay=5e-5)

    stages = [
        Stage('hourglass', hourglass, [model.box_net], sgd(model.hourglass, first), lambda *_: 1),
        Stage(
            'vgg',
            vgg,
            [model.hourglass],
            sgd(model.box_net, second),
            lambda _, epoch: 0.9 ** (epoch // 5),
        ),
    ]
    if adam:
        optimiser = AdamW(model.box_net.parameters(), second, fused=True)
        stages[1] = replace(stages[1], optimiser=optimiser, rate=warm_then_cool, averaged=True)
    return Recipe(stages, samples=100_000, generated=0.0, variety=0.0)


def _of_class(rows: Tensor, classes: int) -> Tensor:
    return rows[..., 0, None] == torch.arange(classes, device=rows.device)
