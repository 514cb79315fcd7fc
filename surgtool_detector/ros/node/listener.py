"""Lets the model's thread wait for frames itself.

Through the executor, each frame would wake two threads in turn, and the executor's bookkeeping
would compete with the answer's subscriber for the processor.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any, Protocol

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.exceptions import InvalidHandle
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import QoSProfile

from surgtool_detector.data.messages.detections import NANOSECONDS

LOOK_EVERY = 0.2
"""Seconds between looks at whatever seldom changes."""
STAND_IN_AFTER = 0.02
"""Seconds of work on one frame, after which another thread takes those that arrive."""
_MAX_CAMERAS = 2


class _Unscheduled(ReentrantCallbackGroup):
    """Keeps its entities out of the executor's wait set.

    That includes a subscription's QoS events, since Fast DDS signals them and its data as one.
    """

    def can_execute(self, entity: object) -> bool:
        return False


class Polled:
    """A subscription that is read with `take`, from any one thread at a time."""

    def __init__(self, node: Node, kind: type, topic: str, qos: QoSProfile, **options: Any) -> None:
        self._node, self._kind, self._depth = node, kind, qos.depth
        self.subscription = node.create_subscription(
            kind, topic, lambda _: None, qos, callback_group=_Unscheduled(), **options
        )

    def close(self) -> None:
        self._node.destroy_subscription(self.subscription)

    def take(self) -> Iterator[tuple[Any, dict[str, Any]]]:
        """Yield the messages that wait, oldest first, each with the middleware's record of it."""
        handle, raw = self.subscription.handle, self.subscription.raw
        with suppress(InvalidHandle), handle:
            for _ in range(self._depth):
                if not (taken := handle.take_message(self._kind, raw)):
                    return
                yield taken


class Source(Protocol):
    frames: Polled
    """It may have one QoS event, whose callback the listener runs."""

    def take(self) -> None:
        """Deal with the frames that wait."""


Chore = Callable[[], float]
"""Work between frames. It returns the most seconds until it must run again."""


class Listener:
    """What the model's `Worker` waits on. No two sources or chores run at once."""

    def __init__(self, node: Node, busy_for: Callable[[], float]) -> None:
        """`busy_for` gives the seconds that the worker has spent on the work in hand."""
        self._node, self._busy_for = node, busy_for
        self._sources: list[Source] = []
        self._chores: list[Chore] = []
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._guard = node.create_guard_condition(lambda: None, _Unscheduled())
        counts = _MAX_CAMERAS, 1, 0, 0, 0, _MAX_CAMERAS  # Subscriptions, our guard, and QoS events.
        self._wait_set = rclpy_implementation.WaitSet(*counts, node.context.handle)
        self._stand_in = threading.Thread(target=self._keep_up, name='stand-in', daemon=True)
        self._stand_in.start()

    def close(self) -> None:
        self._closed.set()
        self._stand_in.join()
        self._node.destroy_guard_condition(self._guard)
        self._wait_set.destroy_when_not_in_use()

    def hearing(self, source: Source) -> AbstractContextManager[None]:
        """Return a context in which `source` takes its frames as they arrive."""
        return self._holding(self._sources, source)

    def doing(self, chore: Chore) -> AbstractContextManager[None]:
        """Return a context in which `chore` runs before each wait."""
        return self._holding(self._chores, chore)

    def wake(self) -> None:
        """End the present wait, or else the next."""
        with suppress(InvalidHandle):
            self._guard.trigger()

    def wait(self, has_work: Callable[[], bool]) -> None:
        """Do the chores, wait for a frame unless there is work, and take those that have come."""
        with self._lock:
            timeout = min([LOOK_EVERY, *(chore() for chore in self._chores)])
            subscriptions = [source.frames.subscription for source in self._sources]
        self._sleep(subscriptions, 0.0 if has_work() else max(timeout, 0.0))
        self._take()

    def _sleep(self, subscriptions: list[Any], seconds: float) -> None:
        wait_set, events = self._wait_set, []
        # What is destroyed meanwhile lasts until its handle is released.
        with ExitStack() as held, wait_set, self._guard.handle:
            wait_set.clear_entities()
            wait_set.add_guard_condition(self._guard.handle)
            for subscription in subscriptions:
                with suppress(InvalidHandle):
                    held.enter_context(subscription.handle)
                    wait_set.add_subscription(subscription.handle)
                    for event in subscription.event_handlers:
                        held.enter_context(event)
                        event.add_to_wait_set(wait_set)
                        events.append(event)
            wait_set.wait(round(seconds * NANOSECONDS))
            for event in events:
                with suppress(InvalidHandle):
                    if event.is_ready(wait_set) and (status := event.take_data()):
                        event.callback(status)

    def _take(self) -> None:
        with self._lock:
            for source in self._sources:
                source.take()

    def _keep_up(self) -> None:
        """A slow or stuck model must not hide from the diagnostics what the camera does."""
        while not self._closed.wait(STAND_IN_AFTER if self._sources else LOOK_EVERY):
            if self._sources and self._busy_for() > STAND_IN_AFTER:
                self._take()

    @contextmanager
    def _holding(self, items: list[Any], item: object) -> Iterator[None]:
        with self._lock:
            items.append(item)
        self.wake()
        try:
            yield
        finally:
            with self._lock:
                items.remove(item)
            self.wake()
