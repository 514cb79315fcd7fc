"""Scoring a model on held-out frames, and choosing its threshold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surgtool_detector.core.records import MIN_SCORE, Detection, LabelledFrame
from surgtool_detector.engines.eager import EagerEngine
from surgtool_detector.engines.rows import to_detections
from surgtool_detector.evaluation.metrics import score
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.training.store import FrameStore

THRESHOLDS = np.arange(0.3, 0.71, 0.05).round(2)
ENOUGH_TO_CHOOSE = 100
"""With fewer held-out frames the best threshold or checkpoint is noise, so none is chosen."""


def hold_out(frames: Sequence[LabelledFrame]) -> tuple[list[LabelledFrame], list[LabelledFrame]]:
    """Split `frames` into those to train on and an evenly spread fifth, of at most 300."""
    every = max(5, -(-len(frames) // 300))
    if len(frames) < every:
        return list(frames), []
    held = range(every // 2, len(frames), every)
    return [f for i, f in enumerate(frames) if i not in held], [frames[i] for i in held]


def detect_all(model: Cascade, pictures: FrameStore) -> list[list[Detection]]:
    """Return the model's detections in each stored picture, in its source's pixels."""
    engine = EagerEngine(model)
    return [
        to_detections(
            engine(pictures.picture(i), MIN_SCORE)[0], model.info, (0, 0, *size), MIN_SCORE
        )
        for i, size in enumerate(pictures.sizes)
    ]


def validate(
    model: Cascade, truth: Sequence[LabelledFrame], pictures: FrameStore, threshold: float | None
) -> dict[str, Any]:
    """Return the headline figures, with `threshold` or else the one that they were taken at."""
    found = detect_all(model, pictures)
    if threshold is None:
        enough = len(truth) >= ENOUGH_TO_CHOOSE
        threshold = _calibrate(truth, found) if enough else model.info.threshold
    figures = score(truth, found, threshold)
    names = ('ap50', 'ap', 'precision', 'recall', 'tip_error')
    return {name: figures[name] for name in names} | {'threshold': threshold}


def _calibrate(truth: Sequence[LabelledFrame], found: Sequence[Sequence[Detection]]) -> float:
    """Return the middle of the thresholds whose F1 is within half a point of the best."""
    f1 = np.zeros(len(THRESHOLDS))
    for index, threshold in enumerate(THRESHOLDS.tolist()):
        figures = score(truth, found, threshold)
        if figures['precision'] and figures['recall']:
            f1[index] = 2 / (1 / figures['precision'] + 1 / figures['recall'])
    return round(float(np.median(THRESHOLDS[f1 >= f1.max() - 0.005])), 3)
