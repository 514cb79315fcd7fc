"""One jaw order along a track.

The model tells two jaws apart by their sides of the line from hinge to tip. With one jaw alone in
view it can only guess, so that jaw takes the name that it had in the frames before.
"""

import math
from dataclasses import replace

from surgtool_detector.core.records import Detection, Keypoint

_OTHER = {'jaw1': 'jaw2', 'jaw2': 'jaw1'}
_CLEARLY_NEARER = 0.5
"""A jaw is renamed if it is at most this share as far from the other's place as from its own."""
_USUAL_GAP = 0.3
"""Box diagonals between open jaws: the distance assumed to one that has never been seen."""


class JawOrder:
    """Remembers where one instrument's jaws were, and carries an unseen one along with it."""

    def __init__(self) -> None:
        self._last: Detection | None = None

    def ordered(self, detection: Detection) -> Detection:
        """Return the detection, with a lone jaw renamed if it is clearly the other one."""
        points = detection.keypoints
        if 'jaw1' in points and 'jaw2' in points:
            self._last = detection
            return detection
        expected = self._expected(detection)
        if seen := points.keys() & _OTHER:
            (name,) = seen
            unknown = _USUAL_GAP * math.dist(detection.box[:2], detection.box[2:])
            own, other = (
                math.dist(points[name][:2], expected[each][:2]) if each in expected else unknown
                for each in (name, _OTHER[name])
            )
            if _OTHER[name] in expected and other < _CLEARLY_NEARER * own:
                points = {_OTHER.get(each, each): point for each, point in points.items()}
                detection = replace(detection, keypoints=points)
        self._last = replace(detection, keypoints=expected | points)
        return detection

    def _expected(self, now: Detection) -> dict[str, Keypoint]:
        """The remembered jaws, moved as far as the instrument has moved."""
        if (last := self._last) is None:
            return {}
        for name in ('hinge', 'wrist'):
            if name in now.keypoints and name in last.keypoints:
                start, end = last.keypoints[name], now.keypoints[name]
                x, y = end.x - start.x, end.y - start.y
                break
        else:
            x, y = ((sum(now.box[axis::2]) - sum(last.box[axis::2])) / 2 for axis in (0, 1))
        return {n: Keypoint(p.x + x, p.y + y) for n, p in last.keypoints.items() if n in _OTHER}
