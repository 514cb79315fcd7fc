"""Training as in the paper: the hourglass, then the VGG on the frozen hourglass."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor, nn
from torch.optim import SGD

from surgtool_detector.model.cascade import to_float
from surgtool_detector.model.paper import PaperCascade
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.muon import Muon, hidden_kernels
from surgtool_detector.training.narrow_layers import pack_narrow_layers
from surgtool_detector.training.recipes import Recipe, Stage, trapezoid
from surgtool_detector.training.recipes.two_step.crops import growing_crops
from surgtool_detector.training.recipes.two_step.echoes import echoes
from surgtool_detector.training.recipes.two_step.head_start import FRONT, give_head_start
from surgtool_detector.training.recipes.two_step.losses import box_loss, discs, heatmap_loss
from surgtool_detector.training.targets import Targets

PUBLISHED_RATES = (5e-9, 2e-3)
QUICK_RATES = (8e-3, 1.2e-3, 5e-4)


def make_recipe(model: PaperCascade, config: TrainConfig, same_classes: bool) -> Recipe:
    """Return the two steps, on the published settings or on those of `--quick`."""
    usual, given = QUICK_RATES if config.quick else PUBLISHED_RATES, config.learning_rates
    rates = (*given, *usual[len(given) :])
    return _quick(model, config, rates) if config.quick else _published(model, rates)


def _published(model: PaperCascade, rates: Sequence[float]) -> Recipe:
    def vgg_losses(pictures: Tensor, targets: Targets) -> dict[str, Tensor]:
        images = to_float(pictures)
        return {'box': box_loss(model.place(images, model.logits(images).sigmoid()), targets)}

    sgd = partial(SGD, momentum=0.9, weight_decay=5e-5)
    hourglass = Stage(
        'hourglass',
        partial(_hourglass_losses, model),
        [model.box_net],
        sgd(model.hourglass.parameters(), rates[0]),
        lambda _, epoch: 1.0,
    )
    vgg = Stage(
        'vgg',
        vgg_losses,
        [model.hourglass],
        sgd(model.box_net.parameters(), rates[1]),
        lambda _, epoch: 0.9 ** (epoch // 5),
    )
    return Recipe([hourglass, vgg], samples=100_000)


def _quick(model: PaperCascade, config: TrainConfig, rates: Sequence[float]) -> Recipe:
    """The second step has two stages: a cheap one that learns to read positions, then all."""
    if not config.start_from:
        give_head_start(model.box_net)
    if model.hourglass.head.weight.is_cpu:
        pack_narrow_layers(model)

    def hourglass_losses(pictures: Tensor, targets: Targets) -> dict[str, Tensor]:
        # Whole frames are mostly background: their statistics would undo what the crops taught.
        model.hourglass.train(pictures.shape[2] < model.info.input_size[0])
        return _hourglass_losses(model, pictures, targets)

    hourglass = Stage(
        'hourglass',
        hourglass_losses,
        [model.box_net],
        _muon(model.hourglass, rates[0]),
        trapezoid,
        batches=growing_crops,
    )
    stages = [
        hourglass,
        _vgg_stage('top of the vgg', model, blocks=FRONT, repeats=40, rate=rates[1]),
        _vgg_stage('vgg', model, blocks=0, repeats=8, rate=rates[2]),
    ]
    return Recipe(stages, samples=50_000, distorted=0.4)


def _vgg_stage(name: str, model: PaperCascade, blocks: int, repeats: int, rate: float) -> Stage:
    """Return a stage that trains the VGG after its first `blocks`."""
    vgg = model.box_net

    def losses(features: Tensor, targets: Targets) -> dict[str, Tensor]:
        hidden = vgg.hidden(vgg.features[blocks:](features.permute(0, 3, 1, 2)))
        return {'box': box_loss(vgg.head(hidden).float().unflatten(1, (-1, 4)), targets)}

    return Stage(
        name,
        losses,
        [model.hourglass, *vgg.features[:blocks]],
        _muon(vgg, rate),
        trapezoid,
        ema=True,
        frozen_batchnorm=True,  # A batch's own mean would move every position in it.
        batches=partial(echoes, model, blocks, repeats),
    )


def _hourglass_losses(model: PaperCascade, pictures: Tensor, targets: Targets) -> dict[str, Tensor]:
    logits = model.logits(to_float(pictures))
    return {'heat': heatmap_loss(logits, discs(targets, logits))}


def _muon(net: nn.Module, rate: float) -> Muon:
    hidden = hidden_kernels(net)
    groups = [
        {
            'params': [p for p in net.parameters() if (p in hidden) == muon],
            'muon': muon,
            'momentum': 0.9,
            'weight_decay': 0.05 * muon,
        }
        for muon in (True, False)
    ]
    return Muon(groups, rate, fused=True)
