"""The one error that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class SurgtoolError(Exception):
    """A fault that the user can mend. Its text is one line that names the cause."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` before the text of an error from inside the block."""
    try:
        yield
    except SurgtoolError as error:
        raise SurgtoolError(f'{place}: {error}') from error
