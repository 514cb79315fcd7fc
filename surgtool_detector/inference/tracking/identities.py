"""What is known of each instrument, and which track is which of them."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Collection, Sequence
from itertools import count
from typing import NamedTuple

from surgtool_detector.inference.tracking.motion import FLICKER, NEAR, Track, turn_cost

DOUBT = 0.3
"""Seconds for which a track with no clear id is withheld, before it gets a new id."""
GATE, MARGIN = 2.5, 0.5
"""A track takes an id if that costs less than the gate, and any rival at least the margin more."""
MAX_REMEMBERED = 32


class Sighting(NamedTuple):
    """Where an instrument was, and the direction of its shaft, as in an `Observation`."""

    place: complex
    shaft: complex


class Identity:
    """An id, and the record of the instrument that it names. A further id has a `founder`."""

    def __init__(self, instrument: str, name: str, founder: Track | None = None) -> None:
        self.instrument, self.name, self.founder = instrument, name, founder
        self.holder: Track | None = None
        self.seconds_seen, self.has_moved = 0.0, False
        self.sightings: deque[Sighting] = deque(maxlen=12)
        """Where its latest tracks began and ended."""
        self.tools: Counter[str] = Counter()
        self.companions: set[str] = set()
        """The ids that were in view at the same time, and so name other instruments."""

    def cost(self, track: Track) -> float:
        """How unlike this instrument a track is, by where and how it came in, and by its tool."""
        # What was seen briefly and never moved may be a false positive: look for it only there.
        is_spot = self.founder and not self.has_moved and self.seconds_seen < 10
        near, most = (NEAR / 5, GATE) if is_spot else (NEAR, 1.5)
        place, shaft = track.first.place, track.first.shaft
        cost = min(
            (
                min(abs(s.place - place) / near, most) + turn_cost(s.shaft, shaft)
                for s in self.sightings
            ),
            default=GATE,
        )
        for tool, frames in track.tools.items():
            if self.tools[tool] < 0.02 * self.tools.total():
                # The model often takes one grasper for another, and seldom for scissors.
                cuts = 'scissors' in (tool, self.tools.most_common(1)[0][0])
                cost += (3 if cuts else 1.1) * frames / track.tools.total()
        if not self.founder and self.seconds_seen < 1:  # So far it may have been a false positive.
            cost = min(cost, GATE - MARGIN)
        return cost + 1.2 * track.frames * (track.instrument != self.instrument)

    def fits(self, track: Track) -> bool:
        """Whether its holder is still of its class, or else has the shaft that it had."""
        if track.instrument == self.instrument:
            return True
        known = self.sightings[-1].shaft if self.seconds_seen > 2 and self.sightings else 0j
        return bool(known and track.shaft) and turn_cost(known, track.shaft) < 1

    def yields_to(self, track: Track, cut: bool) -> bool:
        """Whether it may pass to `track`. But for a `cut`, one just missed has not gone far."""
        if not (holder := self.holder) or holder.unseen > FLICKER:
            return True
        if holder.unseen > track.age:
            return cut or not holder.is_real or abs(holder.last.place - track.last.place) < NEAR
        return track.is_real and not holder.is_real and holder.age >= FLICKER

    def record(self, track: Track, step: float, oriented: bool) -> None:
        """Take note of its holder's latest observation."""
        self.seconds_seen += min(step, FLICKER)
        self.has_moved |= track.has_moved
        self.companions |= track.companions
        if (found := track.last.detection).tool != 'unknown':
            self.tools[found.tool] += 1
        if oriented and found.instrument == self.instrument:
            if not self.sightings or self.sightings[-2].place != track.first.place:
                self.sightings += [Sighting(track.first.place, track.first.shaft)] * 2
            self.sightings[-1] = Sighting(track.last.place, track.shaft)


