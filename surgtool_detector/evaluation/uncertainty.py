"""How unsure a model is of a frame, judged with no labels."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from surgtool_detector.core.records import Detection
from surgtool_detector.evaluation.keypoints import TOLERANCES

_CLEAR_SCORE = 0.35
"""A score this far from the threshold leaves no doubt to speak of."""
_TIE_BREAK = 0.01
"""Frames with no other doubt are still ranked, by their scores."""


class Doubt(NamedTuple):
    """One reason to be unsure. A frame's uncertainty is the sum of the weights, each 0 to 1."""

    weight: float
    reason: str


def doubts(
    found: Sequence[Detection],
    threshold: float,
    has_tips: bool,
    width: int,
    ids_before: Collection[str] | None,
) -> Iterator[Doubt]:
    """Yield scores near `threshold`, unsure tips, and ids that came or went since the last frame.

    `width` is the frame's. `ids_before` is None for a frame that follows on from no other.
    """
    ids = set()
    for each in found:
        name, nearness = each.id or each.instrument, 1 - abs(each.score - threshold) / _CLEAR_SCORE
        yield Doubt(max(nearness, _TIE_BREAK * (1 - each.score)), f'{name} scores {each.score:.2f}')
        if each.score < threshold:
            continue
        ids.add(each.id)
        if tip := each.keypoints.get('tip'):
            weight = min(tip.sigma / (TOLERANCES['tip'] * width), 1)
            yield Doubt(weight, f'the tip of {name} has a sigma of {tip.sigma:.0f} px')
        elif has_tips:
            yield Doubt(1, f'the tip of {name} is not seen')
    if ids_before is not None:
        for name in sorted(ids.symmetric_difference(ids_before) - {''}):
            yield Doubt(1, f'{name} is {"new" if name in ids else "lost"}')
