"""Labels as the losses take them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from surgtool_detector.core.geometry import Size
from surgtool_detector.core.records import KEYPOINTS, TOOLS, Detection, Keypoint
from surgtool_detector.model.records import Array


class Targets(NamedTuple):
    """The M instruments of a picture, in fractions of it. A batch has one more dimension first."""

    labels: Array
    """(M,): indices into the model's classes; -1 for padding."""
    boxes: Array
    """(M, 4)."""
    keypoints: Array
    """(M, P, 2), in the order of `KEYPOINTS`; NaN where the place is not known."""
    visibility: Array
    """(M, P): 1 where the point is seen, 0 where it is hidden, and NaN where it is unlabelled."""
    tools: Array
    """(M,): indices into `TOOLS`; -1 where the type is unlabelled."""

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
            np.reshape(
                [[_visibility(i, name) for name in KEYPOINTS] for i in instruments],
                (-1, len(KEYPOINTS)),
            ),
            np.array([_tool(i.tool) for i in instruments], np.int64),
        ).select((boxes[:, 2:] > boxes[:, :2]).all(1))

    def select(self, which: Array) -> Targets:
        """Return the instruments that a mask or an index picks."""
        return Targets(*(field[which] for field in self))

    def hidden_outside(self) -> Targets:
        """Mark the points that lie outside the picture as hidden."""
        return self._hidden(((self.keypoints < 0) | (self.keypoints > 1)).any(2))

    def hidden_under(self, cover: Array) -> Targets:
        """Mark the points under a boolean mask of the picture as hidden."""
        size = np.array(cover.shape[::-1])
        x, y = (
            (np.nan_to_num(self.keypoints) * size).astype(int).clip(0, size - 1).transpose(2, 0, 1)
        )
        return self._hidden(cover[y, x] & np.isfinite(self.keypoints).all(2))

    def _hidden(self, covered: Array) -> Targets:
        """The tip needs both jaws. The shaft's point only marks a direction from the wrist."""
        tip, jaw1, jaw2, wrist, shaft = map(
            KEYPOINTS.index, ('tip', 'jaw1', 'jaw2', 'wrist', 'shaft')
        )
        has_jaws = np.isfinite(self.visibility[:, [jaw1, jaw2]]).all(1)
        covered[:, tip] = np.where(has_jaws, covered[:, jaw1] | covered[:, jaw2], covered[:, tip])
        covered[:, shaft] = covered[:, wrist]
        return self._replace(visibility=np.where(covered, 0.0, self.visibility))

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
                    for name, point, seen in zip(
                        KEYPOINTS, each.keypoints, each.visibility, strict=True
                    )
                    if seen == 1
                },
                tool=TOOLS[each.tools],
            )
            for each in map(self.select, np.flatnonzero(self.labels >= 0))
        ]


def _visibility(label: Detection, name: str) -> float:
    return 1.0 if name in label.keypoints else 0.0 if name in label.hidden else np.nan


def _tool(name: str) -> int:
    """A type that the model lacks trains `unknown`, and a label's `unknown` trains nothing."""
    return -1 if name == 'unknown' else TOOLS.index(name if name in TOOLS else 'unknown')


_PADDING = Targets.of([Detection('', (0, 0, 1, 1))], [''], (1, 1))._replace(labels=np.array([-1]))
NO_TARGETS = _PADDING.select(slice(0))
