"""One stream's detections in, the same detections with lasting ids out."""

from collections.abc import Sequence

from surgtool_detector.core.records import Detection
from surgtool_detector.inference.tracking.clock import Clock
from surgtool_detector.inference.tracking.motion import (
    ECHO,
    LIFETIME,
    Sighting,
    Track,
    associate,
    sightings,
)
from surgtool_detector.inference.tracking.roster import Roster

DOORSTEP = 0.15
"""Within this share of the picture from where an arm left, a newcomer is first taken for it."""


class Tracker:
    """Gives ids, overrules a passing wrong class, and drops duplicates. It never moves a box.

    `mirrored` lists the pairs of classes that differ only by side. Detections that score under
    `confident` borrow ids that are free, and leave no trace.
    """

    def __init__(
        self, classes: Sequence[str], mirrored: Sequence[tuple[str, str]], confident: float
    ) -> None:
        self._classes, self._confident = tuple(classes), confident
        self._opposite = {a: b for pair in mirrored for a, b in (pair, pair[::-1])}
        self.reset()

    def reset(self) -> None:
        """Forget every instrument, as for a new stream."""
        self._clock = Clock()
        self._tracks: list[Track] = []
        self._rosters = {
            name: Roster(name, self._confident, reserved=self._classes) for name in self._classes
        }

    def update(
        self, detections: Sequence[Detection], size: tuple[int, int], stamp: float | None = None
    ) -> list[Detection]:
        """Name one frame's detections, best first. `size` is its width and height."""
        step = self._clock.step(stamp)
        self._tracks = [track for track in self._tracks if track.unseen <= LIFETIME]
        for track in self._tracks:
            track.unseen += step
        ranked = sorted(detections, key=lambda detection: -detection.score)
        sure = [detection for detection in ranked if detection.score >= self._confident]

        seen, cut = self._follow(sightings(sure, size))
        ids: dict[Track, str] = {}
        for name, roster in self._rosters.items():
            ids |= roster.update([t for t in self._tracks if t.instrument == name], step, cut)
        # A newcomer whose place and class disagree waits a frame: either id could be the wrong arm.
        named = [_named(t.last, t.instrument, ids[t]) for t in seen if t.age or not t.disputed]
        if len(sure) < len(ranked):
            named += self._lend_ids(sightings(ranked[len(sure) :], size), seen, ids)
        return sorted(named, key=lambda detection: -detection.score)

    def _follow(self, found: list[Sighting]) -> tuple[list[Track], bool]:
        """Return this frame's tracks, and whether none goes back to an earlier frame."""
        continued = associate(self._tracks, found)
        for index, track in continued.items():
            track.extend(found[index])
        seen = list(continued.values())
        for index, sighting in enumerate(found):
            if index not in continued and not _echoes(sighting, seen):
                seen.append(Track(sighting, self._expectation(sighting)))
                self._tracks.append(seen[-1])
        return seen, not continued

    def _expectation(self, sighting: Sighting) -> dict[str, float]:
        """Votes that outweigh one frame, for the other arm if this is where that one left."""
        own = sighting.best.instrument
        other = self._opposite.get(own)
        if other is None:
            return {}
        to_own, to_other = (self._rosters[n].nearest_absent(sighting.centre) for n in (own, other))
        return {other: 1.5 * sighting.best.score} if to_other < DOORSTEP < to_own / 2 else {}

    def _lend_ids(
        self, found: list[Sighting], seen: list[Track], ids: dict[Track, str]
    ) -> list[Detection]:
        """Name doubtful sightings: after a missed track that they fit, or else with a free id."""
        found = [sighting for sighting in found if not _echoes(sighting, seen)]
        resumed = associate([track for track in ids if track.unseen], found)
        taken = {ids[track] for track in (*seen, *resumed.values())}
        named = []
        for index, sighting in enumerate(found):
            if track := resumed.get(index):
                named.append(_named(sighting, track.instrument, ids[track]))
            else:
                instrument = sighting.best.instrument
                lent = self._rosters[instrument].lend(sighting.centre, taken)
                taken.add(lent)
                named.append(_named(sighting, instrument, lent))
        return named


def _echoes(sighting: Sighting, tracks: list[Track]) -> bool:
    return any(track.last.distance(sighting) < ECHO for track in tracks)


def _named(sighting: Sighting, instrument: str, name: str) -> Detection:
    reading = sighting.readings.get(instrument, sighting.best)
    return Detection(instrument, reading.box, reading.keypoints, reading.score, name)
