"""Linking detections into tracks: unbroken runs of one instrument.

Places and directions are complex numbers, x + iy, in the upright picture. A place is counted from
the centre, in picture widths, so neither a roll nor a change of resolution moves it.
"""

from __future__ import annotations

import cmath
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from surgtool_detector.core.geometry import Region
from surgtool_detector.core.records import Detection
from surgtool_detector.inference.tracking.assignment import assign
from surgtool_detector.inference.tracking.jaws import JawOrder
from surgtool_detector.inference.tracking.vote import Vote

MAX_UNSEEN = 0.7
"""Seconds for which an unseen instrument is still looked for where it was."""
CLASS_HALF_LIFE = 0.5
"""Seconds of steady contradiction that change a track's class."""
TOOL_HALF_LIFE, TOOL_MAJORITY = 1.0, 3.0
"""Together, they make two seconds of steady contradiction change a track's tool type."""
UNKNOWN_WEIGHT = 0.25
"""What a vote for the tool type `unknown` counts for, since it often means only doubt."""
GATE = 2.0
"""The highest cost at which an observation continues a track."""
DUPLICATE = 0.35
"""Box diagonals within which two detections are one instrument; half that if each has a track."""
FLICKER = 0.2
"""Seconds in view, under which a track may be a false positive."""
NEAR = 0.2
"""Picture widths within which two places are near each other."""
TURN = math.radians(45)
"""The change in a shaft's direction that costs 1."""


class Clock:
    """Turns stamps that may be missing, constant or out of order into steps forward."""

    _stamp = math.nan

    def step(self, stamp: float | None) -> float:
        """Return the seconds since the last frame. A long jump back counts as a gap."""
        previous, self._stamp = self._stamp, math.nan if stamp is None else stamp
        step = abs(self._stamp - previous)
        return min(max(step, 1 / 120), 60.0) if step > 0 else 1 / 30


class Observation(NamedTuple):
    """A detection in the upright picture."""

    detection: Detection
    place: complex
    size: float
    """The box's diagonal."""
    tip: complex | None
    shaft: complex
    """The unit vector from the wrist back along the shaft, or 0 where that is not seen."""

    @classmethod
    def of(cls, detection: Detection, region: Region, roll: float) -> Observation:
        """Measure a detection in `region`, which has rolled clockwise by `roll` degrees."""
        (x1, y1, x2, y2), (left, top, width, height) = detection.box, region
        middle = complex(left + width / 2, top + height / 2)
        turn = cmath.rect(1 / width, -math.radians(roll))
        place = (complex(x1 + x2, y1 + y2) / 2 - middle) * turn
        size = math.hypot(x2 - x1, y2 - y1) / width + 1e-6
        tip, wrist, shaft = map(detection.keypoints.get, ('tip', 'wrist', 'shaft'))
        end = (complex(tip.x, tip.y) - middle) * turn if tip else None
        back = complex(shaft.x - wrist.x, shaft.y - wrist.y) * turn if wrist and shaft else 0j
        return cls(detection, place, size, end, back / abs(back) if abs(back) > size / 10 else 0j)

    def distance(self, other: Observation, shift: complex = 0j) -> float:
        """How far `other` lies from this one moved by `shift`, in box diagonals."""
        apart = abs(other.place - self.place - shift)
        if self.tip is not None and other.tip is not None:
            # Tips that differ set two apart, but tips that meet don't make them one.
            apart = max(apart, (2 * apart + abs(other.tip - self.tip - shift)) / 3)
        return 2 * apart / (self.size + other.size)


def turn_cost(one: complex, other: complex) -> float:
    """How much two shafts' directions differ. It is 0 if either is unknown."""
    return (cmath.phase(one / other) / TURN) ** 2 if one and other else 0.0


