"""Decoded frames in a scratch file: any frame at once, with memory that stays flat."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from surgtool_detector.core.geometry import Size
from surgtool_detector.core.records import Detection, Floats, Picture

LONGEST_SIDE = 1024
"""Twice what the model sees, which leaves room to zoom in."""
COLUMNS = 7
"""A label row is class, x1, y1, x2, y2, tip x, tip y: fractions of the frame, NaN for no tip."""


def label_rows(
    instruments: Sequence[Detection], classes: Sequence[str], picture: Picture
) -> Floats:
    """Return the (n, COLUMNS) rows of `instruments`, without boxes that lie outside `picture`."""
    rows = np.array(
        [(classes.index(i.instrument), *i.box, *(i.tip or (np.nan,) * 2)) for i in instruments],
        np.float32,
    ).reshape(-1, COLUMNS)
    rows[:, 1:] /= picture.shape[1::-1] * 3
    rows[:, 1:5] = rows[:, 1:5].clip(0, 1)
    return rows[(rows[:, 3:5] > rows[:, 1:3]).all(1)]


class FrameStore:
    """An append-only list of pictures with their label rows. Forked workers may read it."""

    def __init__(self, folder: Path, exact_size: Size | None = None) -> None:
        """With `exact_size`, pictures are kept losslessly, just as the model would see them."""
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._exact_size = exact_size
        self._spans: list[tuple[int, int]] = []
        self.rows: list[Floats] = []
        self.sizes: list[Size] = []

    def __len__(self) -> int:
        return len(self._spans)

    def append(self, picture: Picture, rows: Floats) -> None:
        """Add a frame."""
        self.sizes.append((picture.shape[1], picture.shape[0]))
        if self._exact_size:
            encoded = cv2.imencode('.png', cv2.resize(picture, self._exact_size))[1]
        else:
            scale = min(1, LONGEST_SIDE / max(picture.shape))
            small = cv2.resize(picture, None, fx=scale, fy=scale)
            encoded = cv2.imencode('.jpg', small, [cv2.IMWRITE_JPEG_QUALITY, 95])[1]
        self._spans.append((len(encoded), self._file.tell()))
        encoded.tofile(self._file)
        self.rows.append(rows)

    def picture(self, index: int) -> Picture:
        """Return a fresh copy of a frame."""
        encoded = np.frombuffer(os.pread(self._file.fileno(), *self._spans[index]), np.uint8)
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
