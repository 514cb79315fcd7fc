"""Where a picture's name tags go, so that they cover no instrument and no other tag."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from surgtool_detector.core.geometry import Size
from surgtool_detector.core.records import Box, Detection

_CELLS = 160
"""Along the picture's longer side, in the grid on which places are judged."""
_SHAFT_WIDTH = 0.45
"""In box diagonals: generous, since a shaft widens as it nears the lens."""


class TagLayout:
    """Hands out places for the tags of one picture."""

    def __init__(self, size: Size, instruments: Sequence[Detection]) -> None:
        self._cell = math.ceil(max(size) / _CELLS)
        self._taken = np.zeros([max(1, side // self._cell) for side in size[::-1]], np.uint8)
        for each in instruments:
            self._reserve(each)

    def place(self, size: Size, box: Box) -> tuple[int, int]:
        """Return the top-left corner for a tag of `size`: the free place that is nearest to `box`.

        In a picture with no free place, it is the one that covers least.
        """
        rows, columns = self._taken.shape
        across = min(math.ceil(size[0] / self._cell), columns)
        down = min(math.ceil(size[1] / self._cell), rows)
        sums = cv2.integral(self._taken)
        strips = sums[down:] - sums[:-down]
        covered = strips[:, across:] - strips[:, :-across]
        ys, xs = np.ogrid[: covered.shape[0], : covered.shape[1]]
        x1, y1, x2, y2 = np.divide(box, self._cell)
        gap_x = np.maximum(np.maximum(x1 - xs - across, xs - x2), 0)
        gap_y = np.maximum(np.maximum(y1 - ys - down, ys - y2), 0)
        # Among places that touch the box, the one above its left corner wins, so tags stay put.
        cost = gap_x + gap_y + 0.1 * abs(xs - x1) + 0.1 * abs(ys + down - y1)
        y, x = divmod(int(np.argmin(cost + covered * (rows + columns))), covered.shape[1])
        self._taken[y : y + down, x : x + across] = 1
        return x * self._cell, y * self._cell

    def _reserve(self, instrument: Detection) -> None:
        """Mark its box, its points, and its shaft as far as the picture's edge."""
        x1, y1, x2, y2 = (side / self._cell for side in instrument.box)
        cv2.rectangle(self._taken, (int(x1), int(y1)), (int(x2), int(y2)), 1, cv2.FILLED)
        points = {n: complex(p.x, p.y) / self._cell for n, p in instrument.keypoints.items()}
        for point in points.values():
            cv2.circle(self._taken, _whole(point), 2, 1, cv2.FILLED)
        # Without both of its own points, the shaft is taken to continue the rest.
        points['centre'] = complex(x1 + x2, y1 + y2) / 2
        line = [points[n] for n in ('shaft', 'wrist', 'centre', 'tip', 'hinge') if n in points]
        if len(line) > 1 and (back := line[0] - line[1]):
            edge = line[1] + back / abs(back) * 2 * _CELLS
            start = points.get('wrist', points['centre'])
            width = min(_SHAFT_WIDTH * math.hypot(x2 - x1, y2 - y1), _CELLS)
            side = 0.5j * width * back / abs(back)
            corners = [_whole(c) for c in (start + side, edge + side, edge - side, start - side)]
            cv2.fillConvexPoly(self._taken, np.array(corners, np.int32), 1)


def _whole(point: complex) -> tuple[int, int]:
    return int(point.real), int(point.imag)
