"""From a cascade's predictions to detections in pixels, with only the points that were seen."""

import math
from collections.abc import Sequence

from surgtool_detector.core.geometry import Region
from surgtool_detector.core.records import TOOLS, Box, Detection, Keypoint, Point
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.records import Predictions

MIN_TOOL_CHANCE = 0.4
BOX_SIGMA = 0.053
"""In box diagonals: the measured error of the tip of a model that gives no sigma."""


def to_detections(
    predictions: Predictions, info: ModelInfo, region: Region, threshold: float
) -> list[Detection]:
    """Return those that reach `threshold`, best first, for a model that saw `region`."""
    # For so few numbers, Python's own are quicker than NumPy's.
    rows = Predictions(*(None if field is None else field.tolist() for field in predictions))
    detections = []
    for index, score in enumerate(rows.scores):
        if not (score >= threshold and score > 0):
            continue
        corners = rows.boxes[index]
        (x1, y1), (x2, y2) = _pixel(corners[:2], region), _pixel(corners[2:], region)
        if x2 > x1 and y2 > y1:
            box, name, tool = (x1, y1, x2, y2), info.classes[rows.labels[index]], 'unknown'
            if info.tools and (chance := max(rows.tools[index])) >= MIN_TOOL_CHANCE:
                tool = TOOLS[rows.tools[index].index(chance)]
            points = _keypoints(rows, index, info, region, box) if info.keypoints else {}
            detections.append(Detection(name, box, points, score, tool=tool))
    return sorted(detections, key=lambda detection: -detection.score)


def _pixel(fractions: Sequence[float], region: Region) -> Point:
    return region[0] + fractions[0] * region[2], region[1] + fractions[1] * region[3]


def _keypoints(
    rows: Predictions, index: int, info: ModelInfo, region: Region, box: Box
) -> dict[str, Keypoint]:
    places = [_pixel(point, region) for point in rows.keypoints[index]]
    if rows.sigmas is None:
        sigma = BOX_SIGMA * math.dist(box[:2], box[2:])
        return {
            name: Keypoint(x, y, sigma) for name, (x, y) in zip(info.keypoints, places, strict=True)
        }
    unit = info.sigma_unit(region[2:])
    points = zip(info.keypoints, places, rows.sigmas[index], rows.seen[index], strict=True)
    seen = {name: Keypoint(*at, unit * sigma) for name, at, sigma, is_seen in points if is_seen}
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
