"""Telling a frozen camera from a simulator that stands still."""

import cv2
import numpy as np

from surgtool_detector.core.records import Picture

FROZEN_AFTER = 1.0
"""Seconds for which a noisy camera must repeat one picture."""
_NOISE_LEVELS = 20
"""The largest step between frames, in grey levels, that may be noise."""
_NOISY = 0.7
"""Flickering samples per moving one. Motion alone gives under 0.6, and a raw sensor over 1.2."""
_MIN_SAMPLES = 30
_FADE = 0.85


class FreezeDetector:
    """Noise makes pixels step up and down by turns, while motion carries them on or far."""

    def __init__(self) -> None:
        self.repeats = 0
        """How many frames in a row were exact copies, from a camera that had noise."""
        self._is_noisy = False
        self._flickering = self._moving = self._changed_at = 0.0
        self._picture: Picture = np.zeros((0, 0, 3), np.uint8)
        self._samples: np.ndarray = np.zeros(0, np.int16)
        self._step = self._samples

    def is_frozen(self, rgb: Picture, now: float) -> bool:
        """Take the next picture, at `now` seconds."""
        height, width = rgb.shape[:2]
        samples = rgb[:: max(1, height // 24), :: max(1, width // 32), 1].astype(np.int16)
        before, self._picture = self._picture, rgb
        step = samples - self._samples if rgb.shape == before.shape else samples + 256
        self._samples = samples
        if step.any():
            if not self._is_noisy:
                self._learn(step)
        elif self._is_noisy and not cv2.norm(rgb, before, cv2.NORM_INF):
            self.repeats += 1
            return self.repeats > 1 and now - self._changed_at >= FROZEN_AFTER
        self.repeats, self._changed_at = 0, now
        return False

    def _learn(self, step: np.ndarray) -> None:
        last, self._step = self._step, step
        if last.shape == step.shape:
            small = np.maximum(abs(last), abs(step)) <= _NOISE_LEVELS
            turn = np.sign(last) * step
            self._flickering = _FADE * self._flickering + np.count_nonzero(small & (turn < 0))
            self._moving = _FADE * self._moving + np.count_nonzero(~small | (turn > 0))
            self._is_noisy = self._flickering > _NOISY * (self._moving + _MIN_SAMPLES)
