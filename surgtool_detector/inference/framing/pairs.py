"""Two eyes side by side in one frame."""

import cv2
import numpy as np

from surgtool_detector.inference.framing.borders import Grey

_EYE = 64, 48
"""The size at which the halves are compared."""
_REACH = 13, 4
"""The largest shift between the eyes, across and down, at that size."""
_MIN_LIKENESS = 0.4
_MIN_LEAD = 0.2
"""Over the likeness at any other shift, or mirrored: a grid or a symmetric scene has no lead."""


def pair_likeness(grey: Grey, lit: Grey) -> float:
    """How clearly a thumbnail's right half repeats its left one. From 1 up, it is a pair."""
    middle = grey.shape[1] // 2
    eyes = []
    for half in (np.s_[:, :middle], np.s_[:, middle:]):
        x, y, width, height = cv2.boundingRect(lit[half])
        if min(width, height) < middle / 4:
            return 0.0
        eyes.append(_detail(grey[half][y : y + height, x : x + width]))
    across, down = _REACH
    template = eyes[0][down:-down, across:-across]
    likeness, mirrored = (
        cv2.matchTemplate(each, template, cv2.TM_CCOEFF_NORMED)
        for each in (eyes[1], cv2.flip(eyes[1], 1))
    )
    _, best, _, (x, _) = cv2.minMaxLoc(likeness)
    likeness[:, max(0, x - 4) : x + 5] = 0
    lead = best - float(max(likeness.max(), mirrored.max()))
    return min(best / _MIN_LIKENESS, lead / _MIN_LEAD)


def _detail(grey: Grey) -> np.ndarray:
    """Changes along the rows, clipped so that one bright edge does not outweigh the rest."""
    small = cv2.resize(cv2.blur(grey, (1, 3)), _EYE).astype(np.float32)
    return np.clip(small - cv2.blur(small, (7, 1)), -4, 4)
