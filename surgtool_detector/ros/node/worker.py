"""A thread that always works on the newest item, so slow work drops items and never lags."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Generic, TypeVar

Item = TypeVar('Item')
Value = TypeVar('Value')


class Worker(Generic[Item]):
    """Runs `handle` on each item that is the newest when the thread is free.

    What `handle` raises goes to `failed`, and the thread carries on.
    """

    def __init__(
        self, name: str, handle: Callable[[Item], None], failed: Callable[[Exception], None]
    ) -> None:
        self._handle = handle
        self._failed = failed
        self._changed = threading.Condition()
        self._mailbox: deque[Item] = deque(maxlen=1)
        self._calls: deque[Callable[[], None]] = deque()
        self._stopping = False
        self._busy_since: float | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    @property
    def busy_for(self) -> float:
        """Seconds spent so far on the work in hand."""
        since = self._busy_since
        return 0.0 if since is None else time.monotonic() - since

    def offer(self, item: Item, linger: float = 0.0) -> bool:
        """Leave `item` for the thread. Return whether it displaced one that was still waiting.

        If the thread is free, wait up to `linger` seconds for it to finish, so that it need not
        share the interpreter with whatever the caller does next.
        """
        with self._changed:
            displaced, was_free = bool(self._mailbox), self._is_free()
            self._mailbox.append(item)
            self._changed.notify_all()
            if was_free:
                self._changed.wait_for(self._is_free, linger)
        return displaced

    def call(self, function: Callable[[], Value]) -> Future[Value]:
        """Run `function` on the thread, before the next item."""
        future: Future[Value] = Future()

        def run() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        with self._changed:
            self._calls.append(run)
            self._changed.notify_all()
        return future

    def stop(self, timeout: float = 1.0) -> None:
        """Drop whatever is waiting, and give the work in hand `timeout` seconds to end."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join(timeout)

    def _is_free(self) -> bool:
        return self._busy_since is None and not self._mailbox

    def _next(self) -> Callable[[], None] | None:
        with self._changed:
            self._busy_since = None
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._stopping or self._calls or self._mailbox)
            if self._stopping:
                return None
            self._busy_since = time.monotonic()
            if self._calls:
                return self._calls.popleft()
            return partial(self._handle, self._mailbox.pop())

    def _run(self) -> None:
        while work := self._next():
            try:
                work()
            except Exception as error:
                self._failed(error)
