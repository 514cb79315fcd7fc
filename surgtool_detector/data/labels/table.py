"""The label table: one CSV layout for labels and for detections."""

import csv
import filecmp
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.files import replacing, set_aside
from surgtool_detector.core.records import KEYPOINTS, Detection, Keypoint, LabelledFrame, Point
from surgtool_detector.data.csv_rows import CsvRows
from surgtool_detector.data.labels.parsing import check_one_reading, checked, number
from surgtool_detector.data.labels.point_map import PointMap
from surgtool_detector.data.labels.review import REVIEW, accepted_frames
from surgtool_detector.data.labels.skeleton import tool_name
from surgtool_detector.data.paths import named_path, printable

log = logging.getLogger(__name__)

_BOX = ('x1', 'y1', 'x2', 'y2')
_REQUIRED = ('source', 'frame', 'instrument', *_BOX)
_READ = (*_REQUIRED, *(f'{name}_sigma' for name in KEYPOINTS), 'id', 'score', 'tool', REVIEW)
_ALL_READ = {*_READ, *(f'{name}_{axis}' for name in KEYPOINTS for axis in 'xy')}
_HIDDEN = 'hidden'

_FRAME = re.compile('([0-9]{1,12})([.,]00?)?')
"""Not `1.000`, which is a thousand in much of the world."""
_ESCAPED_BYTE = re.compile('%([89A-F][0-9A-F])')
_FORMULA = re.compile(r"'*[=+\-@]")
"""Text that a spreadsheet would run. It is written behind an apostrophe, and read without it."""


class WriteRows(Protocol):
    def __call__(
        self,
        source: Path,
        frame: int,
        detections: Sequence[Detection],
        time: float | None = None,
        reasons: Sequence[str] = (),
    ) -> None:
        """Add a frame's rows. `time` is its stamp in seconds, and `reasons` are stereo's."""


class Row(NamedTuple):
    """A row's cells by column, as they are written, and the instruments that they describe."""

    cells: dict[str, str]
    instruments: list[Detection]


def read_table(
    path: Path, *, labels: bool = True, points: PointMap | None = None
) -> list[LabelledFrame]:
    """The frames that have a row, in the order of their first.

    With `labels`, sources must exist, boxes must have an area, scores and sigmas are not read,
    and frames that await review are left out. Without, a point that is blank or hidden was not
    published.
    """
    points = points or PointMap()
    frames = read_rows(path, labels, points)
    points.warn_of_left_out(path)
    if labels:
        reviews = {key: [row.cells.get(REVIEW, '') for row in rows] for key, rows in frames.items()}
        frames = {key: frames[key] for key in accepted_frames(path, reviews)}
    return [
        LabelledFrame(*key, tuple(each for row in rows for each in row.instruments))
        for key, rows in frames.items()
    ]


def read_rows(path: Path, labels: bool, points: PointMap) -> dict[tuple[Path, int], list[Row]]:
    """Every row, by its source and frame. The arguments are those of `read_table`."""

    @cache
    def source_at(name: str) -> Path:
        source = named_path(path.parent, name).resolve()
        if _ESCAPED_BYTE.search(name) and not source.exists():
            spelled = _ESCAPED_BYTE.sub(lambda byte: chr(0xDC00 + int(byte[1], 16)), name)
            source = named_path(path.parent, os.fsdecode(os.fsencode(spelled))).resolve()
        if labels and not source.exists():
            raise SurgtoolError(f'the source {source} does not exist')
        return source

    frames: dict[tuple[Path, int], list[Row]] = {}
    for line, row in _rows(path, points):
        with located(f'{path}, line {line}'):
            if not row['source']:
                raise SurgtoolError('source is missing')
            if not (frame := _FRAME.fullmatch(row['frame'])):
                raise SurgtoolError(f'frame is {row["frame"]!r}, not a plain whole number from 0')
            found = frames.setdefault((source_at(_text(row['source'])), int(frame[1])), [])
            found.append(Row(row, _instruments(row, labels, points)))
    return frames


def other_cells(cells: dict[str, str]) -> dict[str, str]:
    """A row's cells that are not read, such as a user's notes."""
    return {column: text for column, text in cells.items() if column not in _ALL_READ}


def label_row(label: Detection, cells: dict[str, str]) -> Row:
    """A row that holds `label` beside `cells`, checked by reading it back."""
    cells = cells | {column: str(value) for column, value in _cells(label, False).items()}
    return Row(cells, _instruments(cells, True, PointMap()))


@contextmanager
def table_writer(
    path: Path, *, positions: bool = False, home: Path | None = None
) -> Iterator[WriteRows]:
    """Yield `write(source, frame, detections, time=None)`. The table appears when the block ends.

    `positions` adds each point's position in metres. A different table at `path` may hold
    corrections, so it is kept under another name. Sources are named from the folder `home`, if
    the table is to be moved there.
    """
    folder = home or path.parent

    @cache
    def name_of(source: Path) -> str:
        return as_cell(Path(os.path.relpath(source.resolve(), folder.resolve())).as_posix())

    def write(
        source: Path,
        frame: int,
        detections: Sequence[Detection],
        time: float | None = None,
        reasons: Sequence[str] = (),
    ) -> None:
        place = {'source': name_of(source), 'frame': frame}
        if time is not None:
            place['time'] = f'{time:.6f}'
        rows = [place | _cells(each, positions) for each in detections]
        for row, reason in zip(rows, reasons, strict=False):
            row['no_position'] = as_cell(reason)
        writer.writerows(rows or [place])

    with replacing(path) as scratch:
        with scratch.open('w', encoding='utf-8', newline='') as file:
            writer = csv.DictWriter(file, _columns(positions), lineterminator='\n')
            writer.writeheader()
            yield write
        if path.is_file() and not filecmp.cmp(path, scratch, shallow=False):
            log.warning(f'kept the earlier {path} as {set_aside(path).name}')


