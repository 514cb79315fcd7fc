"""Progress bars for long work."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress

Item = TypeVar('Item')


@contextmanager
def progress_bar(total: int | None) -> Iterator[Callable[[float, str], None]]:
    """Yield `show(completed, doing)` for a bar on standard error, where that is a terminal."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda *_: None
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task('', total=total)
        yield lambda done, doing: bar.update(task, completed=done, description=escape(doing))


def progress(items: Iterable[Item], doing: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, with a progress bar."""
    with progress_bar(total or length_hint(items) or None) as show:
        show(0, doing)
        for count, item in enumerate(items, 1):
            yield item
            show(count, doing)
