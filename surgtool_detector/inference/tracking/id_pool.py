"""The ids of one class, and which track holds each."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from itertools import count

from surgtool_detector.inference.tracking.motion import Track

HOLD = 0.15
"""Seconds for which a missed instrument's id is kept from one that appears elsewhere."""
MEMORY = 60.0
"""A further instrument is remembered for this many times as long as it was seen with the rest."""
MAX_EVIDENCE = 10.0
FIRM = 0.5
"""With this much evidence, an id lasts for as long as its instrument stays in view."""
MOVED = 0.05
"""The share of the picture that a track must travel to be more than a spot in the background."""
LOW_MARGIN = 0.1
"""Only a track that never scored this much over the threshold can be a false positive."""
CLEARLY_NEARER = 0.6
"""A returning instrument takes an id if it is at most this share as far from it as from others."""


@dataclass(eq=False, slots=True)
class Identity:
    """An id, with what is known of the instrument that bears it."""

    number: int
    holder: Track | None = None
    places: tuple[complex, ...] = ()
    """Where it last came in, and where it was last seen."""
    evidence: float = 0.0
    """Seconds for which this many instruments of the class were in view at once. It fades."""
    firm: bool = False

    @property
    def established(self) -> bool:
        """Whether it stands for an instrument of its own, rather than being a stopgap."""
        return self.number == 1 or self.evidence > 0

    def distance(self, place: complex) -> float:
        """How far a place is from where this instrument comes and goes."""
        return min((abs(place - known) for known in self.places), default=1.0)


class IdPool:
    """Gives the class's name to its first instrument, and `name_2`, `name_3` to further ones."""

    def __init__(self, instrument: str, confident: float, reserved: Collection[str]) -> None:
        self._instrument, self._confident, self._reserved = instrument, confident, reserved
        self._identities = [Identity(1)]

    def update(self, tracks: list[Track], step: float, cut: bool) -> dict[Track, str]:
        """Name the class's live tracks. After a `cut`, those that are unseen hold no id back."""
        for identity in self._identities:
            if identity.holder not in tracks:
                identity.holder = None
            identity.firm |= identity.evidence >= FIRM
            if not (identity.firm and identity.holder):
                identity.evidence = max(0.0, identity.evidence - step / MEMORY)
        self._identities = [i for i in self._identities if i.established or i.holder]
        seen = [track for track in tracks if not track.unseen]
        established = [i.holder for i in self._identities if i.established]
        waiting = [track for track in seen if track not in established]
        # Twice, because one track's claim can leave a single choice for another.
        for _ in range(2):
            waiting = [track for track in waiting if not self._claim(track, cut)]
        for track in waiting:
            if all(identity.holder is not track for identity in self._identities):
                self._identities.append(Identity(self._spare_number(()), track))
        self._remember(seen, step)
        return {i.holder: self._name(i.number) for i in self._identities if i.holder}

    def lend(self, place: complex, taken: Collection[str]) -> str:
        """Return an id for a doubtful detection, for this frame only."""
        free = [
            identity
            for identity in self._identities
            if identity.established
            and not (
                identity.holder and identity.holder.confirmed and identity.holder.unseen < HOLD
            )
            and self._name(identity.number) not in taken
        ]
        identity = _clear_choice(free, place)
        return self._name(identity.number if identity else self._spare_number(taken))

    def nearest_absent(self, place: complex) -> float:
        """How far a place is from where an instrument that is out of view comes and goes."""
        absent = (i for i in self._identities if not i.holder or i.holder.unseen)
        return min((identity.distance(place) for identity in absent), default=1.0)

    def _claim(self, track: Track, cut: bool) -> bool:
        """Give a track an established id, if one is clearly its own."""
        free = [i for i in self._identities if i.established and self._yields(i.holder, track, cut)]
        chosen = _clear_choice(free, track.entry)
        if chosen is None:
            return False
        displaced = chosen.holder
        self._identities = [i for i in self._identities if i.holder is not track]
        chosen.holder = track
        if displaced and not displaced.unseen:
            self._identities.append(Identity(self._spare_number(()), displaced))
        return True

    def _yields(self, holder: Track | None, track: Track, cut: bool) -> bool:
        if holder is None or self._dominates(track, holder):
            return True
        if not holder.unseen or track.age > holder.unseen:  # They were in view together.
            return False
        return cut or not holder.confirmed or holder.unseen > HOLD

    def _dominates(self, track: Track, other: Track) -> bool:
        """Whether `other` looks false beside `track`: it never moved, nor scored nearly as well."""
        if other.confirmed and (not track.confirmed or other.peak > self._confident + LOW_MARGIN):
            return False
        if track.reclassified or other.travelled > MOVED:
            return False
        return track.peak - self._confident > 3 * (other.peak - self._confident)

    def _remember(self, seen: list[Track], step: float) -> None:
        solid = [t for t in seen if t.confirmed and not any(self._dominates(o, t) for o in seen)]
        beyond_doubt = sum(not (track.disputed or track.reclassified) for track in solid)
        self._identities.sort(key=lambda identity: identity.number)
        for rank, identity in enumerate(self._identities, 1):
            if identity.holder and identity.holder in solid:
                identity.places = identity.holder.entry, identity.holder.last.centre
                if beyond_doubt >= rank:
                    identity.evidence = min(identity.evidence + step, MAX_EVIDENCE)

    def _spare_number(self, taken: Collection[str]) -> int:
        used = {identity.number for identity in self._identities}
        return next(
            number
            for number in count(2)
            if number not in used
            and self._name(number) not in taken
            and self._name(number) not in self._reserved
        )

    def _name(self, number: int) -> str:
        return self._instrument if number == 1 else f'{self._instrument}_{number}'


def _clear_choice(identities: list[Identity], place: complex) -> Identity | None:
    """Return the only identity, or the one that comes and goes clearly nearest to a place."""
    if len(identities) < 2:
        return identities[0] if identities else None
    first, second, *_ = sorted(identities, key=lambda identity: identity.distance(place))
    return first if first.distance(place) < CLEARLY_NEARER * second.distance(place) else None
