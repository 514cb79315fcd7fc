"""Scoring a model on the validation set, and calibrating its threshold and its sigmas."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from surgtool_detector.core.records import MIN_SCORE, REGION_90, Detection, LabelledFrame
from surgtool_detector.data.labels import labelled_pictures
from surgtool_detector.evaluation.keypoints import KeypointErrors
from surgtool_detector.evaluation.matching import Matches
from surgtool_detector.evaluation.metrics import score, summarise
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.store import FrameStore

THRESHOLDS = np.arange(0.3, 0.71, 0.05).round(2).tolist()
CALIBRATED = ('threshold', 'sigma_scale')
"""The metrics that become settings of the model."""
ENOUGH_TO_CHOOSE = 100
"""With fewer validation frames the best threshold or checkpoint is noise, so none is chosen."""
ENOUGH_POINTS = 200
"""With fewer published points, sigmas keep the scale that they had."""


def merit(metrics: dict[str, Any]) -> float:
    """Return one number to compare models by: the mean of AP and, if it is known, tips hit."""
    known = [metrics[name] for name in ('ap', 'tips_hit') if metrics.get(name) is not None]
    return sum(known) / len(known) if known else 0.0


class Validator:
    """Holds the validation set, decoded once."""

    def __init__(self, config: TrainConfig, frames: Sequence[LabelledFrame]) -> None:
        self.frames: list[LabelledFrame] = []
        self._widths: list[int] = []
        self._pictures, self._threshold = FrameStore(config.out, lossless=True), config.threshold
        for frame, picture in labelled_pictures(frames, config.topic, config.crop):
            self.frames.append(frame)
            self._widths.append(picture.shape[1])
            self._pictures.append(picture)
        self._calibrate, self._crop = config.calibrate, config.crop
        self.can_choose = config.calibrate and len(self.frames) >= ENOUGH_TO_CHOOSE

    def __call__(self, model: Cascade) -> dict[str, Any]:
        """Return the headline metrics and the threshold that they were taken at, if any."""
        if not self.frames:
            return {}
        # As in use, the model sees the crop whole, or else the picture inside any borders.
        whole = self._crop and (0, 0, *self._crop[2:])
        detect = Detector(Predictor(model), threshold=MIN_SCORE, crop=whole, track=False)
        pictures = map(self._pictures.picture, range(len(self.frames)))
        found = [detect(picture).detections for picture in pictures]
        if (threshold := self._threshold) is None:
            threshold = self._best_threshold(found) if self.can_choose else model.info.threshold
        matches = Matches(self.frames, found, threshold, self._widths)
        metrics = summarise(matches)
        names = ('ap50', 'ap', 'precision', 'recall', 'tip_error', 'threshold')
        tips = metrics['keypoints']['tip']
        headline = {name: metrics[name] for name in names}
        if model.info.has_tips:
            headline |= {'tips_hit': tips['hit_rate'], 'tips_off': tips['off_rate']}
        errors = KeypointErrors(matches).in_sigmas
        if self._calibrate and model.info.traits.skeleton and len(errors) >= ENOUGH_POINTS:
            excess = float(np.percentile(errors, 90)) / REGION_90
            headline['sigma_scale'] = round(model.info.sigma_scale * excess, 3)
        return headline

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
