"""CSV files as people and spreadsheets save them: any common delimiter, under a title or not."""

import csv
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.data.paths import read_text

_DELIMITERS = ',;\t'
_LINES_ABOVE_HEADER = 20
_LONGEST_HEADER = 100_000
"""Characters. The csv module raises on a cell that is much longer."""


class CsvRows:
    """The rows under the first line that lacks no column. `missing` lists those it lacks."""

    def __init__(self, path: Path, missing: Callable[[list[str]], list[str]]) -> None:
        self._path = path
        self._lines = [f'{line}\n' for line in read_text(path).split('\n')]
        fewest = required = missing([])
        for place, line in enumerate(self._lines[:_LINES_ABOVE_HEADER], 1):
            for delimiter in _DELIMITERS:
                reader = csv.reader(
                    [line[:_LONGEST_HEADER]], delimiter=delimiter, skipinitialspace=True
                )
                names = [re.sub(r'[\s-]+', '_', cell.strip().lower()) for cell in next(reader)]
                if not (fewest := min(fewest, missing(names), key=len)):
                    self._start, self.delimiter, self.header = place, delimiter, names
                    return
        raise SurgtoolError(
            f'{path}: no column {", ".join(fewest)}; the header must have {",".join(required)}'
        )

    def check_single(self, *columns: str) -> None:
        """Refuse a header that has one of `columns` twice."""
        if twice := [name for name in columns if self.header.count(name) > 1]:
            raise SurgtoolError(
                f'{self._path}, line {self._start}: two columns are called {twice[0]}'
            )

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row that isn't blank, by column, with its line number."""
        header, line = self.header, self._start + 1
        reader = csv.reader(
            self._lines[self._start :], delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    if any(cells[len(header) :]):
                        raise SurgtoolError(
                            f'{self._path}, line {line}: {len(cells)} cells, '
                            f'but the header has {len(header)}'
                        )
                    yield line, dict.fromkeys(header, '') | dict(zip(header, cells, strict=False))
                line = self._start + reader.line_num + 1
        except csv.Error as error:
            raise SurgtoolError(
                f'{self._path}, line {line}: not a valid CSV row: {error}'
            ) from error
