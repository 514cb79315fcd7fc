"""A label table's `review` column, which tells the frames that a person accepted from the rest."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from surgtool_detector.core.errors import SurgtoolError

log = logging.getLogger(__name__)

TABLE = 'labels.csv'
"""The table's name in a folder of frames to correct."""
REVIEW, ACCEPTED, PENDING = 'review', 'accepted', 'pending'
_MARK = re.compile(f'(^|[,;\t])[ "]*({ACCEPTED}|{PENDING})[ "]*([,;\t\r]|$)'.encode(), re.I | re.M)

Key = TypeVar('Key')


def is_accepted(cells: Iterable[str]) -> bool:
    """Whether a frame with these `review` cells is a label. A row added by hand may be blank."""
    return {cell.casefold() for cell in cells if cell} == {ACCEPTED}


def is_under_review(table: Path) -> bool:
    """Whether `surgtool label` has marked a table, judged without parsing it."""
    return table.is_file() and bool(_MARK.search(table.read_bytes()))


def accepted_frames(table: Path, reviews: Mapping[Key, Sequence[str]]) -> list[Key]:
    """The frames that count, given their `review` cells: all of them, if none is marked."""
    if {ACCEPTED, PENDING}.isdisjoint(c.casefold() for cells in reviews.values() for c in cells):
        return list(reviews)
    accepted = [key for key, cells in reviews.items() if is_accepted(cells)]
    cure = f'accept them in `surgtool label {table.parent}`, or delete the column {REVIEW}'
    if not accepted:
        raise SurgtoolError(f'{table}: none of its frames is accepted yet; {cure}')
    if waiting := len(reviews) - len(accepted):
        log.warning(f'{table}: left out {waiting} frames that are not accepted yet')
    return accepted
