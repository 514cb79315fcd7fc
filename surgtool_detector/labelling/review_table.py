"""A folder's label table, changed a frame at a time while other programs may change it too."""

import csv
import hashlib
import io
import logging
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.files import numbered, replacing
from surgtool_detector.core.records import Detection
from surgtool_detector.data.labels.point_map import PointMap
from surgtool_detector.data.labels.review import ACCEPTED, PENDING, REVIEW, TABLE, is_accepted
from surgtool_detector.data.labels.table import Row, label_row, other_cells, read_rows
from surgtool_detector.data.sources.stills import is_image

log = logging.getLogger(__name__)

_FRAME_COLUMNS = ('source', 'frame', 'time')


class Conflict(Exception):
    """The frame has changed since the version that an edit was made on."""


class ReviewTable:
    """The rows of `folder`'s table. Call it from one thread at a time."""

    def __init__(self, folder: Path) -> None:
        """Read the table, and mark the frames that are not accepted as pending."""
        self.folder = folder.resolve()
        self.path = self.folder / TABLE
        self.images: dict[str, tuple[Path, int]] = {}
        """The frames that can be reviewed, by their image's path within the folder."""
        self.notice = ''
        """The latest news of a copy that was kept."""
        self._content = b''
        self._edited = False
        self._load()
        if not self.images:
            raise SurgtoolError(
                f'{self.path} names no image in its folder: make one with `surgtool pick`'
            )
        if others := len(self._frames) - len(self.images):
            log.warning(
                f'{others} frames are not shown, since they are no images in {folder}; '
                f'they count as labels once you write {ACCEPTED} in their column {REVIEW}'
            )
        self._write({})

    def rows(self, name: str) -> list[Row]:
        """The rows of one of `images`."""
        return self._frames[self.images[name]]

    def version(self, name: str) -> str:
        """What changes whenever the frame's cells do."""
        return _version(self.rows(name))

    def refresh(self) -> None:
        """Take in what another program has written, which may have undone edits: keep those."""
        if self.path.is_file() and self.path.read_bytes() == self._content:
            return
        if self._edited:
            self._keep(self._content, f'{TABLE} was changed by another program')
            self._edited = False
        if not self.path.is_file():
            raise SurgtoolError(f'{self.path} has been moved or deleted')
        self._load()

    def save(
        self,
        name: str,
        version: str,
        labels: Sequence[tuple[Detection, dict[str, str]]],
        accepted: bool,
    ) -> None:
        """Replace a frame's labels, each given with the other cells of its row."""
        self.refresh()
        if name not in self.images:
            raise SurgtoolError(f'{TABLE} no longer has a row for {name}')
        before = self.rows(name)
        place = {column: before[0].cells.get(column, '') for column in _FRAME_COLUMNS}
        empty = [row for row in before if not row.instruments]
        rows = [label_row(label, other_cells(cells) | place) for label, cells in labels]
        # A row that marked the frame as empty stays if it holds a note.
        rows += [row for row in empty if _filled(row).keys() - {*_FRAME_COLUMNS, REVIEW}]
        rows = _marked(rows or [Row(place, [])], accepted)
        if _version(rows) == _version(before):  # Sent again, after its answer was lost.
            return
        if version != _version(before):
            raise Conflict
        self._write({self.images[name]: rows})
        self._edited = True

    def _load(self) -> None:
        content = self.path.read_bytes()
        frames = read_rows(self.path, True, PointMap())
        self._columns = _columns(row for rows in frames.values() for row in rows)
        plain = _header(self._columns) + b''.join(_lines(self._columns, r) for r in frames.values())
        reviews = {row.cells.get(REVIEW, '') for rows in frames.values() for row in rows}
        # Writing it again would lose a title, say, or a column that has no name.
        self._is_foreign = plain != content or bool(reviews - {'', ACCEPTED, PENDING})
        self._frames = {
            key: _marked(rows, is_accepted(row.cells.get(REVIEW, '') for row in rows))
            for key, rows in frames.items()
        }
        self._columns = _columns(row for rows in self._frames.values() for row in rows)
        self._text = {key: _lines(self._columns, rows) for key, rows in self._frames.items()}
        self._content = content
        self.images = {
            source.relative_to(self.folder).as_posix(): (source, frame)
            for source, frame in frames
            if source.is_relative_to(self.folder) and is_image(source) and frame == 0
        }

    def _write(self, changed: dict[tuple[Path, int], list[Row]]) -> None:
        """Write the table with some frames changed. If that fails, nothing changes here either."""
        added = [c for rows in changed.values() for row in rows for c in _filled(row)]
        columns, frames = list(dict.fromkeys([*self._columns, *added])), self._frames | changed
        stale = changed if columns == self._columns else frames
        text = self._text | {key: _lines(columns, rows) for key, rows in stale.items()}
        content = _header(columns) + b''.join(text.values())
        if content == self._content:
            return
        if self._is_foreign:
            self._keep(self._content, f'{TABLE} is rewritten as plain CSV')
            self._is_foreign = False
        with replacing(self.path) as scratch:
            scratch.write_bytes(content)
            shutil.copymode(self.path, scratch)
        self._columns, self._frames, self._text, self._content = columns, frames, text, content

    def _keep(self, content: bytes, reason: str) -> None:
        with replacing(copy := numbered(self.path)) as scratch:
            scratch.write_bytes(content)
        self.notice = f'{reason}. The version before is kept as {copy.name}.'
        log.warning(self.notice)


def _marked(rows: Iterable[Row], accepted: bool) -> list[Row]:
    mark = {REVIEW: ACCEPTED if accepted else PENDING}
    return [row._replace(cells=row.cells | mark) for row in rows]


def _filled(row: Row) -> dict[str, str]:
    return {column: text for column, text in row.cells.items() if column and text}


def _version(rows: Iterable[Row]) -> str:
    cells = [sorted(_filled(row).items()) for row in rows]
    return hashlib.sha256(repr(cells).encode()).hexdigest()[:16]


def _columns(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row.cells if column))


def _header(columns: Sequence[str]) -> bytes:
    return _lines(columns, [Row({column: column for column in columns}, [])])


def _lines(columns: Sequence[str], rows: Iterable[Row]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator='\n').writerows(
        [row.cells.get(column, '') for column in columns] for row in rows
    )
    return text.getvalue().encode()
