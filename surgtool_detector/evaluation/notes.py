"""Keeping warnings, so that a score is never read without them."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _Keeper(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.notes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if (note := record.getMessage()) not in self.notes:
            self.notes.append(note)
            print(note, file=sys.stderr)


@contextmanager
def kept_warnings() -> Iterator[list[str]]:
    """Yield a list that gains each of the package's warnings, which is also printed, once."""
    package, keeper = logging.getLogger('surgtool_detector'), _Keeper()
    package.addHandler(keeper)
    try:
        yield keeper.notes
    finally:
        package.removeHandler(keeper)
