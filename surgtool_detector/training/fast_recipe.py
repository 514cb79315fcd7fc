"""How the `fast` preset is trained: both stages at once, with AdamW."""

from collections.abc import Sequence
from functools import partial

from torch import nn
from torch.optim import AdamW

from surgtool_detector.model.fast import FastCascade
from surgtool_detector.training.fast_losses import fast_losses
from surgtool_detector.training.recipe import Recipe, Stage, warm_then_cool


def fast_recipe(
    model: FastCascade,
    rates: Sequence[float],
    *,
    pretrained: bool,
    fine_tuning: bool,
    same_classes: bool,
) -> Recipe:
    """Return the recipe for a new model, or the short and gentle one for a trained model."""
    rate = rates[0] if rates else 2e-4 if fine_tuning else 2e-3
    # ImageNet's first layers suit any rig, and they would take a third of the training time.
    frozen: list[nn.Module] = [model.hourglass.down[0]] if pretrained else []
    encoder = set(model.hourglass.down.parameters()) if pretrained else set()
    groups = [
        {
            'params': [
                p for p in model.parameters() if (p in encoder, p.ndim > 1) == (old, kernel)
            ],
            'lr': 0.5 * rate if old else rate,
            'weight_decay': 0.05 if kernel else 0.0,
        }
        for old in (False, True)
        for kernel in (False, True)
    ]
    stage = Stage(
        'cascade',
        partial(fast_losses, model),
        frozen,
        AdamW(groups, fused=True),
        rate=warm_then_cool,
        averaged=True,
        max_gradient=5.0,
        # A few frames make a model forget other scenes. A class that is new needs the whole change.
        restraint=0.4 if same_classes else 0.0,
        fixed_statistics=fine_tuning,
    )
    if fine_tuning:
        return Recipe([stage], samples=3500, generated=0.35, variety=0.3)
    return Recipe([stage], samples=160_000, generated=0.27, variety=1.0, evened=True)
