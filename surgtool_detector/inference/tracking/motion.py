"""Following one instrument from frame to frame.

Points are complex numbers, x + iy, as shares of the picture's width and height, so that a change
of resolution moves nothing.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.optimize import linear_sum_assignment

from surgtool_detector.core.records import Detection
from surgtool_detector.inference.tracking.jaws import JawOrder

MAX_UNSEEN = 0.7
"""Seconds for which an unseen instrument is still looked for where it was."""
CONFIRM_AFTER = 0.4
"""Seconds in view, after which a track is more than a flicker."""
VOTE_HALF_LIFE = 0.5
"""Seconds of steady contradiction that change a confirmed track's class."""
GATE = 2.0
"""The highest cost at which an observation continues a track."""
OTHER_CLASS = 0.5
"""The cost of continuing a track with an observation of another class.

It is charged again for each such frame in a row, so two tracks that have changed places where they
touch soon change back.
"""
SAME_OBJECT = 0.15
"""Detections closer than this, in box diagonals, are one instrument seen twice."""
DUPLICATE = 0.35
"""A detection that continues no track is dropped within this many box diagonals of one."""
NOMINAL_STEP, MIN_STEP, MAX_STEP = 1 / 30, 1 / 120, 60.0
"""Seconds between frames: where stamps don't tell, and the limits where they do."""


class Clock:
    """Turns stamps that may be missing, constant or out of order into steps forward."""

    _stamp = math.nan

    def step(self, stamp: float | None) -> float:
        """Return the seconds since the last frame. A long jump back counts as a gap."""
        previous, self._stamp = self._stamp, math.nan if stamp is None else stamp
        step = abs(self._stamp - previous)
        return min(max(step, MIN_STEP), MAX_STEP) if step > 0 else NOMINAL_STEP


@dataclass(slots=True)
class Observation:
    """One object in one frame, with the model's detection of it under each class, best first."""

    by_class: dict[str, Detection]
    best: Detection
    top_left: complex
    bottom_right: complex
    tip: complex | None
    centre: complex
    size: float

    @classmethod
    def of(cls, detection: Detection, picture: tuple[int, int]) -> Observation:
        """Measure a detection in a picture of the given width and height."""
        (x1, y1, x2, y2), (width, height) = detection.box, picture
        top_left, bottom_right = complex(x1 / width, y1 / height), complex(x2 / width, y2 / height)
        tip = detection.tip and complex(detection.tip[0] / width, detection.tip[1] / height)
        by_class = {detection.instrument: detection}
        return cls(
            by_class,
            detection,
            top_left,
            bottom_right,
            tip,
            (top_left + bottom_right) / 2,
            abs(bottom_right - top_left) + 1e-6,
        )

    def distance(self, other: Observation, shift: complex = 0j) -> float:
        """How far `other` lies from this one moved by `shift`, in box diagonals."""
        apart = (
            abs(other.top_left - self.top_left - shift)
            + abs(other.bottom_right - self.bottom_right - shift)
        ) / 2
        if self.tip is not None and other.tip is not None:
            # Tips that differ set two apart, but tips that meet don't make them one.
            apart = max(apart, (2 * apart + abs(other.tip - self.tip - shift)) / 3)
        return 2 * apart / (self.size + other.size)


def observations(detections: Sequence[Detection], picture: tuple[int, int]) -> list[Observation]:
    """Merge the detections, given best first, that show one object."""
    merged: list[Observation] = []
    for detection in detections:
        observation = Observation.of(detection, picture)
        for other in merged:
            if other.distance(observation) < SAME_OBJECT:
                other.by_class.setdefault(detection.instrument, detection)
                break
        else:
            merged.append(observation)
    return merged


class Track:
    """An unbroken run of observations, and the class that they vote for."""

    def __init__(self, observation: Observation, votes: dict[str, float]) -> None:
        self.last = observation
        self.entry = observation.centre
        self.age = 0.0
        """Seconds in view."""
        self.unseen = 0.0
        """Seconds since the last observation."""
        self.peak = self._level = observation.best.score
        """The best that its smoothed score has been."""
        self.disputed = 0
        """How many observations in a row were not of its class."""
        self.reclassified = False
        """Whether its class has changed since it was confirmed."""
        self.travelled = 0.0
        """The farthest that it has been from its entry."""
        self.jaws = JawOrder()
        self._velocity = 0j
        self._votes = votes
        self._vote(observation)

    @property
    def confirmed(self) -> bool:
        """Whether it has been in view for longer than a flicker."""
        return self.age >= CONFIRM_AFTER

    def cost(self, observation: Observation) -> float:
        """How badly an observation fits, from 0 up."""
        distance = self.last.distance(observation, self._velocity * min(self.unseen, 0.1))
        if self.instrument in observation.by_class:
            return distance / (0.35 + 2 * min(self.unseen, 0.3))
        cost = distance / 0.3 + OTHER_CLASS
        return max(cost, min(cost + OTHER_CLASS * self.disputed, 0.8 * GATE))

    def extend(self, observation: Observation) -> None:
        """Take this frame's observation."""
        self._velocity += (
            (observation.centre - self.last.centre) / self.unseen - self._velocity
        ) / 2
        self._level += (observation.best.score - self._level) / 4
        self.peak = max(self.peak, self._level)
        self.travelled = max(self.travelled, abs(observation.centre - self.entry))
        fade = 0.5 ** (self.unseen / VOTE_HALF_LIFE)
        self._votes = {name: votes * fade for name, votes in self._votes.items()}
        before = self.instrument
        self._vote(observation)
        self.reclassified |= self.confirmed and self.instrument != before
        self.age += min(self.unseen, CONFIRM_AFTER / 3)
        self.last, self.unseen = observation, 0.0

    def _vote(self, observation: Observation) -> None:
        for name, detection in observation.by_class.items():
            self._votes[name] = self._votes.get(name, 0.0) + detection.score
        self.instrument: str = max(self._votes, key=self._votes.__getitem__)
        self.disputed = 0 if self.instrument in observation.by_class else self.disputed + 1


def associate(tracks: Sequence[Track], seen: Sequence[Observation]) -> dict[int, Track]:
    """Return the track that each observation continues, if any, by the observation's index."""
    if not tracks or not seen:
        return {}
    # The small charge for time unseen gives an observation to the fresher of two tracks.
    costs = [
        [min(track.cost(observation) + min(track.unseen, 0.3), GATE) for track in tracks]
        for observation in seen
    ]
    rows, columns = (side.tolist() for side in linear_sum_assignment(costs))
    return {i: tracks[j] for i, j in zip(rows, columns, strict=True) if costs[i][j] < GATE}
