"""Telling the labels that a person has corrected and accepted from those that a model wrote."""

import logging
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection, LabelledFrame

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


def check_same_labels(
    folder: Path, cvat: Iterable[LabelledFrame], table: Iterable[LabelledFrame]
) -> None:
    """Refuse a folder whose CVAT file and table differ, since either may hold the corrections."""

    def labels(frames: Iterable[LabelledFrame]) -> dict[Path, list[Detection]]:
        return {f.source: [replace(each, id='') for each in f.instruments] for f in frames}

    if labels(cvat) != labels(table):
        raise SurgtoolError(
            f'{folder}: {TABLE} and the CVAT file differ; name the one that you corrected, '
            f'as in {shlex.quote(str(folder / TABLE))}'
        )


def accepted_frames(table: Path, reviews: Mapping[Key, Sequence[str]]) -> list[Key]:
    """The frames that count, given their `review` cells: all of them, if none is marked."""
    if {ACCEPTED, PENDING}.isdisjoint(c.casefold() for cells in reviews.values() for c in cells):
        return list(reviews)
    accepted = [key for key, cells in reviews.items() if is_accepted(cells)]
    if not accepted:
        command = shlex.join(['surgtool', 'label', str(table.parent)])
        cure = f'accept them in `{command}`, or delete the column {REVIEW}'
        raise SurgtoolError(f'{table}: none of its frames is accepted yet; {cure}')
    if waiting := len(reviews) - len(accepted):
        log.warning(f'{table}: left out {waiting} frames that are not accepted yet')
    return accepted
