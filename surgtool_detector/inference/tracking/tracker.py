"""One stream's detections in, the same detections with lasting ids out.

It tracks by detection, as SORT and ByteTrack do. For each frame:

1. Confident detections that show one object under several classes merge into one observation.
2. The Hungarian method assigns observations to tracks, by distance from a constant-velocity
   prediction plus a cost for another class. One that is left over starts a track.
3. A track's class is a fading vote of its observations, which overrules a passing wrong side.
4. Each class's `IdPool` names its tracks. Ids outlive tracks, and re-identification is by place.
5. Low-score detections borrow the id of a missed track, or a free one, and change no state.
6. Each track's `JawOrder` names a jaw that is seen alone.
"""

from collections.abc import Sequence
from dataclasses import replace

from surgtool_detector.core.records import Detection
from surgtool_detector.inference.tracking.id_pool import IdPool
from surgtool_detector.inference.tracking.motion import (
    DUPLICATE,
    MAX_UNSEEN,
    Clock,
    Observation,
    Track,
    associate,
    observations,
)

REENTRY_RADIUS = 0.15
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
        self._pools = {
            name: IdPool(name, self._confident, reserved=self._classes) for name in self._classes
        }

    def update(
        self, detections: Sequence[Detection], size: tuple[int, int], stamp: float | None = None
    ) -> list[Detection]:
        """Name one frame's detections, best first. `size` is its width and height."""
        step = self._clock.step(stamp)
        self._tracks = [track for track in self._tracks if track.unseen <= MAX_UNSEEN]
        for track in self._tracks:
            track.unseen += step
        ranked = sorted(detections, key=lambda detection: -detection.score)
        sure = [detection for detection in ranked if detection.score >= self._confident]

        seen, cut = self._follow(observations(sure, size))
        ids: dict[Track, str] = {}
        for name, pool in self._pools.items():
            ids |= pool.update([t for t in self._tracks if t.instrument == name], step, cut)
        # A newcomer whose place and class disagree waits a frame: either id could be the wrong arm.
        ready = [track for track in seen if track.age or not track.disputed]
        named = [t.jaws.ordered(_named(t.last, t.instrument, ids[t])) for t in ready]
        if len(sure) < len(ranked):
            named += self._lend_ids(observations(ranked[len(sure) :], size), seen, ids)
        return sorted(named, key=lambda detection: -detection.score)

    def _follow(self, found: list[Observation]) -> tuple[list[Track], bool]:
        """Return this frame's tracks, and whether none goes back to an earlier frame."""
        continued = associate(self._tracks, found)
        for index, track in continued.items():
            track.extend(found[index])
        seen = list(continued.values())
        for index, observation in enumerate(found):
            if index not in continued and not _duplicates(observation, seen):
                seen.append(Track(observation, self._prior_votes(observation)))
                self._tracks.append(seen[-1])
        return seen, not continued

    def _prior_votes(self, observation: Observation) -> dict[str, float]:
        """Votes that outweigh one frame, for the other arm if this is where that one left."""
        own = observation.best.instrument
        other = self._opposite.get(own)
        if other is None:
            return {}
        to_own, to_other = (self._pools[n].nearest_absent(observation.centre) for n in (own, other))
        return (
            {other: 1.5 * observation.best.score} if to_other < REENTRY_RADIUS < to_own / 2 else {}
        )

    def _lend_ids(
        self, found: list[Observation], seen: list[Track], ids: dict[Track, str]
    ) -> list[Detection]:
        """Name low-score observations: after a missed track that they fit, or with a free id."""
        found = [observation for observation in found if not _duplicates(observation, seen)]
        resumed = associate([track for track in ids if track.unseen], found)
        taken = {ids[track] for track in (*seen, *resumed.values())}
        named = []
        for index, observation in enumerate(found):
            if track := resumed.get(index):
                detection = _named(observation, track.instrument, ids[track])
                named.append(track.jaws.ordered(detection, remember=False))
            else:
                instrument = observation.best.instrument
                lent = self._pools[instrument].lend(observation.centre, taken)
                taken.add(lent)
                named.append(_named(observation, instrument, lent))
        return named


def _duplicates(observation: Observation, tracks: list[Track]) -> bool:
    return any(track.last.distance(observation) < DUPLICATE for track in tracks)


def _named(observation: Observation, instrument: str, name: str) -> Detection:
    detection = observation.by_class.get(instrument, observation.best)
    return replace(detection, instrument=instrument, id=name)
