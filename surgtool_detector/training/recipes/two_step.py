"""Training as in the paper: the hourglass, then the VGG on the frozen hourglass."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import SGD, AdamW

from surgtool_detector.model.box_net import FrameVgg
from surgtool_detector.model.cascade import to_float
from surgtool_detector.model.ops import cell_centres
from surgtool_detector.model.paper import PaperCascade
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.recipes import Losses, Recipe, Stage, one_hot, trapezoid
from surgtool_detector.training.targets import Targets

PUBLISHED_RATES = (5e-9, 2e-3)
QUICK_RATES = (5e-3, 1e-3)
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


@torch.no_grad()
def give_head_start(vgg: FrameVgg) -> None:
    """Make a new VGG look at the heatmaps alone, and answer with a box in the middle.

    From the default start, the picture drowns out the heatmaps for hundreds of steps.
    """
    vgg.features.get_parameter('0.0.0.weight')[:, :3] *= 0.01
    vgg.head.weight *= 0.02
    vgg.head.bias.view(-1, 4)[:] = torch.tensor([0.5, 0.5, 0.15, 0.15])


def make_recipe(model: PaperCascade, config: TrainConfig, same_classes: bool) -> Recipe:
    """Return the two steps.

    With `--quick`, both get AdamW and the `fast` preset's schedule, which need far fewer steps.
    """
    quick, rates = config.quick, config.learning_rates
    if quick and not config.start_from:
        give_head_start(model.box_net)
    usual = QUICK_RATES if quick else PUBLISHED_RATES
    first, second = (*rates, *usual[len(rates) :])

    def hourglass(pictures: Tensor, targets: Targets) -> dict[str, Tensor]:
        logits = model.logits(to_float(pictures))
        return {'heat': heatmap_loss(logits, discs(targets, logits))}

    def vgg(pictures: Tensor, targets: Targets) -> dict[str, Tensor]:
        images = to_float(pictures)
        return {'box': box_loss(model.place(images, model.logits(images).sigmoid()), targets)}

    def stage(name: str, losses: Losses, part: nn.Module, rate: float, decay: float) -> Stage:
        frozen = [other for other in model.children() if other is not part]
        if quick:
            adam = AdamW(part.parameters(), rate, fused=True)
            return Stage(name, losses, frozen, adam, trapezoid, ema=name == 'vgg')
        sgd = SGD(part.parameters(), lr=rate, momentum=0.9, weight_decay=5e-5)
        return Stage(name, losses, frozen, sgd, lambda _, epoch: decay ** (epoch // 5))

    stages = [
        stage('hourglass', hourglass, model.hourglass, first, decay=1.0),
        stage('vgg', vgg, model.box_net, second, decay=0.9),
    ]
    return Recipe(stages, samples=100_000)
