"""Keeping a run's warnings for its report."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that gains each of the package's warnings, and log each only once."""
    messages: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if (message := record.getMessage()) not in messages:
                messages.append(message)
                logging.root.handle(record)

    package, collector = logging.getLogger('surgtool_detector'), Collector(logging.WARNING)
    package.addHandler(collector)
    package.propagate = False
    try:
        yield messages
    finally:
        package.propagate = True
        package.removeHandler(collector)
