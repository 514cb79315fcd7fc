"""Training pictures beyond the labelled frames: bare ground, and generated scenes."""

from collections.abc import Sequence

import numpy as np

from surgtool_detector.core.geometry import resize
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import LabelledFrame, Picture
from surgtool_detector.data.labels import labelled_pictures
from surgtool_detector.evaluation.negatives import bare_crop
from surgtool_detector.synthetic import random_still
from surgtool_detector.training.looks import hides_instrument
from surgtool_detector.training.store import FrameStore, label_rows

SCENE_SIZE = (640, 480)
MAX_GROUNDS = 2000


def add_grounds(grounds: FrameStore, frames: Sequence[LabelledFrame], topic: str | None) -> None:
    """Add the part of each of `frames` that holds no labelled instrument."""
    frames = frames[:: -(-len(frames) // MAX_GROUNDS)]
    for frame, picture in progress(labelled_pictures(frames, topic), 'Reading ground', len(frames)):
        crop = bare_crop(picture, frame.instruments)
        if crop is not None:
            grounds.append(crop, label_rows((), (), crop))


def add_scenes(
    scenes: FrameStore,
    count: int,
    classes: Sequence[str],
    real: FrameStore,
    grounds: FrameStore,
    rng: np.random.Generator,
) -> None:
    """Add `count` generated stills: on their own ground, on `grounds`, or beside real instruments.

    Real pictures under generated instruments keep the model from telling the two apart by their
    surroundings. Stills that come out empty join `grounds`.
    """
    given = len(grounds)
    for _ in progress(range(count), 'Generating scenes', count):
        kind = rng.random()
        if kind < 0.15 and _add_beside_real(scenes, classes, real, rng):
            continue
        ground = _pick(grounds, int(rng.integers(given))) if given and kind > 0.55 else None
        if ground is not None and kind > 0.88:
            scenes.append(ground, label_rows((), (), ground))
            continue
        picture, instruments = random_still(rng, SCENE_SIZE, ground)
        scenes.append(picture, label_rows(instruments, classes, picture))
        if not instruments and ground is None:
            grounds.append(picture, scenes.rows[-1])


def _pick(store: FrameStore, index: int) -> Picture:
    return resize(store.picture(index), SCENE_SIZE)


def _add_beside_real(
    scenes: FrameStore, classes: Sequence[str], real: FrameStore, rng: np.random.Generator
) -> bool:
    """Draw instruments onto a labelled frame, unless they would cover a real one."""
    index = int(rng.integers(len(real)))
    ground = _pick(real, index)
    picture, instruments = random_still(rng, SCENE_SIZE, ground)
    if hides_instrument(ground, picture, real.rows[index]):
        return False
    scenes.append(picture, np.vstack([real.rows[index], label_rows(instruments, classes, picture)]))
    return True
