"""Filling the stores that samples are drawn from: frames, backgrounds and generated scenes."""

import math
from collections.abc import Sequence

import numpy as np

from surgtool_detector.core.geometry import resize, size_of
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.data.labels import labelled_pictures
from surgtool_detector.data.sources.stills import recording_of
from surgtool_detector.evaluation.negatives import bare_crop
from surgtool_detector.synthetic import random_still
from surgtool_detector.training.augment.photometric import hides_instrument
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.store import FrameStore
from surgtool_detector.training.targets import Targets

SCENE_SIZE = (640, 480)
MAX_BACKGROUNDS = 2000
MAX_SCENES = 8000
SCENE_REPEATS = 8
"""A generated scene is shown about this often, which spreads the cost of drawing it."""


def store_frames(
    config: TrainConfig, frames: Sequence[LabelledFrame], classes: Sequence[str]
) -> FrameStore:
    """Decode the labelled frames."""
    store = FrameStore(config.out)
    read = labelled_pictures(frames, config.topic)
    for frame, picture in progress(read, 'Reading frames', len(frames)):
        targets = Targets.of(frame.instruments, classes, size_of(picture))
        store.append(picture, targets, recording_of(frame.source))
    return store


def store_backgrounds(config: TrainConfig, frames: Sequence[LabelledFrame]) -> FrameStore:
    """Cut out the part of each of `frames` that holds no labelled instrument."""
    store, frames = FrameStore(config.out), frames[:: len(frames) // MAX_BACKGROUNDS + 1]
    read = labelled_pictures(frames, config.topic)
    for frame, picture in progress(read, 'Reading backgrounds', len(frames)):
        if (crop := bare_crop(picture, frame.instruments)) is not None:
            store.append(crop)
    return store


def store_scenes(
    config: TrainConfig, shown: float, sides: Sequence[str], real: FrameStore, bare: FrameStore
) -> FrameStore:
    """Generate enough stills to be `shown` so often, some on `bare` backgrounds or `real` frames.

    Real pictures under generated instruments keep the model from telling the two apart by their
    surroundings. Stills that come out empty join `bare`.
    """
    store, rng, given = FrameStore(config.out), np.random.default_rng([config.seed, 2]), len(bare)
    count = min(MAX_SCENES, math.ceil(shown / SCENE_REPEATS))
    for _ in progress(range(count), 'Generating scenes', count):
        kind, under, index = rng.random(), None, int(rng.integers(len(real)))
        if kind < 0.15:
            under = resize(real.picture(index), SCENE_SIZE)
        elif given and kind > 0.55:
            under = resize(bare.picture(int(rng.integers(given))), SCENE_SIZE)
        picture, instruments = random_still(rng, SCENE_SIZE, under)
        targets = Targets.of(instruments, sides, SCENE_SIZE)
        if under is None and not instruments:
            bare.append(picture)
        if under is not None and kind < 0.15:
            covers = hides_instrument(under, picture, real.targets[index])
            picture = under if covers else picture
            targets = real.targets[index] if covers else real.targets[index].joined(targets)
        if under is not None and kind > 0.88:
            store.append(under)
        else:
            store.append(picture, targets)
    return store
