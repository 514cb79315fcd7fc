"""Exported models, kept between starts. A damaged or unwritable cache only costs time."""

import contextlib
import hashlib
import os
import zipfile
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from surgtool_detector.core.files import replacing

KEPT = 16
"""Entries beyond this many are removed, the longest unused first."""
_LIBRARIES = ('torch', 'timm', 'onnxscript', 'openvino')
_PACKAGE = Path(__file__).parents[1]


def cache_folder() -> Path:
    """Return where the cache lives: `surgtool_detector` in the user's cache folder."""
    base = os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')  # noqa: PTH111
    return Path(base, 'surgtool_detector')


def cached(weights: Path, make: Callable[[], Sequence[bytes]]) -> Sequence[bytes]:
    """Return what `make` gives for these weights, calling it only where nothing sound is kept."""
    entry = cache_folder() / f'{_key(weights)}.zip'
    # Whatever went wrong in reading, the cure is the same. A zip checks its own contents.
    with contextlib.suppress(Exception), zipfile.ZipFile(entry) as archive:
        parts = [archive.read(str(index)) for index in range(int(archive.comment))]
        with contextlib.suppress(OSError):
            entry.touch()
        return parts
    made = make()
    with contextlib.suppress(OSError):
        with replacing(entry) as scratch, zipfile.ZipFile(scratch, 'w') as archive:
            archive.comment = str(len(made)).encode()
            for index, part in enumerate(made):
                archive.writestr(str(index), part)
        by_age = sorted(entry.parent.glob('*.zip'), key=lambda path: path.stat().st_mtime)
        for old in by_age[:-KEPT]:
            old.unlink()
    return made


def _key(weights: Path) -> str:
    """Hash all that the export depends on: the weights, our network's code, and the libraries."""
    digest = hashlib.sha256(' '.join(map(version, _LIBRARIES)).encode())
    for path in (weights, _PACKAGE / 'engines/onnx.py', *sorted(_PACKAGE.glob('model/*.py'))):
        digest.update(path.read_bytes())
    return digest.hexdigest()
