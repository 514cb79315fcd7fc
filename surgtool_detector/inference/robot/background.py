"""`learn` in a process of its own. On a thread it would hold the interpreter against the frames."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.inference.robot.learning import Finding, Task, learn


class Learner:
    """The child ends when its input closes, and so however this process ends."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, 'learner')
        self._child = _start()

    def submit(self, task: Task) -> Future[dict[str, Finding]]:
        return self._thread.submit(self._ask, task)

    def close(self) -> None:
        self._child.kill()
        self._thread.shutdown()
        self._end()

    def _ask(self, task: Task) -> dict[str, Finding]:
        if self._child.poll() is not None:
            self._end()
            self._child = _start()
        assert self._child.stdin and self._child.stdout
        try:
            pickle.dump(task, self._child.stdin, pickle.HIGHEST_PROTOCOL)
            self._child.stdin.flush()
            return pickle.load(self._child.stdout)
        except (OSError, EOFError) as error:
            status = self._child.wait()
            raise SurgtoolError(f'the process that fits the arms ended with {status}') from error

    def _end(self) -> None:
        with suppress(BrokenPipeError), self._child:
            self._child.kill()


def _start() -> subprocess.Popen[bytes]:
    path = os.pathsep.join(map(os.path.abspath, sys.path))
    return subprocess.Popen(
        [sys.executable, '-m', __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {'PYTHONPATH': path, 'OMP_NUM_THREADS': '1', 'OPENBLAS_NUM_THREADS': '1'},
        start_new_session=True,  # Ctrl-C is for us to handle.
    )


if __name__ == '__main__':
    os.nice(5)
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(learn(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.flush()
