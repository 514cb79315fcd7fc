"""Batches for the hourglass. It is fully convolutional, so it can learn from parts of frames."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

from surgtool_detector.core.geometry import Size
from surgtool_detector.training.dataset import TrainingSet
from surgtool_detector.training.distributed import World
from surgtool_detector.training.recipes import Batches

CROPS = {0.65: (192, 160), 0.94: (320, 256)}
"""The size of the crops, up to each share of the stage. Sides are multiples of 32."""


def growing_crops(dataset: TrainingSet, numbers: Iterable[range], world: World) -> Batches:
    """Yield small crops, then larger ones, and at last half as many whole frames."""
    samples = dataset.config.epochs[0] * dataset.per_epoch

    def size_of(batch: range) -> Size | None:
        return next((size for end, size in CROPS.items() if batch[0] < end * samples), None)

    for size, batches in groupby(numbers, size_of):
        thinned = (batch if size else batch[::2] for batch in batches)
        yield from replace(dataset, crop_size=size).batches(thinned, world)
