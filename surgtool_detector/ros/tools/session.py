"""A node of our own that spins in the background, and what it hears."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from surgtool_detector.ros.transport import prepare_for_large_frames


@contextmanager
def background_node(name: str) -> Iterator[Node]:
    """Yield a plain node, whose callbacks run on another thread."""
    options: dict[str, Any] = {'start_parameter_services': False, 'enable_rosout': False}
    with spinning(lambda context: Node(name, context=context, **options)) as node:
        yield node


@contextmanager
def spinning(make_node: Callable[[rclpy.Context], Node]) -> Iterator[Node]:
    """Make a node in a context of its own, and spin it on another thread."""
    prepare_for_large_frames()
    context = rclpy.Context()
    rclpy.init(args=[], context=context)
    node = make_node(context)
    executor = SingleThreadedExecutor(context=context)
    executor.add_node(node)
    done = threading.Event()

    def spin() -> None:
        while not done.is_set():
            executor.spin_once()

    thread = threading.Thread(target=spin, name=node.get_name(), daemon=True)
    thread.start()
    try:
        yield node
    finally:
        executor.create_task(done.set)
        thread.join()
        executor.shutdown()
        node.destroy_node()
        rclpy.shutdown(context=context)


class Received(NamedTuple):
    message: Any
    time_ns: int
    """On the wall clock."""


class Inbox:
    """Keeps each message on a topic until it is taken."""

    def __init__(self, node: Node, kind: type, topic: str) -> None:
        self._queue: queue.SimpleQueue[Received] = queue.SimpleQueue()
        self.subscription = node.create_subscription(
            kind, topic, lambda message: self._queue.put(Received(message, time.time_ns())), 100
        )

    def take(self, timeout: float = 0.0) -> Received | None:
        try:
            return self._queue.get(timeout=timeout)
        except queue.Empty:
            return None

    def find(self, wanted: Callable[[Any], bool], timeout: float) -> Received | None:
        """Take messages up to one whose header is `wanted`, or until none comes for `timeout`."""
        arriving = iter(lambda: self.take(timeout), None)
        return next((each for each in arriving if wanted(each.message.header)), None)

    def take_all(self) -> list[Received]:
        return list(iter(self.take, None))
