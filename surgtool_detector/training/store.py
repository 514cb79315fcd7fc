"""Decoded frames in a scratch file: any frame at once, with memory that stays flat."""

import os
import tempfile
from pathlib import Path

import cv2
import numpy as np

from surgtool_detector.core.records import Picture
from surgtool_detector.training.targets import NO_TARGETS, Targets

LONGEST_SIDE = 1024
"""Twice what the model sees, which leaves room to zoom in."""


class FrameStore:
    """An append-only list of pictures with their targets. Forked workers may read it."""

    def __init__(self, folder: Path, lossless: bool = False) -> None:
        """Unless `lossless`, pictures are kept as JPEGs of at most `LONGEST_SIDE`."""
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lossless = lossless
        self._spans: list[tuple[int, int]] = []
        self.targets: list[Targets] = []
        self.weights: np.ndarray | None = None
        """How often `draw` gives each frame, with a mean of 1. None is evenly."""

    def __len__(self) -> int:
        return len(self._spans)

    def append(self, picture: Picture, targets: Targets = NO_TARGETS) -> None:
        """Add a frame."""
        if self._lossless:
            encoded = cv2.imencode('.png', picture)[1]
        else:
            scale = min(1, LONGEST_SIDE / max(picture.shape))
            small = cv2.resize(picture, None, fx=scale, fy=scale)
            encoded = cv2.imencode('.jpg', small, [cv2.IMWRITE_JPEG_QUALITY, 95])[1]
        self._spans.append((len(encoded), self._file.tell()))
        self._file.write(encoded.data)
        self._file.flush()
        self.targets.append(targets)

    def draw(self, rng: np.random.Generator) -> int:
        """Return the index of a random frame."""
        return int(
            rng.choice(len(self), p=None if self.weights is None else self.weights / len(self))
        )

    def picture(self, index: int) -> Picture:
        """Return a fresh copy of a frame."""
        encoded = np.frombuffer(os.pread(self._file.fileno(), *self._spans[index]), np.uint8)
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
