"""Following one instrument from frame to frame.

Points are complex numbers, x + iy, as shares of the picture's width and height, so that a change
of resolution moves nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from scipy.optimize import linear_sum_assignment

from surgtool_detector.core.records import Detection

LIFETIME = 0.7
"""Seconds for which an unseen instrument is still looked for where it was."""
SETTLED = 0.4
"""Seconds in view, after which a track is more than a flicker."""
VOTE_HALF_LIFE = 0.5
"""Seconds of steady contradiction that change a settled track's class."""
GATE = 2.0
"""The highest cost at which a sighting continues a track."""
OTHER_CLASS = 0.5
"""The cost of continuing a track with a sighting of another class.

It is charged again for each such frame in a row, so two tracks that have changed places where they
touch soon change back.
"""
SAME_OBJECT = 0.15
"""Detections closer than this, in box sizes, are one instrument seen twice."""
ECHO = 0.35
"""So is one closer than this to another, unless it continues a track of its own."""


@dataclass(slots=True)
class Sighting:
    """One object in one frame, with the model's detection of it under each class, best first."""

    readings: dict[str, Detection]
    best: Detection
    near: complex
    far: complex
    tip: complex | None
    centre: complex
    size: float

    @classmethod
    def of(cls, detection: Detection, picture: tuple[int, int]) -> Sighting:
        """Measure a detection in a picture of the given width and height."""
        (x1, y1, x2, y2), (width, height) = detection.box, picture
        near, far = complex(x1 / width, y1 / height), complex(x2 / width, y2 / height)
        tip = detection.tip and complex(detection.tip[0] / width, detection.tip[1] / height)
        readings = {detection.instrument: detection}
        return cls(readings, detection, near, far, tip, (near + far) / 2, abs(far - near) + 1e-6)

    def distance(self, other: Sighting, shift: complex = 0j) -> float:
        """How far `other` lies from this one moved by `shift`, in box diagonals."""
        apart = (abs(other.near - self.near - shift) + abs(other.far - self.far - shift)) / 2
        if self.tip is not None and other.tip is not None:
            # Tips that differ set two apart, but tips that meet don't make them one.
            apart = max(apart, (2 * apart + abs(other.tip - self.tip - shift)) / 3)
        return 2 * apart / (self.size + other.size)


def sightings(detections: Sequence[Detection], picture: tuple[int, int]) -> list[Sighting]:
    """Merge the detections, given best first, that show one object."""
    merged: list[Sighting] = []
    for detection in detections:
        sighting = Sighting.of(detection, picture)
        for other in merged:
            if other.distance(sighting) < SAME_OBJECT:
                other.readings.setdefault(detection.instrument, detection)
                break
        else:
            merged.append(sighting)
    return merged


class Track:
    """An unbroken run of sightings, and the class that they vote for."""

    def __init__(self, sighting: Sighting, votes: dict[str, float]) -> None:
        self.last = sighting
        self.entry = sighting.centre
        self.age = 0.0
        """Seconds in view."""
        self.unseen = 0.0
        """Seconds since the last sighting."""
        self.peak = self._level = sighting.best.score
        """The best that its smoothed score has been."""
        self.disputed = 0
        """How many sightings in a row were not of its class."""
        self.converted = False
        """Whether its class has changed since it settled."""
        self.travelled = 0.0
        """The farthest that it has been from its entry."""
        self._velocity = 0j
        self._votes = votes
        self._vote(sighting)

    @property
    def settled(self) -> bool:
        """Whether it has been in view for longer than a flicker."""
        return self.age >= SETTLED

    def cost(self, sighting: Sighting) -> float:
        """How badly a sighting fits, from 0 up."""
        distance = self.last.distance(sighting, self._velocity * min(self.unseen, 0.1))
        if self.instrument in sighting.readings:
            return distance / (0.35 + 2 * min(self.unseen, 0.3))
        cost = distance / 0.3 + OTHER_CLASS
        return max(cost, min(cost + OTHER_CLASS * self.disputed, 0.8 * GATE))

    def extend(self, sighting: Sighting) -> None:
        """Take this frame's sighting."""
        self._velocity += ((sighting.centre - self.last.centre) / self.unseen - self._velocity) / 2
        self._level += (sighting.best.score - self._level) / 4
        self.peak = max(self.peak, self._level)
        self.travelled = max(self.travelled, abs(sighting.centre - self.entry))
        fade = 0.5 ** (self.unseen / VOTE_HALF_LIFE)
        self._votes = {name: votes * fade for name, votes in self._votes.items()}
        before = self.instrument
        self._vote(sighting)
        self.converted |= self.settled and self.instrument != before
        self.age += min(self.unseen, SETTLED / 3)
        self.last, self.unseen = sighting, 0.0

    def _vote(self, sighting: Sighting) -> None:
        for name, reading in sighting.readings.items():
            self._votes[name] = self._votes.get(name, 0.0) + reading.score
        self.instrument: str = max(self._votes, key=self._votes.__getitem__)
        self.disputed = 0 if self.instrument in sighting.readings else self.disputed + 1


def associate(tracks: Sequence[Track], seen: Sequence[Sighting]) -> dict[int, Track]:
    """Return the track that each sighting continues, by the sighting's index, where one does."""
    if not tracks or not seen:
        return {}
    # The small charge for time unseen gives a sighting to the fresher of two tracks.
    costs = [
        [min(track.cost(sighting) + min(track.unseen, 0.3), GATE) for track in tracks]
        for sighting in seen
    ]
    rows, columns = (side.tolist() for side in linear_sum_assignment(costs))
    return {i: tracks[j] for i, j in zip(rows, columns, strict=True) if costs[i][j] < GATE}
