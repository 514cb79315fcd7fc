"""Pictures of a moving white square, and a detector that finds it."""

import cv2
import numpy as np

from surgtool_detector.core.records import Detection, Result, only_tip


def picture(index):
    rgb = np.random.default_rng(index).integers(0, 60, (48, 128, 3), np.uint8)
    rgb[8:24, 8 * index : 8 * index + 16] = 255
    return rgb


class SquareFinder:
    """Has `Detector`'s interface, and notes the length of each stream that it is given."""

    classes, device, threshold = ('left',), 'cpu', 0.5
    has_tips = True

    def __init__(self):
        self.streams = []

    def reset(self):
        self.streams.append(0)

    def __call__(self, rgb, stamp=None):
        self.streams[-1] += 1
        bright = (rgb[..., 1] > 160).astype(np.uint8)
        x, y, width, height = cv2.boundingRect(bright)
        found = Detection('left', (x, y, x + width, y + height), only_tip((x, y)), 0.9, 'left')
        return Result([found] if width else [], bright[None].astype(np.float32))