class Identities:
    """Names a class's first instrument by the class, and further ones `name_2`, `name_3`."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._all = [Identity(name, name) for name in classes]
        self.held: dict[Track, Identity] = {}

    def update(self, tracks: list[Track], step: float, oriented: bool) -> None:
        """Bring `held` up to date with the live tracks. `oriented`: the way up is known."""
        in_view = [track for track in tracks if not track.unseen]
        opening = not (self.held or any(each.seconds_seen for each in self._all))
        for track, identity in list(self.held.items()):
            if track not in tracks or (oriented and not identity.fits(track)):
                self._release(track)
            elif track.is_real and not track.unseen:
                identity.record(track, step, oriented)
                for other in in_view:
                    if other is track or identity.name in other.companions:
                        continue
                    # A brief neighbour may be a second box on this instrument.
                    if track.last.distance(other.last) > (0 if other.is_real else 1):
                        other.companions.add(identity.name)
        if waiting := [t for t in in_view if t not in self.held or self.held[t].founder is t]:
            cut = len(self.held) > 1 and all(track.frames == 1 for track in in_view)
            self._name(waiting, tracks, oriented, opening, cut)

    def lend(self, track: Track, taken: Collection[str], oriented: bool) -> str:
        """Return an id for a low-score track, and record nothing."""
        own = self._clear_choice(track) if oriented else None
        return own.name if own and own.name not in taken else self._new_name(track, taken)

    def _name(
        self, waiting: list[Track], tracks: list[Track], oriented: bool, opening: bool, cut: bool
    ) -> None:
        """Give each track that has no id, or only a new one, the id that is clearly its own.

        `opening`: no instrument has been seen yet. `cut`: every track has just begun.
        """
        for track in sorted(waiting, key=lambda t: min(self._costs(t).values(), default=GATE)):
            own = self._clear_choice(track) if oriented else None
            if own and own.yields_to(track, cut):
                if own.holder and own.holder.unseen:  # It goes on as `track`.
                    tracks.remove(own.holder)
                self._give(own, track)
            elif track in self.held or (own and own.holder and own.holder.unseen):
                continue  # It keeps its new id, or waits to see if the missed one comes back.
            elif opening or track.age >= DOUBT:
                self._all.append(Identity(track.instrument, self._new_name(track), track))
                self._give(self._all[-1], track)
        absent = [each for each in self._all if each.founder and not each.holder]
        if len(absent) > MAX_REMEMBERED:
            self._all.remove(min(absent, key=lambda each: each.seconds_seen))

    def _costs(self, track: Track) -> dict[Identity, float]:
        """The instruments that a track could be, oldest first, and what each costs."""
        return {
            each: each.cost(track)
            for each in self._all
            if each.name not in track.companions and each.holder is not track
            if not (each.holder and each.holder.is_real and not each.holder.unseen)
        }

    def _clear_choice(self, track: Track) -> Identity | None:
        # An instrument that is often in view is the likelier one to come back.
        costs = self._costs(track).items()
        ranks = {i: cost - 0.2 * math.log1p(i.seconds_seen) for i, cost in costs if cost < GATE}
        close = [i for i, rank in ranks.items() if rank < min(ranks.values()) + MARGIN]
        # Two that were never in view together may be one instrument. Then the older id is its own.
        alone = (
            i.instrument == track.instrument and i.name not in close[0].companions for i in close
        )
        return close[0] if close and all(alone) else None

    def _give(self, identity: Identity, track: Track) -> None:
        if identity.holder:
            del self.held[identity.holder]
        if track in self.held:  # Its stopgap id stays taken, and fits nobody.
            self.held[track].sightings.clear()
            self._release(track)
        identity.holder, self.held[track] = track, identity

    def _release(self, track: Track) -> None:
        identity = self.held.pop(track)
        identity.holder = None
        if identity.founder is track and not track.is_real:
            self._all.remove(identity)

    def _new_name(self, track: Track, taken: Collection[str] = ()) -> str:
        used = {*taken, *(each.name for each in self._all)}
        return next(name for n in count(2) if (name := f'{track.instrument}_{n}') not in used)
