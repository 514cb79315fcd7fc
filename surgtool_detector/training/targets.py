"""Labels as the losses take them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surgtool_detector.core.geometry import Size
from surgtool_detector.core.records import KEYPOINTS, Detection, Keypoint
from surgtool_detector.model.records import Array


class Targets(NamedTuple):
    """The M instruments of a picture, in fractions of it. A batch has one more dimension first."""

    labels: Array
    """(M,): indices into the model's classes; -1 for padding."""
    boxes: Array
    """(M, 4)."""
    keypoints: Array
    """(M, P, 2), in the order of `KEYPOINTS`; NaN where the place is not known."""

    @classmethod
    def of(cls, instruments: Sequence[Detection], classes: Sequence[str], size: Size) -> Targets:
        """Convert the labels of a picture of `size`, less those whose box lies outside it."""
        unknown = Keypoint(np.nan, np.nan)
        points = [[i.keypoints.get(name, unknown)[:2] for name in KEYPOINTS] for i in instruments]
        boxes = (np.reshape([i.box for i in instruments], (-1, 4)) / (size * 2)).clip(0, 1)
        return cls(
            np.array([classes.index(i.instrument) for i in instruments], np.int64),
            boxes,
            np.reshape(points, (-1, len(KEYPOINTS), 2)) / size,
        ).select((boxes[:, 2:] > boxes[:, :2]).all(1))

    def select(self, which: Array) -> Targets:
        """Return the instruments that a mask or an index picks."""
        return Targets(*(field[which] for field in self))

    def joined(self, other: Targets) -> Targets:
        """Return these instruments, followed by `other`'s."""
        return Targets(*map(np.concatenate, zip(self, other, strict=True)))

    def padded(self, count: int) -> Targets:
        """Return exactly `count` instruments, in single precision, to be stacked in a batch."""
        whole = self.joined(_PADDING.select([0] * count)).select(slice(count))
        return Targets(*(f.astype(np.float32) if f.dtype == float else f for f in whole))

    def detections(self, classes: Sequence[str], size: Size) -> list[Detection]:
        """Undo `of`."""
        return [
            Detection(
                classes[each.labels],
                tuple(each.boxes * (size * 2)),
                {
                    name: Keypoint(*point * size)
                    for name, point in zip(KEYPOINTS, each.keypoints, strict=True)
                    if np.isfinite(point).all()
                },
            )
            for each in map(self.select, np.flatnonzero(self.labels >= 0))
        ]


_PADDING = Targets.of([Detection('', (0, 0, 1, 1))], [''], (1, 1))._replace(labels=np.array([-1]))
NO_TARGETS = _PADDING.select(slice(0))
