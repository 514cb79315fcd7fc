"""From a cascade's predictions to detections in pixels."""

import math

from surgtool_detector.core.geometry import Region, to_pixels
from surgtool_detector.core.records import Detection, Keypoint
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.records import Predictions

BOX_SIGMA = 0.053
"""In box diagonals: the measured error of the tip of a model that gives no sigma."""


def to_detections(
    predictions: Predictions, info: ModelInfo, region: Region, threshold: float
) -> list[Detection]:
    """Return those that reach `threshold`, best first, for a model that saw `region`."""
    detections = []
    for index, score in enumerate(predictions.scores.tolist()):
        x1, y1, x2, y2 = to_pixels(predictions.boxes[index], region).tolist()
        if score >= threshold and score > 0 and x2 > x1 and y2 > y1:
            points = to_pixels(predictions.keypoints[index], region) if info.keypoints else ()
            sigma = BOX_SIGMA * math.hypot(x2 - x1, y2 - y1)
            places = zip(info.keypoints, points, strict=True)
            named = {n: Keypoint(float(x), float(y), sigma) for n, (x, y) in places}
            name = info.classes[predictions.labels[index]]
            detections.append(Detection(name, (x1, y1, x2, y2), named, score))
    return sorted(detections, key=lambda detection: -detection.score)
