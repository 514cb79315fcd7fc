"""Adapting to a rig with no labels: a teacher labels its recordings, and a student learns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import cut
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import Detection, LabelledFrame, Picture
from surgtool_detector.data.labels import labelled_pictures, read_labels
from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.sources import Frame, Source
from surgtool_detector.inference.framing import Framing
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.labelling.folder import TABLE, new_folder
from surgtool_detector.labelling.pseudo_labels import pseudo_labels
from surgtool_detector.model.info import ModelInfo, weights_path
from surgtool_detector.model.weights import load_model, save_model
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.run import Outcome, train

STEADY, DOUBTFUL = 'steady', 'doubtful'
MAX_DOUBTFUL = 40
"""So many doubtful frames are kept, evenly spread, for a person to correct."""
SIGMA_FRAMES = 50
"""The most frames on which two models' sigmas are compared."""


class Taught(NamedTuple):
    """How many of the frames that the teacher saw were of each kind."""

    steady: int
    doubtful: int


def label_recordings(
    teacher: Predictor, sources: Sequence[Source], out: Path, count: int
) -> Taught:
    """Label about `count` frames, and write them into `out`'s folders `steady` and `doubtful`."""

    def detect(rgb: Picture, threshold: float) -> list[Detection]:
        return teacher(rgb, threshold).detections

    lengths = [source.count or len(source.stamps()) for source in sources]
    shares = _even_shares(lengths, count)
    pairs = (pair for each in zip(sources, lengths, shares, strict=True) for pair in _pairs(*each))
    info, steady, doubtful = teacher.info, 0, 0
    with (
        new_folder(out / STEADY, info.classes) as add_steady,
        new_folder(out / DOUBTFUL, info.classes) as add_doubtful,
    ):
        for number, (frame, following) in enumerate(progress(pairs, 'Labelling', sum(shares))):
            labels = pseudo_labels(detect, info.threshold, info.mirror_of, frame.rgb, following)
            entry = f'{number:06}', frame.rgb, labels.instruments, frame.stamp_ns / NANOSECONDS
            if not labels.doubtful:
                steady += 1
                add_steady(*entry)
            elif doubtful < MAX_DOUBTFUL * (number + 1) / sum(shares):
                doubtful += 1
                add_doubtful(*entry)
        if not steady:
            raise SurgtoolError(
                'the teacher is unsure of every frame: correct some with `pick` and `label` instead'
            )
    return Taught(steady, doubtful)


def fine_tune(student: str, out: Path, epochs: int | None, device: str) -> Outcome:
    """Train `student` on the frames that `label_recordings` found steady."""
    table = out / STEADY / TABLE
    config = TrainConfig(
        [table],
        out,
        start_from=student,
        epochs=[epochs] if epochs else (),
        calibrate=False,
        device=device,
    )
    outcome = train(config)
    assert outcome, 'this process is the only one'
    return outcome._replace(info=widen_sigmas(outcome.model, weights_path(student), table))


def widen_sigmas(adapted: Path, student: Path, table: Path) -> ModelInfo:
    """Give `adapted` back half, as a ratio, of what its sigmas have shrunk on `table`'s frames.

    It has learnt how well it agrees with the teacher, which leaves out the teacher's own errors.
    """
    frames, model = read_labels([table]).frames, load_model(adapted)
    frames = frames[:: math.ceil(len(frames) / SIGMA_FRAMES)]
    before, after = (_sigmas(Predictor(each), frames) for each in (load_model(student), model))
    if before and after and (shrunk := median(before) / median(after)) > 1:
        scale = round(model.info.sigma_scale * math.sqrt(shrunk), 3)
        model.info = replace(model.info, sigma_scale=scale)
        save_model(model, adapted)
    return model.info


def _sigmas(predictor: Predictor, frames: Sequence[LabelledFrame]) -> list[float]:
    return [
        point.sigma
        for _, rgb in labelled_pictures(frames)
        for each in predictor(rgb, predictor.info.threshold).detections
        for name, point in each.keypoints.items()
        if name != 'shaft'
    ]


def _even_shares(lengths: Sequence[int], count: int) -> list[int]:
    """Split `count` frames evenly over recordings, where short ones leave more to the others."""
    shares = [0] * len(lengths)
    for place, index in enumerate(np.argsort(lengths)):
        shares[index] = min(lengths[index], -(-(count - sum(shares)) // (len(lengths) - place)))
    return shares


def _pairs(source: Source, length: int, count: int) -> Iterator[tuple[Frame, Picture | None]]:
    """Yield `count` evenly spread frames, cut to the crop or the picture, each with the next."""
    wanted = set(((np.arange(count) + 0.5) * length / max(count, 1)).astype(int).tolist())
    waiting, framing = None, Framing()
    for frame in source.frames(wanted | {index + 1 for index in wanted}):
        if not frame.follows_on:
            framing.reset()
        if not source.crop:
            frame = replace(frame, rgb=cut(frame.rgb, framing.update(frame.rgb)))
        if waiting:
            follows = frame.follows_on and frame.index == waiting.index + 1
            yield waiting, frame.rgb if follows and frame.rgb.shape == waiting.rgb.shape else None
        waiting = frame if frame.index in wanted else None
    if waiting:
        yield waiting, None
