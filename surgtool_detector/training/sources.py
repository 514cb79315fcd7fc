"""All that samples are drawn from, read and decoded once."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region, resize, size_of
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import LabelledFrame, Picture
from surgtool_detector.data.labels import labelled_pictures
from surgtool_detector.data.sources.stills import recording_of
from surgtool_detector.evaluation.negatives import bare_crop
from surgtool_detector.synthetic import random_still
from surgtool_detector.training.augment.cutouts import Cutout, cutouts_of, read_mask
from surgtool_detector.training.augment.photometric import hides_instrument
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.splits import Splits
from surgtool_detector.training.store import FrameStore
from surgtool_detector.training.targets import Targets

SCENE_SIZE = (640, 480)
MAX_BACKGROUNDS = 1000
MAX_CUTOUTS = 6000
MAX_SCENES = 8000
SCENE_REPEATS = 8
"""A generated scene is shown about this often, which spreads the cost of drawing it."""


def balanced_weights(recordings: Sequence[Hashable]) -> np.ndarray:
    """Return weights with a mean of 1 that give each frame's recording about the same share."""
    counts = Counter(recordings)
    even = len(recordings) / len(counts) / np.array([counts[each] for each in recordings])
    return even.clip(0.4, 2.5) / even.clip(0.4, 2.5).mean()


class Sources:
    """Labelled frames and their cutouts, bare backgrounds, negatives and generated scenes."""

    def __init__(self, config: TrainConfig, splits: Splits, classes: Sequence[str]) -> None:
        self._config, self._sets = config, splits.sets
        self.real, self.backgrounds, self.negatives, self.scenes = (
            FrameStore(config.out) for _ in range(4)
        )
        self.cutouts: list[Cutout] = []
        self.sides = list(classes)
        """For each class, the side that it stands for, or else its own name."""
        self._frames: list[LabelledFrame] = []
        for frame, picture in self._read(splits.train, 'frames', config.crop):
            self._frames.append(frame)
            self.real.append(picture, Targets.of(frame.instruments, classes, size_of(picture)))
            if config.masks and len(self.cutouts) < MAX_CUTOUTS:
                self._cut_out(config.masks, frame, picture)
        if config.masks and not self.cutouts:
            raise SurgtoolError(
                f'{config.masks} has no mask of a frame with a labelled hinge and jaw'
            )
        if self.cutouts:  # Rare tool types are repeated.
            often = 2.5 * balanced_weights([int(each.targets.tools[0]) for each in self.cutouts])
            repeats = zip(self.cutouts, often.clip(1, 4).round().astype(int), strict=True)
            self.cutouts = [each for each, count in repeats for _ in range(count)]
        self.weights = np.ones(len(self.real))
        """How often each labelled frame is shown in an epoch, on average."""
        thinned = splits.background[:: len(splits.background) // MAX_BACKGROUNDS + 1]
        for frame, picture in self._read(thinned, 'backgrounds'):
            if (crop := bare_crop(picture, frame.instruments)) is not None:
                self.backgrounds.append(crop)
        recordings = []
        for frame, picture in self._read(splits.negatives, 'negatives'):
            self.negatives.append(picture)
            recordings.append(recording_of(frame.source))
        if recordings:
            self.negatives.weights = balanced_weights(recordings)

    def balance(self, by_recording: bool) -> None:
        """Give each set of labels its `--weight`, and even out the recordings in it if asked."""
        given = self._config.weights
        sets = np.array(
            [self._sets[frame.source, frame.frame] if given else 0 for frame in self._frames]
        )
        for index in np.unique(sets):
            own = np.flatnonzero(sets == index)
            if by_recording:
                self.weights[own] = balanced_weights(
                    [recording_of(self._frames[i].source) for i in own]
                )
            self.weights[own] *= given[index] / len(own) if given else 1
        self.weights /= self.weights.mean()

    def generate(self, shown: float) -> None:
        """Draw enough scenes to be `shown` so often, some on backgrounds or labelled frames.

        Real pictures under generated instruments keep the model from telling the two apart by
        their surroundings. Scenes that come out empty join the backgrounds.
        """
        rng, given = np.random.default_rng([self._config.seed, 2]), len(self.backgrounds)
        count = min(MAX_SCENES, math.ceil(shown / SCENE_REPEATS))
        for _ in progress(range(count), 'Generating scenes', count):
            kind, under, index = rng.random(), None, self.real.draw(rng)
            if kind < 0.15:
                under = resize(self.real.picture(index), SCENE_SIZE)
            elif given and kind > 0.55:
                under = resize(self.backgrounds.picture(int(rng.integers(given))), SCENE_SIZE)
            picture, instruments = random_still(rng, SCENE_SIZE, under)
            targets = Targets.of(instruments, self.sides, SCENE_SIZE)
            if under is None and not instruments:
                self.backgrounds.append(picture)
            if under is not None and kind < 0.15:
                labelled = self.real.targets[index]
                covers = hides_instrument(under, picture, labelled)
                picture, targets = (
                    (under, labelled) if covers else (picture, labelled.joined(targets))
                )
            if under is not None and kind > 0.9:
                self.scenes.append(under)
            else:
                self.scenes.append(picture, targets)

    def _read(
        self, frames: Sequence[LabelledFrame], what: str, crop: Region | None = None
    ) -> Iterator[tuple[LabelledFrame, Picture]]:
        return progress(
            labelled_pictures(frames, self._config.topic, crop), f'Reading {what}', len(frames)
        )

    def _cut_out(self, masks: Path, frame: LabelledFrame, picture: Picture) -> None:
        if (mask := read_mask(masks, frame.source, picture, self._config.crop)) is not None:
            rng = np.random.default_rng([self._config.seed, 4, len(self.real)])
            for label in frame.instruments:
                self.cutouts += cutouts_of(picture, mask, label, rng)