class Track:
    """An unbroken run of observations, and what they add up to."""

    def __init__(self, observation: Observation, confident: float) -> None:
        self.first = self.last = observation
        """`first` takes its shaft from the first observation that has one."""
        self.age = self.unseen = 0.0
        """Seconds in view, and since the last observation."""
        self.frames = self.disputed = 0
        """Its observations, and how many of the latest in a row were of another class."""
        self.shaft = self._velocity = 0j
        self.has_moved = self._is_strong = False
        self.companions: set[str] = set()
        """The ids of the instruments that were in view with it."""
        self.tools: Counter[str] = Counter()
        """How many of its observations named each tool type."""
        self.jaws, self.tool_vote = JawOrder(), Vote(TOOL_HALF_LIFE, TOOL_MAJORITY)
        self._class_vote = Vote(CLASS_HALF_LIFE)
        self._strong, self._began_askew = confident + 0.1, False
        self._add(observation)

    @property
    def is_real(self) -> bool:
        """Whether it is more than a flicker, or than a faint spot that never moves."""
        return self.age >= FLICKER and (self._is_strong or self.has_moved)

    def cost(self, observation: Observation) -> float:
        """How badly an observation fits, from 0 up."""
        found = observation.detection
        distance = self.last.distance(observation, self._velocity * min(self.unseen, 0.1))
        cost = min(turn_cost(self.shaft, observation.shaft), 1.6)
        if found.tool != 'unknown' and self.tools and not self.tools[found.tool]:
            cost += 0.7
        if found.instrument != self.instrument:
            # Dearer each time, so two tracks that changed places where they touch change back.
            return cost + distance / 0.3 + min(0.5 * (1 + self.disputed), 1.3)
        return cost + distance / (0.35 + 2 * min(self.unseen, 0.3))

    def extend(self, observation: Observation) -> None:
        """Take this frame's observation."""
        self._velocity += ((observation.place - self.last.place) / self.unseen - self._velocity) / 2
        self.has_moved |= abs(observation.place - self.first.place) > NEAR / 4
        self.age += min(self.unseen, 0.1)
        self._add(observation)

    def orient(self, oriented: bool) -> None:
        """If it came in while the way up was unknown, count it as coming in once that is known."""
        if not oriented:
            self._began_askew |= self.frames == 1
        elif self._began_askew:
            self.first, self._began_askew = self.last, False

    def _add(self, observation: Observation) -> None:
        found = observation.detection
        self._class_vote.cast(found.instrument, found.score, self.unseen)
        self.tool_vote.cast(
            found.tool, UNKNOWN_WEIGHT if found.tool == 'unknown' else 1, self.unseen
        )
        self.instrument: str = self._class_vote.winner
        self.last, self.unseen = observation, 0.0
        self.disputed = 0 if found.instrument == self.instrument else self.disputed + 1
        self.frames += 1
        self._is_strong |= found.score > self._strong
        self.shaft = self.shaft / 2 + observation.shaft if observation.shaft else self.shaft
        if self.shaft and (self.frames <= 3 or not self.first.shaft):
            self.first = self.first._replace(shaft=self.shaft)
        if found.tool != 'unknown':
            self.tools[found.tool] += 1


def associate(tracks: Sequence[Track], seen: Sequence[Observation]) -> dict[int, Track]:
    """Return the track that each observation continues, by its index, best fit first."""
    # The small charge for time unseen gives an observation to the fresher of two tracks.
    costs = [[t.cost(each) + min(t.unseen, 0.3) for t in tracks] for each in seen]
    return {row: tracks[column] for _, row, column in assign(costs, GATE)}


def follow(
    tracks: list[Track], seen: Sequence[Observation], step: float, confident: float
) -> list[Track]:
    """Move `tracks` on by one frame, and return those in view. Duplicates are dropped."""
    for track in tracks:
        track.unseen += step
    tracks[:] = [track for track in tracks if track.unseen <= MAX_UNSEEN]
    continued = associate(tracks, seen)
    in_view: list[Track] = []
    for index, track in continued.items():
        if not is_duplicate(seen[index], in_view, DUPLICATE / 2):
            track.extend(seen[index])
            in_view.append(track)
    for index, observation in enumerate(seen):
        if index not in continued and not is_duplicate(observation, in_view):
            tracks.append(Track(observation, confident))
            in_view.append(tracks[-1])
    return in_view


def is_duplicate(observation: Observation, tracks: list[Track], within: float = DUPLICATE) -> bool:
    """Whether it lies on the instrument of one of `tracks`."""
    return any(track.last.distance(observation) < within for track in tracks)
