"""Nodes and cameras in processes of their own."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from surgtool_detector.core.errors import SurgtoolError

DETECTOR = ('-m', 'surgtool_detector.ros.main')
"""Python's arguments for the detector node."""


class Program:
    """A Python program in a process of its own, which ends with the `with` block."""

    def __init__(self, *arguments: str) -> None:
        self._log = tempfile.NamedTemporaryFile('a')  # noqa: SIM115 - closed by __exit__
        self.process = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )

    def __enter__(self) -> 'Program':
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._log.close()

    @property
    def output(self) -> str:
        with open(self._log.name, errors='replace') as log:  # noqa: PTH123
            return log.read()

    @property
    def last_words(self) -> str:
        """Its last line, without the prefix of a ROS log."""
        lines = self.output.strip().splitlines() or [f'exit status {self.process.poll()}']
        return lines[-1].split(']: ', 1)[-1].removeprefix('surgtool_detector: ')

    def stop(self) -> None:
        """Ask first, since a process that is killed leaves its shared memory behind."""
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def check(self) -> None:
        """Raise with the program's own reason if it has ended."""
        if self.process.poll() is not None:
            raise SurgtoolError(self.last_words)

    def wait_until(self, condition: Callable[[], object], what: str, timeout: float) -> Any:
        """Return the first true value of `condition`, polling for as long as the program runs."""
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            self.check()
            if time.monotonic() > deadline:
                raise SurgtoolError(
                    f'waited {timeout:g} s for {what}; last heard: {self.last_words}'
                )
            time.sleep(0.01)
        return value


def ros_arguments(parameters: Mapping[str, object], remaps: Sequence[str] = ()) -> list[str]:
    """A node's command line. Parameters that are None are left out."""
    arguments = ['--ros-args']
    for remap in remaps:
        arguments += ['-r', remap]
    for name, value in parameters.items():
        if value is not None:  # JSON is YAML, with its quotes right.
            arguments += ['-p', f'{name}:={json.dumps(value, default=str, ensure_ascii=False)}']
    return arguments


@contextmanager
def ending_on_sigterm() -> Iterator[None]:
    """Let SIGTERM unwind as Ctrl-C does, so that children end and scratch files go."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
