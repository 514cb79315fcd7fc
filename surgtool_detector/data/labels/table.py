"""The label table: one CSV layout for labels and for detections."""

import csv
import filecmp
import logging
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.files import replacing, set_aside
from surgtool_detector.core.records import KEYPOINTS, Detection, LabelledFrame, Point
from surgtool_detector.data.labels.parsing import check_one_reading, checked, number
from surgtool_detector.data.labels.skeleton import make_label
from surgtool_detector.data.paths import named_path, read_text

log = logging.getLogger(__name__)

_BOX = ('x1', 'y1', 'x2', 'y2')
_POINTS = tuple(f'{name}_{axis}' for name in KEYPOINTS for axis in 'xy')
_REQUIRED = ('source', 'frame', 'instrument', *_BOX)
COLUMNS = (*_REQUIRED, 'tip_x', 'tip_y', 'id', 'score')
_READ = (*_REQUIRED, *_POINTS, 'id', 'score', 'tool')
_HIDDEN = 'hidden'

_DELIMITERS = ',;\t'
_LINES_ABOVE_HEADER = 20
_LONGEST_HEADER = 100_000
"""Characters. The csv module raises on a cell that is much longer."""
_FRAME = re.compile('([0-9]{1,12})([.,]00?)?')
"""Not `1.000`, which is a thousand in much of the world."""
_FORMULA = re.compile(r"'*[=+\-@]")
"""Text that a spreadsheet would run. It is written behind an apostrophe, and read without it."""


def read_table(path: Path, *, labels: bool = True) -> list[LabelledFrame]:
    """The frames that have a row, in the order of their first.

    With `labels`, sources must exist, boxes must have an area, and scores are not read.
    """

    @cache
    def source_at(name: str) -> Path:
        source = named_path(path.parent, name).resolve()
        if labels and not source.exists():
            raise SurgtoolError(f'the source {source} does not exist')
        return source

    frames: dict[tuple[Path, int], list[Detection]] = {}
    for line, row in _rows(path):
        with located(f'{path}, line {line}'):
            if not row['source']:
                raise SurgtoolError('source is missing')
            if not (frame := _FRAME.fullmatch(row['frame'])):
                raise SurgtoolError(f'frame is {row["frame"]!r}, not a plain whole number from 0')
            found = frames.setdefault((source_at(_text(row['source'])), int(frame[1])), [])
            if any(row[column] for column in ('instrument', *_BOX, *_POINTS)):
                found.append(_detection(row, labels))
    return [LabelledFrame(source, frame, tuple(found)) for (source, frame), found in frames.items()]


@contextmanager
def table_writer(
    path: Path, *, positions: bool = False
) -> Iterator[Callable[[Path, int, Sequence[Detection]], None]]:
    """Yield `write(source, frame, detections)`. The table appears when the block ends.

    `positions` adds the columns x, y and z. A different table at `path` may hold corrections, so
    it is kept under another name.
    """
    columns = (*COLUMNS, 'x', 'y', 'z') if positions else COLUMNS

    @cache
    def name_of(source: Path) -> str:
        return _cell(Path(os.path.relpath(source.resolve(), path.parent.resolve())).as_posix())

    def write(source: Path, frame: int, detections: Sequence[Detection]) -> None:
        place = (name_of(source), frame)
        if not detections:
            writer.writerow((*place, *[''] * (len(columns) - len(place))))
        for each in detections:
            box = [round(float(side), 2) for side in each.box]
            tip = [round(float(part), 2) for part in each.tip] if each.tip else ['', '']
            score = round(float(each.score), 6)
            row = [*place, _cell(each.instrument), *box, *tip, _cell(each.id), score]
            if positions:
                row += [f'{part:.6f}' for part in each.position.xyz] if each.position else [''] * 3
            writer.writerow(row)

    with replacing(path) as scratch:
        with scratch.open('w', encoding='utf-8', newline='') as file:
            writer = csv.writer(file, lineterminator='\n')
            writer.writerow(columns)
            yield write
        if path.is_file() and not filecmp.cmp(path, scratch, shallow=False):
            log.warning(f'kept the earlier {path} as {set_aside(path).name}')


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that isn't blank, by column, with its line number."""
    lines = [f'{line}\n' for line in read_text(path).split('\n')]
    start, delimiter, header = _header(path, lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                with located(f'{path}, line {line}'):
                    row = _row(header, cells, delimiter)
                yield line, row
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise SurgtoolError(f'{path}, line {line}: not a valid CSV row: {error}') from error


def _row(header: list[str], cells: list[str], delimiter: str) -> dict[str, str]:
    if any(cells[len(header) :]):
        raise SurgtoolError(f'{len(cells)} cells, but the header has {len(header)}')
    row = dict.fromkeys(_READ, '') | dict(zip(header, cells, strict=False))
    if delimiter == ';':  # The mark of a country where 1.234 may be over a thousand.
        for column in (*_BOX, *_POINTS):
            check_one_reading(row[column], column, '.')
    return row


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter that it uses, and its column names."""
    missing = list(_REQUIRED)
    for place, line in enumerate(lines[:_LINES_ABOVE_HEADER], 1):
        for delimiter in _DELIMITERS:
            cells = next(
                csv.reader([line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True)
            )
            names = [re.sub(r'[\s-]+', '_', cell.strip().lower()) for cell in cells]
            points_only = set(names).isdisjoint(_BOX) and not set(names).isdisjoint(_POINTS)
            given = [*names, *_BOX] if points_only else names
            missing = min(missing, [name for name in _REQUIRED if name not in given], key=len)
            if not missing:
                if twice := [name for name in _READ if names.count(name) > 1]:
                    raise SurgtoolError(f'{path}, line {place}: two columns are called {twice[0]}')
                return place, delimiter, names
    raise SurgtoolError(
        f'{path}: no column {", ".join(missing)}; the header must have {",".join(_REQUIRED)}'
    )


def _detection(row: dict[str, str], is_label: bool) -> Detection:
    if not row['instrument']:
        raise SurgtoolError('the row has a box or a point but no instrument')
    box = None
    if any(row[side] for side in _BOX):
        x1, y1, x2, y2 = (number(row[side], side) for side in _BOX)
        box = x1, y1, x2, y2
        if is_label or x2 < x1 or y2 < y1:  # A detector may clip a box to nothing at the edge.
            checked(box)
    points = {name: _point(row, name) for name in KEYPOINTS if row[f'{name}_x'] or row[f'{name}_y']}
    score = number(row['score'], 'score') if row['score'] and not is_label else 1.0
    if not 0 <= score <= 1:
        raise SurgtoolError(f'score is {row["score"]}, not from 0 to 1')
    label = make_label(_text(row['instrument']), box, points)
    tool = '_'.join(_text(row['tool']).casefold().split()) or 'unknown'
    return replace(label, score=score, id=_text(row['id']), tool=tool)


def _point(row: dict[str, str], name: str) -> Point | None:
    """Return a point's coordinates, or None if its cells say that it is hidden."""
    x, y = f'{name}_x', f'{name}_y'
    if {row[x].casefold(), row[y].casefold()} <= {_HIDDEN, ''}:
        return None
    return number(row[x], x), number(row[y], y)


def _cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def _text(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
