"""Scoring a model on the validation set, and choosing its threshold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surgtool_detector.core.records import MIN_SCORE, Detection, LabelledFrame
from surgtool_detector.data.labels import labelled_pictures
from surgtool_detector.evaluation.metrics import score
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.store import FrameStore

THRESHOLDS = np.arange(0.3, 0.71, 0.05).round(2).tolist()
CALIBRATED = ('threshold', 'sigma_scale')
"""The metrics that become settings of the model."""
ENOUGH_TO_CHOOSE = 100
"""With fewer validation frames the best threshold or checkpoint is noise, so none is chosen."""


class Validator:
    """Holds the validation set, decoded once."""

    def __init__(self, config: TrainConfig, frames: Sequence[LabelledFrame]) -> None:
        self.frames: list[LabelledFrame] = []
        self._pictures, self._threshold = FrameStore(config.out, lossless=True), config.threshold
        for frame, picture in labelled_pictures(frames, config.topic):
            self.frames.append(frame)
            self._pictures.append(picture)
        self.can_choose = len(self.frames) >= ENOUGH_TO_CHOOSE

    def __call__(self, model: Cascade) -> dict[str, Any]:
        """Return the headline metrics and the threshold that they were taken at, if any."""
        if not self.frames:
            return {}
        predict, threshold = Predictor(model), self._threshold
        pictures = map(self._pictures.picture, range(len(self.frames)))
        found = [predict(picture, MIN_SCORE).detections for picture in pictures]
        if threshold is None:
            threshold = self._best_threshold(found) if self.can_choose else model.info.threshold
        metrics = score(self.frames, found, threshold)
        names = ('ap50', 'ap', 'precision', 'recall', 'tip_error', 'threshold')
        return {name: metrics[name] for name in names}

    def _best_threshold(self, found: Sequence[Sequence[Detection]]) -> float:
        """Return the middle of the thresholds whose F1 is within half a point of the best."""
        rates = [
            (m['precision'], m['recall'])
            for m in (score(self.frames, found, t) for t in THRESHOLDS)
        ]
        f1 = np.array(
            [2 * precision * recall / (precision + recall or 1) for precision, recall in rates]
        )
        return round(float(np.median(np.compress(f1 >= f1.max() - 0.005, THRESHOLDS))), 3)
