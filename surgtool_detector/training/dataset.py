"""The stream of augmented samples. Each depends on the seed and its number alone.

So a resumed run, or one spread over several processes, sees just what an unbroken one would.
"""

import os
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from torch.utils.data import DataLoader, Dataset

from surgtool_detector.core.records import Picture
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.training.augment import geometric, photometric
from surgtool_detector.training.config import SIDES, TrainConfig
from surgtool_detector.training.distributed import World
from surgtool_detector.training.recipes import Recipe
from surgtool_detector.training.store import FrameStore
from surgtool_detector.training.targets import Targets

Sample = tuple[Picture, Targets]
"""A picture of the model's input size, and its padded targets."""
FADE = (0.45, 0.9), (1.0, 0.4)
"""Over this stretch of a run, augmentation weakens this far, to end on lifelike pictures."""


def balanced_weights(recordings: Sequence[Hashable]) -> np.ndarray:
    """Return weights with a mean of 1 that give each frame's recording about the same share."""
    counts = Counter(recordings)
    weights = (len(recordings) / len(counts) / np.array([counts[r] for r in recordings])).clip(
        0.5, 2
    )
    return weights / weights.mean()


@dataclass
class TrainingSet(Dataset[Sample]):
    """Labelled frames in a new order each epoch, with generated scenes among them."""

    config: TrainConfig
    info: ModelInfo
    recipe: Recipe
    real: FrameStore
    scenes: FrameStore
    backgrounds: FrameStore

    def __post_init__(self) -> None:
        self.per_epoch = round(len(self.real) / (1 - (self.config.generated or 0)))
        self.flips = bool(self.info.mirrored) or list(self.config.mirror) == ['same']
        self._slots = max(1, *(len(t.labels) for t in self.real.targets + self.scenes.targets))
        partner = {a: b for pair in self.info.mirrored for a, b in (pair, pair[::-1])}
        classes = self.info.classes
        self._flipped = np.array([classes.index(partner.get(name, name)) for name in classes])
        self._epoch = -1
        self._order: np.ndarray = np.empty(0, int)

    def __getitem__(self, number: int) -> Sample:
        rng = np.random.default_rng([self.config.seed, 1, number])
        store, index = self.real, self._frame_of(number)
        if index >= len(self.real):
            store, index = self.scenes, int(rng.integers(len(self.scenes)))
        fade = float(np.interp(number / self.per_epoch / self.config.epochs[-1], *FADE))
        picture, targets = self._augment(
            store, index, self.recipe.augmentation_strength * fade, rng
        )
        return picture, targets.padded(self._slots)

    def batches(self, numbers: Iterable[Sequence[int]], world: World) -> DataLoader:
        """Return a loader of the batches that `numbers` lists."""
        on_gpu, workers = world.device.type == 'cuda', self.config.workers
        if workers is None:
            cores = len(os.sched_getaffinity(0)) // world.size
            workers = min(16, max(1, cores - 1)) if on_gpu else min(4, cores // 4)
        return DataLoader(
            self,
            batch_sampler=map(list, numbers),
            num_workers=workers,
            pin_memory=on_gpu,
            multiprocessing_context='fork' if workers else None,
        )

    def _frame_of(self, number: int) -> int:
        epoch, place = divmod(number, self.per_epoch)
        if epoch != self._epoch:
            rng = np.random.default_rng([self.config.seed, 0, epoch])
            order = np.arange(self.per_epoch)
            if self.recipe.balanced:
                marks = np.arange(len(self.real)) + rng.random()
                order[: len(self.real)] = (
                    balanced_weights(self.real.recordings).cumsum()[:-1].searchsorted(marks)
                )
            self._epoch, self._order = epoch, rng.permutation(order)
        return int(self._order[place])

    def _augment(
        self, store: FrameStore, index: int, strength: float, rng: np.random.Generator
    ) -> Sample:
        picture, targets, real = store.picture(index), store.targets[index], store is self.real
        size = self.info.input_size
        view = geometric.random_view(rng, targets, size, zoom=(0.3 if real else 0.05) * strength)
        if self.flips and rng.random() < 0.5:
            view = geometric.flipped(view, axis=0)
            targets = targets._replace(labels=self._flipped[targets.labels])
        # Upside down, a shaft still comes in from the same side.
        if set(self.info.classes) == set(SIDES) and rng.random() < 0.3 * strength:
            view = geometric.flipped(view, axis=1)
        picture = geometric.warp_picture(picture, view, size)
        targets = geometric.warp_targets(targets, view)
        if real and len(self.backgrounds) and rng.random() < 0.35 * strength:
            background = self.backgrounds.picture(int(rng.integers(len(self.backgrounds))))
            picture = photometric.swap_background(picture, targets, background, rng)
        return photometric.distort(picture, targets, strength, rng), targets
