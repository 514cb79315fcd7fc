"""The stream of augmented samples. Each depends on the seed and its number alone.

So a resumed run, or one spread over several processes, sees just what an unbroken one would.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from torch.utils.data import DataLoader, Dataset

from surgtool_detector.core.geometry import Size
from surgtool_detector.core.records import Picture
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.synthetic.backgrounds import scatter
from surgtool_detector.training.augment import geometric, photometric
from surgtool_detector.training.augment.occlusion import bury_jaw
from surgtool_detector.training.augment.paste import paste_instruments
from surgtool_detector.training.config import SIDES, TrainConfig
from surgtool_detector.training.distributed import World
from surgtool_detector.training.recipes import Recipe
from surgtool_detector.training.sources import Sources
from surgtool_detector.training.store import FrameStore
from surgtool_detector.training.targets import NO_TARGETS, Targets

Rng = np.random.Generator
Sample = tuple[Picture, Targets]
"""A picture of the model's input size, and its targets."""
FADE = (0.45, 0.9), (1.0, 0.6)
"""Over this stretch of a run, augmentation weakens this far, to end on lifelike pictures."""


@dataclass
class TrainingSet(Dataset[Sample]):
    """Labelled frames in a new order each epoch, among generated, pasted and negative ones."""

    config: TrainConfig
    info: ModelInfo
    recipe: Recipe
    sources: Sources
    crop_size: Size | None = None
    """With it, each sample is only a part of its view, at the same scale."""

    def __post_init__(self) -> None:
        real, scenes = self.sources.real, self.sources.scenes
        self._shares = np.array(list(self.config.shares().values()))
        self.per_epoch = round(len(real) / (1 - self._shares.sum()))
        self.flips = bool(self.info.mirrored) or list(self.config.mirror) == ['same']
        self._slots = max(3, *(len(t.labels) + 1 for t in real.targets + scenes.targets))
        classes = self.info.classes
        self._flipped = np.array([classes.index(self.info.mirror_of(name)) for name in classes])
        self._orders: dict[int, np.ndarray] = {}

    def __getitem__(self, number: int) -> Sample:
        strength = self.recipe.augmentation_strength
        if views := self.config.views:
            lap, place = divmod(number, views)
            number = int(
                np.random.default_rng([self.config.seed, 3, lap]).permutation(views)[place]
            )
        else:
            strength *= float(np.interp(number / self.per_epoch / self.config.epochs[-1], *FADE))
        rng = np.random.default_rng([self.config.seed, 1, number])
        if (index := self._frame_of(number)) < len(self.sources.real):
            picture, targets = self._real(index, strength, rng)
        else:
            kinds = self._generated, self._pasted, self._negative
            picture, targets = kinds[rng.choice(3, p=self._shares / self._shares.sum())](
                strength, rng
            )
        if self.recipe.distorted == 1 or rng.random() < self.recipe.distorted:
            picture, targets = photometric.distort(picture, targets, strength, rng)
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
        """Return a labelled frame's index, or a higher one for a sample of another kind."""
        epoch, place = divmod(number, self.per_epoch)
        if epoch not in self._orders:
            rng, count = np.random.default_rng([self.config.seed, 0, epoch]), len(self.sources.real)
            order = np.arange(self.per_epoch)
            order[:count] = self.sources.weights.cumsum()[:-1].searchsorted(
                order[:count] + rng.random()
            )
            self._orders = self._orders if self.config.views else {}
            self._orders[epoch] = rng.permutation(order)
        return int(self._orders[epoch][place])

    def _real(self, index: int, strength: float, rng: Rng) -> Sample:
        picture, targets = self._view(self.sources.real, index, strength, rng)
        if len(self.sources.backgrounds) and rng.random() < 0.35 * strength:
            background = self.sources.backgrounds.picture(self.sources.backgrounds.draw(rng))
            picture = photometric.swap_background(picture, targets, background, rng)
        if self.info.has_jaws and rng.random() < 0.15 * strength:
            return bury_jaw(picture, targets, rng)
        return picture, targets

    def _generated(self, strength: float, rng: Rng) -> Sample:
        return self._view(self.sources.scenes, self.sources.scenes.draw(rng), 0.4 * strength, rng)

    def _negative(self, strength: float, rng: Rng) -> Sample:
        return self._view(self.sources.negatives, self.sources.negatives.draw(rng), strength, rng)

    def _pasted(self, strength: float, rng: Rng) -> Sample:
        sources = self.sources
        bare = [store for store in (sources.negatives, sources.backgrounds) if len(store)]
        if bare and rng.random() < 0.75:
            store = bare[0] if rng.random() < 0.7 else bare[-1]
            picture, targets = self._view(store, store.draw(rng), 0, rng, fill=True)[0], NO_TARGETS
            scatter(rng, picture, int(rng.choice([0, 0, 0, 1, 3])))
        else:
            index = int(rng.choice(len(sources.real), p=sources.weights / len(sources.real)))
            picture, targets = self._view(sources.real, index, strength, rng)
        sides = [sources.sides.index(side) for side in SIDES]
        return paste_instruments(picture, targets, sources.cutouts, sides, rng)

    def _view(
        self, store: FrameStore, index: int, strength: float, rng: Rng, fill: bool = False
    ) -> Sample:
        targets, size = store.targets[index], self.info.input_size
        view = geometric.random_view(rng, targets, size, strength)
        if self.flips and rng.random() < 0.5:
            view = geometric.flipped(view, axis=0)
            targets = targets._replace(labels=self._flipped[targets.labels])
        # Upside down, a shaft still comes in from the same side.
        if set(self.info.classes) == set(SIDES) and rng.random() < 0.35 * strength:
            view = geometric.flipped(view, axis=1)
        if self.crop_size:
            view = geometric.cropped(view, np.divide(self.crop_size, size), targets, rng)
            size = self.crop_size
        picture = geometric.warp_picture(store.picture(index), view, size, fill)
        return picture, geometric.warp_targets(targets, view)
