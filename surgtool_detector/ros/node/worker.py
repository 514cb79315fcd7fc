"""A thread that always works on the newest item, so slow work drops items and never lags."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, Protocol, TypeVar

Item = TypeVar('Item')
Value = TypeVar('Value')


class Waiter(Protocol):
    def wait(self, has_work: Callable[[], bool]) -> None:
        """Called before each piece of work. It may offer items, and sleep while there is none."""

    def wake(self) -> None:
        """End the present wait, or else the next."""


class _Sleeper:
    def __init__(self) -> None:
        self._woken = threading.Event()

    def wait(self, has_work: Callable[[], bool]) -> None:
        if not has_work():
            self._woken.wait()
        self._woken.clear()

    def wake(self) -> None:
        self._woken.set()


class Worker(Generic[Item]):
    """Runs `handle` on each item that is the newest when the thread is free.

    What `handle` raises goes to `failed`, and the thread carries on.
    """

    def __init__(
        self,
        name: str,
        handle: Callable[[Item], None],
        failed: Callable[[Exception], None],
        waiter: Waiter | None = None,
    ) -> None:
        self._handle = handle
        self._failed = failed
        self._waiter, self._lock = waiter or _Sleeper(), threading.Lock()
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

    def offer(self, item: Item) -> bool:
        """Leave `item` for the thread. Return whether it displaced one that was still waiting."""
        with self._lock:
            displaced = bool(self._mailbox)
            self._mailbox.append(item)
        if threading.get_ident() != self._thread.ident:
            self._waiter.wake()
        return displaced

    def call(self, function: Callable[[], Value]) -> Future[Value]:
        """Run `function` on the thread, before the next item."""
        future: Future[Value] = Future()

        def run() -> None:
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        self._calls.append(run)
        self._waiter.wake()
        return future

    def stop(self, timeout: float = 1.0) -> None:
        """Drop whatever is waiting, and give the work in hand `timeout` seconds to end."""
        self._stopping = True
        self._waiter.wake()
        self._thread.join(timeout)

    def _has_work(self) -> bool:
        return bool(self._stopping or self._calls or self._mailbox)

    def _work(self) -> None:
        self._waiter.wait(self._has_work)
        if self._stopping or not self._has_work():
            return
        self._busy_since = time.monotonic()
        if self._calls:
            self._calls.popleft()()
            return
        with self._lock:
            item = self._mailbox.pop()
        self._handle(item)

    def _run(self) -> None:
        while not self._stopping:
            try:
                self._work()
            except Exception as error:
                self._failed(error)
            self._busy_since = None
