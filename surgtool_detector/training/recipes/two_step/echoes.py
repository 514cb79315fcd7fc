"""Batches for the VGG. What the frozen layers make of a view is used many times, shifted.

This is data echoing (Choi et al., 2019). A batch still depends on its numbers and the seed alone.
"""

from collections.abc import Iterable
from itertools import groupby
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import default_collate

from surgtool_detector.engines.folding import folded
from surgtool_detector.model.cascade import normalise, stretch, to_float
from surgtool_detector.model.paper import PaperCascade
from surgtool_detector.training.dataset import TrainingSet
from surgtool_detector.training.distributed import World
from surgtool_detector.training.precision import autocast
from surgtool_detector.training.recipes import Batches
from surgtool_detector.training.targets import Targets

POOL = 256
"""The most views that are kept at once."""
MAX_SHIFT = 0.3
"""As a share of the frame."""


def echoes(
    model: PaperCascade,
    blocks: int,
    repeats: int,
    dataset: TrainingSet,
    numbers: Iterable[range],
    world: World,
) -> Batches:
    """Yield the features after the VGG's first `blocks`, each view's about `repeats` times."""
    frozen, size = cast(PaperCascade, folded(model, torch.float32)), min(POOL, dataset.per_epoch)
    for lap, batches in groupby(numbers, lambda batch: batch[0] // (size * repeats)):
        views, pool = range(lap * size, (lap + 1) * size), []
        for pictures, targets in dataset.batches(([view] for view in views), world):
            features = frozen_features(frozen, blocks, pictures.to(world.device))
            pool.append((features[0], targets.select(0)))
        for batch in batches:
            rng = np.random.default_rng([dataset.config.seed, 5, batch[0]])
            chosen = (pool[index] for index in rng.integers(size, size=len(batch)).tolist())
            yield default_collate([shifted(view, truth, rng) for view, truth in chosen])


@torch.no_grad()
def frozen_features(model: PaperCascade, blocks: int, pictures: Tensor) -> Tensor:
    """Map 8-bit pictures to (B, h, w, C) features: those after the VGG's first `blocks`."""
    images = to_float(pictures)
    with autocast(pictures.device):
        picture = normalise(stretch(images, model.heatmap_size))
        stack = torch.cat([picture, model.logits(images).sigmoid()], 1)
        return model.box_net.features[:blocks](stack).permute(0, 2, 3, 1).contiguous()


def shifted(features: Tensor, targets: Targets, rng: np.random.Generator) -> tuple[Tensor, Targets]:
    """Move (h, w, C) features and their boxes by whole cells, keeping every box in the frame."""
    cells, boxes = np.array(features.shape[1::-1]), targets.boxes.numpy()
    present = boxes[targets.labels.numpy() >= 0]
    back = present[:, :2].min(0, initial=MAX_SHIFT) * cells
    forth = (1 - present[:, 2:]).min(0, initial=MAX_SHIFT) * cells
    x, y = rng.integers(-back.astype(int), forth.astype(int), endpoint=True).tolist()
    moved = (boxes + np.tile((x, y) / cells, 2)).astype(np.float32)
    return F.pad(features, (0, 0, x, -x, y, -y)), targets._replace(boxes=torch.from_numpy(moved))
