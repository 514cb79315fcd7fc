"""Keeping warnings, so that a score is never read without them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


class _Keeper(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.notes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if (note := record.getMessage()) not in self.notes:
            self.notes.append(note)
            logging.root.handle(record)


@contextmanager
def kept_warnings() -> Iterator[list[str]]:
    """Yield a list that gains each of the package's warnings, and log each only once."""
    package, keeper = logging.getLogger('surgtool_detector'), _Keeper()
    package.addHandler(keeper)
    package.propagate = False
    try:
        yield keeper.notes
    finally:
        package.propagate = True
        package.removeHandler(keeper)
