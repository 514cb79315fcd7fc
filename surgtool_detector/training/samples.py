"""The stream of augmented samples. Each depends on the seed and its number alone.

So a resumed run, or one spread over several processes, sees just what an unbroken one would.
"""

import os
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from torch.utils.data import DataLoader, Dataset

from surgtool_detector.core.records import Floats, Picture
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.training import looks, warp
from surgtool_detector.training.settings import SIDES
from surgtool_detector.training.store import COLUMNS, FrameStore
from surgtool_detector.training.team import Team

Sample = tuple[Picture, Floats]
"""A picture of the model's input size, and label rows, padded with rows of class -1."""
SETTLING = (0.45, 0.9), (1.0, 0.4)
"""Over this stretch of a run, variety falls this far, so that it ends on lifelike pictures."""


def evened(recordings: Sequence[Hashable]) -> np.ndarray:
    """Return weights with a mean of 1 that give each frame's recording about the same share."""
    counts = Counter(recordings)
    weights = (len(recordings) / len(counts) / np.array([counts[r] for r in recordings])).clip(
        0.5, 2
    )
    return weights / weights.mean()


@dataclass
class Samples(Dataset[Sample]):
    """Labelled frames in a new order each epoch, with generated scenes among them."""

    info: ModelInfo
    real: FrameStore
    scenes: FrameStore
    grounds: FrameStore
    generated: float
    """The share of samples that are generated."""
    mirror: bool
    variety: float
    """From 0 to 1: how often to go far from the labelled frames, as other rigs would."""
    seed: int
    epochs: int
    weights: np.ndarray | None = None
    """How often each labelled frame is shown in an epoch, on average. By default, once."""

    def __post_init__(self) -> None:
        self.per_epoch = round(len(self.real) / (1 - self.generated))
        self._slots = max(1, *(len(rows) for rows in self.real.rows + self.scenes.rows))
        partner = {a: b for pair in self.info.mirrored for a, b in (pair, pair[::-1])}
        classes = self.info.classes
        self._in_mirror = np.array([classes.index(partner.get(name, name)) for name in classes])
        self._epoch = -1
        self._order: np.ndarray = np.empty(0, int)

    def __getitem__(self, number: int) -> Sample:
        rng = np.random.default_rng([self.seed, 1, number])
        store, index = self.real, self._frame_of(number)
        if index >= len(self.real):
            store, index = self.scenes, int(rng.integers(len(self.scenes)))
        variety = self.variety * np.interp(number / self.per_epoch / self.epochs, *SETTLING)
        picture, rows = self._augment(store, index, float(variety), rng)
        padded = np.tile(np.array([-1, 0, 0, 1, 1, np.nan, np.nan], np.float32), (self._slots, 1))
        padded[: len(rows)] = rows.reshape(-1, COLUMNS)
        return picture, padded

    def batches(
        self, numbers: Iterable[Sequence[int]], team: Team, workers: int | None = None
    ) -> DataLoader:
        """Return a loader of the batches that `numbers` lists. By default, cores set `workers`."""
        on_gpu = team.device.type == 'cuda'
        if workers is None:
            cores = len(os.sched_getaffinity(0)) // team.size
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
            rng = np.random.default_rng([self.seed, 0, epoch])
            order = np.arange(self.per_epoch)
            if self.weights is not None:
                marks = np.arange(len(self.real)) + rng.random()
                order[: len(self.real)] = self.weights.cumsum()[:-1].searchsorted(marks)
            self._epoch, self._order = epoch, rng.permutation(order)
        return int(self._order[place])

    def _augment(
        self, store: FrameStore, index: int, variety: float, rng: np.random.Generator
    ) -> Sample:
        picture, rows, real = store.picture(index), store.rows[index], store is self.real
        size = self.info.input_size
        view = warp.random_view(rng, rows, size, zoom=(0.3 if real else 0.05) * variety)
        if self.mirror and rng.random() < 0.5:
            view = warp.flipped(view, axis=0)
            rows = np.column_stack([self._in_mirror[rows[:, 0].astype(int)], rows[:, 1:]])
        # Upside down, a shaft still comes in from the same side.
        if set(self.info.classes) == set(SIDES) and rng.random() < 0.3 * variety:
            view = warp.flipped(view, axis=1)
        picture, rows = warp.warp_picture(picture, view, size), warp.warp_rows(rows, view)
        if real and len(self.grounds) and rng.random() < 0.35 * variety:
            ground = self.grounds.picture(int(rng.integers(len(self.grounds))))
            picture = looks.swap_ground(picture, rows, ground, rng)
        picture = looks.relight(picture, rng)
        if rng.random() < 0.25 * variety:
            looks.add_glints(picture, rng)
        picture = looks.degrade(picture, rng)
        if rng.random() < 0.25 * variety:
            picture = looks.add_console(picture, rows, rng)
        return picture, rows
