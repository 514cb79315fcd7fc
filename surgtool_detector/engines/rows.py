"""From an engine's rows to detections."""

import math

from surgtool_detector.core.geometry import Region, to_pixels
from surgtool_detector.core.records import Detection, Floats, only_tip
from surgtool_detector.model.info import ModelInfo


def to_detections(
    rows: Floats, info: ModelInfo, region: Region, threshold: float
) -> list[Detection]:
    """Return the rows that reach `threshold`, best first, for a model that saw `region`."""
    pixels = to_pixels(rows[:, 2:], region).tolist()
    detections = [
        Detection(
            info.classes[int(kind)],
            (x1, y1, x2, y2),
            only_tip((x, y) if info.has_tips and math.isfinite(x) else None),
            score,
        )
        for (score, kind), (x1, y1, x2, y2, x, y) in zip(rows[:, :2].tolist(), pixels, strict=True)
        if score >= threshold and score > 0 and x2 > x1 and y2 > y1
    ]
    return sorted(detections, key=lambda detection: -detection.score)
