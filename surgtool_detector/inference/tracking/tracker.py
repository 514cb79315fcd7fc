"""One stream's detections in, the same detections with lasting ids out.

An id never names another instrument, and comes back to its own as soon as that is clear. For each
frame:

1. `motion` turns the confident detections upright, and links them into tracks by optimal
   assignment: by place, shaft direction, tool and class. It drops duplicates.
2. `identities` keeps a record of each instrument: where and at what angle it came and went, its
   tool, and which others were in view with it. A new track takes the id whose record clearly fits
   it best. If that is in doubt it is withheld for a moment, and then gets a new id, which it
   exchanges for its own once the doubt is gone. While the way up is unknown, no id changes hands.
3. Low-score detections form tracks of their own, which borrow free ids and leave no record.
4. Each track's `JawOrder` names a jaw that is seen alone, and its `Vote` steadies the tool type.
"""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from operator import attrgetter

from surgtool_detector.core.geometry import Region
from surgtool_detector.core.records import Detection
from surgtool_detector.inference.tracking.identities import Identities
from surgtool_detector.inference.tracking.motion import (
    MAX_UNSEEN,
    Clock,
    Observation,
    Track,
    associate,
    follow,
    is_duplicate,
)

_Names = dict[Track, tuple[str, str]]
"""Each track's class and id."""
_SCORE = attrgetter('score')


class Tracker:
    """Gives ids, overrules a passing wrong class or tool type, and drops duplicates.

    It never moves a box. Detections that score under `confident` change nothing for the rest.
    """

    def __init__(self, classes: Sequence[str], confident: float) -> None:
        self._classes, self._confident = tuple(classes), confident
        self.reset()

    def reset(self) -> None:
        """Forget every instrument, as for a new stream."""
        self._clock, self._step, self._roll = Clock(), 0.0, 0.0
        self._tracks: list[Track] = []
        self._faint: list[Track] = []
        self._loans: _Names = {}
        self._identities = Identities(self._classes)

    def update(
        self,
        detections: Sequence[Detection],
        region: Region,
        stamp: float | None = None,
        roll: float | None = 0.0,
    ) -> list[Detection]:
        """Name the detections in a frame's `region`, best first.

        `roll` is how far the picture has turned clockwise, in degrees, or None if that is unknown.
        """
        before, self._step, oriented = self._step, self._clock.step(stamp), roll is not None
        # One long step is a gap, which ends the tracks. In a row, they are a slow stream.
        step = MAX_UNSEEN / 2 if min(before, self._step) > MAX_UNSEEN / 2 else self._step
        if roll is not None:
            if abs(math.remainder(roll - self._roll, 360)) > 30:  # The tracks were not upright.
                self._tracks, self._faint = [], []
            self._roll = roll
        sure: list[Observation] = []
        faint: list[Observation] = []
        for each in sorted(detections, key=_SCORE, reverse=True):
            group = sure if each.score >= self._confident else faint
            group.append(Observation.of(each, region, self._roll))

        in_view = follow(self._tracks, sure, step, self._confident)
        for track in in_view:
            track.orient(oriented)
        self._identities.update(self._tracks, step, oriented)
        held = {track: (i.instrument, i.name) for track, i in self._identities.held.items()}
        names = {track: held[track] for track in in_view if track in held}
        if faint or self._faint:
            faint = [each for each in faint if not is_duplicate(each, in_view)]
            names |= self._lend(follow(self._faint, faint, step, self._confident), held, oriented)
        named = [_named(track, *name) for track, name in names.items()]
        return sorted(named, key=_SCORE, reverse=True)

    def _lend(self, faint: list[Track], held: _Names, oriented: bool) -> _Names:
        """Name low-score tracks: after a missed track that they fit, or as they were, or anew."""
        missed = associate([track for track in held if track.unseen], [t.last for t in faint])
        loans = {faint[index]: held[track] for index, track in missed.items()}
        for index, track in missed.items():
            faint[index].jaws, faint[index].tool_vote = copy(track.jaws), copy(track.tool_vote)
        taken = {name for _, name in held.values()}
        for track, (instrument, name) in self._loans.items():
            lasts = track in self._faint and track.instrument == instrument
            if lasts and track not in loans and name not in taken:
                loans[track] = instrument, name
                taken.add(name)
        for track in faint:
            if track not in loans:
                loans[track] = track.instrument, self._identities.lend(track, taken, oriented)
                taken.add(loans[track][1])
        self._loans = loans
        return {track: loans[track] for track in faint}


def _named(track: Track, instrument: str, name: str) -> Detection:
    """A track's latest detection, as it is published."""
    found, tool = track.last.detection, track.tool_vote.winner
    return track.jaws.ordered(replace(found, instrument=instrument, id=name, tool=tool))
