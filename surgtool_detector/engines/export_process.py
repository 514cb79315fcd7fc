"""Exporting in a process of its own, so that the detector's never holds torch's 700 MB."""

import os
import subprocess
import sys
import tempfile
import threading
from importlib.util import find_spec
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError

_REFUSED = 3
"""The exit status after a SurgtoolError, whose text is then the standard output."""


def export_apart(weights: Path) -> list[bytes]:
    """Return `export_steps` of the model in `weights`."""
    if not find_spec('torch'):
        raise ModuleNotFoundError("No module named 'torch'", name='torch')
    environment = os.environ | {'PYTHONPATH': os.pathsep.join(map(os.path.abspath, sys.path))}
    # The child watches this pipe, which closes however we end.
    lifeline, held = os.pipe()
    try:
        with tempfile.TemporaryDirectory(prefix='surgtool-') as folder:
            child = subprocess.run(
                [sys.executable, '-m', __name__, weights.absolute(), folder],
                stdin=lifeline,
                capture_output=True,
                text=True,
                env=environment,
                cwd=folder,
                start_new_session=True,  # Ctrl-C is for us to handle.
            )
            if child.returncode == 0:
                return [path.read_bytes() for path in sorted(Path(folder).glob('*.onnx'))]
    finally:
        os.close(lifeline)
        os.close(held)
    if child.returncode == _REFUSED:
        raise SurgtoolError(child.stdout.strip())
    cause = child.stderr.strip().rpartition('\n')[2] or f'exit status {child.returncode}'
    raise SurgtoolError(f'{weights}: {sys.executable} could not compile it: {cause}')


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _main(weights: Path, folder: Path) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    from surgtool_detector.engines.onnx import export_steps
    from surgtool_detector.model.weights import load_model

    try:
        steps = export_steps(load_model(weights))
    except SurgtoolError as error:
        print(error)
        sys.exit(_REFUSED)
    for index, step in enumerate(steps):
        (folder / f'{index}.onnx').write_bytes(step)


if __name__ == '__main__':
    _main(*map(Path, sys.argv[1:]))
