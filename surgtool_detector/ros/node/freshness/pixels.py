"""Telling a frozen camera from a simulator that stands still."""

from collections import deque

import cv2
import numpy as np

from surgtool_detector.core.records import Picture

FROZEN_AFTER = 1.0
"""Seconds for which a noisy camera must repeat one picture."""
_NOISE_LEVELS = 20
"""The largest step between frames, in grey levels, that may be noise."""
_NOISY = 0.7
"""Flickering samples per moving one. Motion alone gives under 0.6, and a raw sensor over 1.2."""
_MIN_SAMPLES, _WINDOW = 30, 6
"""The ratio is taken over this many frames, as if this many more samples had moved."""


class FreezeDetector:
    """Keeps a few pixels of each picture, and looks for noise in them once one repeats."""

    def __init__(self) -> None:
        self.repeats = 0
        """How many frames in a row were copies of the one before."""
        self._samples: deque[bytes] = deque(maxlen=256)
        self._had_noise: bool | None = None
        self._changed_at = 0.0
        self._picture: Picture = np.zeros((0, 0, 3), np.uint8)

    def is_frozen(self, rgb: Picture, now: float) -> bool:
        """Take the next picture, at `now` seconds."""
        before, self._picture = self._picture, rgb
        if rgb.shape != before.shape:
            self._samples.clear()
        sample = rgb[:: rgb.shape[0] // 24 or 1, :: rgb.shape[1] // 32 or 1, 1].tobytes()
        if not self._samples or sample != self._samples[-1]:
            self._samples.append(sample)
            self.repeats, self._changed_at, self._had_noise = 0, now, None
        elif self._had_noise is not False and cv2.norm(rgb, before, cv2.NORM_INF):
            self.repeats, self._changed_at = 0, now
        else:
            self.repeats += 1
        if self.repeats < 2 or now - self._changed_at < FROZEN_AFTER:
            return False
        if self._had_noise is None:
            self._had_noise = _has_noise(self._samples)
        return self._had_noise


def _has_noise(samples: deque[bytes]) -> bool:
    """Noise makes pixels step up and down by turns, while motion carries them on or far."""
    if len(samples) < 3:
        return False
    levels = np.frombuffer(b''.join(samples), np.uint8).reshape(len(samples), -1)
    steps = np.diff(levels.astype(np.int32), axis=0)
    small = np.maximum(abs(steps[1:]), abs(steps[:-1])) <= _NOISE_LEVELS
    turns = steps[1:] * steps[:-1]
    flickering, moving = (
        np.convolve(each.sum(axis=1), np.ones(_WINDOW), 'valid')
        for each in (small & (turns < 0), ~small | (turns > 0))
    )
    return bool((flickering > _NOISY * (moving + _MIN_SAMPLES)).any())