def _columns(positions: bool) -> list[str]:
    """The columns that are written. Those of format 1 come first, and keep their order."""
    columns = [*_REQUIRED, 'tip_x', 'tip_y', 'id', 'score']
    columns += _position_columns('tip') if positions else ()
    columns += ['time', 'tool', *(f'{n}_{part}' for n in KEYPOINTS for part in Keypoint._fields)]
    columns += [column for name in KEYPOINTS for column in _position_columns(name) if positions]
    return list(dict.fromkeys([*columns, 'no_position'] if positions else columns))


def _position_columns(name: str) -> list[str]:
    return [axis if name == 'tip' else f'{name}_{axis}_m' for axis in 'xyz']


def _cells(each: Detection, positions: bool) -> dict[str, object]:
    """One instrument's cells by column, without those that stay blank."""
    cells: dict[str, object] = {
        'instrument': as_cell(each.instrument),
        **{column: round(float(side), 2) for column, side in zip(_BOX, each.box, strict=True)},
        'id': as_cell(each.id),
        'score': round(float(each.score), 6),
        'tool': as_cell(each.tool),
    }
    for name in KEYPOINTS:
        if point := each.keypoints.get(name):
            cells[f'{name}_x'], cells[f'{name}_y'] = (round(float(v), 2) for v in point[:2])
            cells[f'{name}_sigma'] = round(float(point.sigma), 2) or ''
        elif name in each.hidden:
            cells[f'{name}_x'] = cells[f'{name}_y'] = _HIDDEN
        if positions and name in each.positions:
            metres = (f'{part:.6f}' for part in each.positions[name].xyz)
            cells.update(zip(_position_columns(name), metres, strict=True))
    return cells


def _rows(path: Path, points: PointMap) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row that isn't blank, by column, with its line number."""
    table = CsvRows(path, _missing)
    table.check_single(*_READ, *_coordinates(table.header))
    # Semicolons are the mark of a country where 1.234 may be over a thousand.
    read = [name for name in _coordinates(table.header) if name in _BOX or points.knows(name[:-2])]
    for line, row in table:
        with located(f'{path}, line {line}'):
            for column in read if table.delimiter == ';' else ():
                check_one_reading(row[column], column, '.')
        yield line, dict.fromkeys(_REQUIRED, '') | row


def _missing(columns: list[str]) -> list[str]:
    """The columns that a header lacks. One with points needs none for the box."""
    points_only = set(columns).isdisjoint(_BOX) and any(_parts(columns))
    given = [*columns, *_BOX] if points_only else columns
    return [name for name in _REQUIRED if name not in given]


def _parts(columns: Iterable[str]) -> list[str]:
    """The names of the points that have a column: NAME_x or NAME_y."""
    return list(dict.fromkeys(name[:-2] for name in columns if name.endswith(('_x', '_y'))))


def _coordinates(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if name in _BOX or name.endswith(('_x', '_y'))]


def _instruments(row: dict[str, str], is_label: bool, points: PointMap) -> list[Detection]:
    """What a row holds: one instrument, unless `--map` gives its points to several."""
    row = defaultdict(str, row)
    box = None
    if any(row[side] for side in _BOX):
        x1, y1, x2, y2 = (number(row[side], side) for side in _BOX)
        box = x1, y1, x2, y2
        if is_label or x2 < x1 or y2 < y1:  # A detector may clip a box to nothing at the edge.
            checked(box)
    names = _parts(row)
    given = [name for name in names if row[f'{name}_x'] or row[f'{name}_y']]
    parts = [(name, _point(row, name)) for name in given if points.target(name)]
    if not is_label and 'tip' in names and 'tip' not in given:
        parts.append(('tip', None))  # The detector withheld it, so the jaws do not stand in.
    if not (row['instrument'] or box or any(name in given for name, _ in parts)):
        return []
    if not row['instrument'] and not (parts and all(points.owner(name) for name, _ in parts)):
        raise SurgtoolError('the row has a box or a point but no instrument')
    tool, id = tool_name(_text(row['tool'])), _text(row['id'])
    labels = points.labels(_text(row['instrument']), box, parts, tool, id)
    return labels if is_label else [_as_detected(each, row) for each in labels]


def _as_detected(label: Detection, row: dict[str, str]) -> Detection:
    """Add what only a detection has: its score and its sigmas."""
    score = number(row['score'] or 1, 'score')
    if not 0 <= score <= 1:
        raise SurgtoolError(f'score is {row["score"]}, not from 0 to 1')
    keypoints = {}
    for name, point in label.keypoints.items():
        column = f'{name}_sigma'
        if (sigma := number(row[column] or 0, column)) < 0:
            raise SurgtoolError(f'{column} is {row[column]}, which is below 0')
        keypoints[name] = point._replace(sigma=sigma)
    return replace(label, keypoints=keypoints, score=score, hidden=frozenset())


def _point(row: dict[str, str], name: str) -> Point | None:
    """Return a point's coordinates, or None if its cells say that it is hidden."""
    x, y = f'{name}_x', f'{name}_y'
    if {row[x].casefold(), row[y].casefold()} <= {_HIDDEN, ''}:
        return None
    return number(row[x], x), number(row[y], y)


def as_cell(text: str) -> str:
    """Return `text` as a table holds it: as UTF-8, and as nothing that a spreadsheet would run."""
    text = printable(text)
    return f"'{text}" if _FORMULA.match(text) else text


def _text(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
