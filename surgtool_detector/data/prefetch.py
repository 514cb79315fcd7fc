"""Decoding the next frames while the model works on this one."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar('Item')


def prefetch(items: Iterable[Item], depth: int = 3) -> Generator[Item, None, None]:
    """Yield `items`, which a thread takes up to `depth` ahead. Its errors arrive in their turn."""
    iterator = iter(items)
    thread = ThreadPoolExecutor(1, thread_name_prefix='read-ahead')
    try:
        pending = deque(thread.submit(next, iterator, None) for _ in range(depth))
        while (item := pending.popleft().result()) is not None:
            pending.append(thread.submit(next, iterator, None))
            yield item
    finally:
        thread.shutdown(cancel_futures=True)
