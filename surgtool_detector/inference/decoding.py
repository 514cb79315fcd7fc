"""From a cascade's predictions to detections in pixels, with only the points that were seen."""

import math

from surgtool_detector.core.geometry import Region, to_pixels
from surgtool_detector.core.records import TOOLS, Box, Detection, Keypoint
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.records import Predictions

MIN_TOOL_CHANCE = 0.4
BOX_SIGMA = 0.053
"""In box diagonals: the measured error of the tip of a model that gives no sigma."""


def to_detections(
    predictions: Predictions, info: ModelInfo, region: Region, threshold: float
) -> list[Detection]:
    """Return those that reach `threshold`, best first, for a model that saw `region`."""
    detections = []
    for index, score in enumerate(predictions.scores.tolist()):
        if not (score >= threshold and score > 0):
            continue
        x1, y1, x2, y2 = to_pixels(predictions.boxes[index], region).tolist()
        if x2 > x1 and y2 > y1:
            box, name, tool = (x1, y1, x2, y2), info.classes[predictions.labels[index]], 'unknown'
            if info.tools and predictions.tools[index].max() >= MIN_TOOL_CHANCE:
                tool = TOOLS[predictions.tools[index].argmax()]
            points = _keypoints(predictions, index, info, region, box) if info.keypoints else {}
            detections.append(Detection(name, box, points, score, tool=tool))
    return sorted(detections, key=lambda detection: -detection.score)


def _keypoints(
    predictions: Predictions, index: int, info: ModelInfo, region: Region, box: Box
) -> dict[str, Keypoint]:
    places = to_pixels(predictions.keypoints[index], region).tolist()
    if predictions.sigmas is None:
        sigma = BOX_SIGMA * math.dist(box[:2], box[2:])
        return {
            name: Keypoint(x, y, sigma) for name, (x, y) in zip(info.keypoints, places, strict=True)
        }
    sigmas = (predictions.sigmas[index] * info.sigma_unit(region[2:])).tolist()
    points = zip(info.keypoints, places, sigmas, predictions.seen[index].tolist(), strict=True)
    seen = {name: Keypoint(x, y, sigma) for name, (x, y), sigma, is_seen in points if is_seen}
    if shaft := seen.pop('shaft', None):
        seen |= _shaft_in_view(seen['wrist'], shaft, region)
    return seen


def _shaft_in_view(wrist: Keypoint, shaft: Keypoint, region: Region) -> dict[str, Keypoint]:
    """Slide the shaft's point towards the wrist until it is in view, if a pixel of it is."""
    step = shaft.x - wrist.x, shaft.y - wrist.y
    share = 1.0
    for start, along, low, side in zip(wrist[:2], step, region[:2], region[2:], strict=True):
        if along:
            share = min(share, (low + side * (along > 0) - start) / along)
    if share * math.hypot(*step) < 1:
        return {}
    return {'shaft': Keypoint(wrist.x + share * step[0], wrist.y + share * step[1], shaft.sigma)}
