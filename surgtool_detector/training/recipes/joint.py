"""Training a windowed cascade: both stages at once."""

from collections import defaultdict
from functools import partial

from torch import nn

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.model.windowed import WindowedCascade
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.feature_cache import FeatureCache
from surgtool_detector.training.muon import Muon, hidden_kernels
from surgtool_detector.training.recipes import Recipe, Stage, trapezoid
from surgtool_detector.training.recipes.joint_losses import joint_losses

SHOWINGS = 2
"""Of each fixed view. With more, the model learns the views by heart."""


def make_recipe(model: WindowedCascade, config: TrainConfig, same_classes: bool) -> Recipe:
    """Return the recipe for a new model, or the short and gentle one for a trained model."""
    if config.quick:
        raise SurgtoolError('--quick is for --preset paper; for a shorter run, give --epochs')
    fine_tuning = bool(config.start_from) and not config.full
    pretrained = bool(config.start_from) or config.encoder != 'none'
    rate = (*config.learning_rates, 2e-4 if fine_tuning else 2e-3)[0]
    stages = model.pretrained_stages() if pretrained else []
    encoder = {parameter for stage in stages for parameter in stage.parameters()}
    # ImageNet's first layers and 5 x 5 filters suit any rig, and would take half the time.
    frozen = [*stages[:1], *filter(_is_wide_depthwise, model.hourglass.modules() if stages else ())]
    if model.info.traits.frozen_encoder:
        frozen.append(model.get_submodule('encoder'))
    if not model.info.keypoints and model.info.traits.skeleton:
        frozen += [
            model.part_head,
            *map(model.box_net.get_submodule, ('lateral', 'fuse', 'keypoint_head')),
        ]
    if model.info.has_jaws and not model.info.tools:
        frozen.append(model.get_submodule('jaw_net.box_head'))
    on_cpu = model.hourglass.head.weight.is_cpu
    encode = FeatureCache(model.encode, config.out) if config.views and on_cpu else model.encode
    # Muon learns more from each sample. It would learn a few frames by heart.
    hidden = set() if fine_tuning else hidden_kernels(model)
    kinds = defaultdict(list)
    for parameter in model.parameters():
        kinds[parameter in encoder, parameter.ndim > 1, parameter in hidden].append(parameter)
    groups = [
        {'params': own, 'lr': rate / (1 + old), 'weight_decay': 0.05 * kernel, 'muon': muon}
        for (old, kernel, muon), own in kinds.items()
    ]
    stage = Stage(
        'cascade',
        partial(joint_losses, model, encode),
        frozen,
        Muon(groups, fused=True),
        trapezoid,
        ema=True,
        max_gradient_norm=5.0,
        # A few frames make a model forget other scenes. A class that is new needs the whole change.
        weight_interpolation=0.4 if fine_tuning and same_classes else 0.0,
        frozen_batchnorm=fine_tuning,
    )
    if fine_tuning:
        return Recipe([stage], samples=3500, generated=0.35, augmentation_strength=0.3)
    samples = SHOWINGS * config.views if config.views else 160_000
    return Recipe(
        [stage], samples=samples, generated=0.27, augmentation_strength=1.0, balanced=True
    )


def _is_wide_depthwise(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Conv2d) and layer.groups > 1 and layer.kernel_size[0] > 3
