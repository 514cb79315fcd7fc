"""Exported networks, kept between starts. A damaged or unwritable cache only costs time.

An entry holds no trained tensor, so all models of one shape share it. The default model's is in
the package: that spares its first start the export, and a CPU the need for torch.
"""

import contextlib
import functools
import hashlib
import os
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

from surgtool_detector.core.files import replacing
from surgtool_detector.model.info import ModelInfo

KEPT = 16
"""Entries beyond this many are removed, the longest unused first."""
PACKAGED = Path(__file__).with_name('default_network.zip')
_PACKAGE = Path(__file__).parents[1]


def cache_folder() -> Path:
    """Return where the cache lives: `surgtool_detector` in the user's cache folder."""
    base = os.environ.get('XDG_CACHE_HOME') or os.path.expanduser('~/.cache')  # noqa: PTH111
    return Path(base, 'surgtool_detector')


def cached(info: ModelInfo, make: Callable[[], Sequence[bytes]]) -> Sequence[bytes]:
    """Return what `make` gives for this network, calling it only where nothing sound is kept."""
    entry = cache_folder() / f'{_key(info)}.zip'
    if parts := read_entry(PACKAGED, info) or read_entry(entry, info):
        with contextlib.suppress(OSError):
            os.utime(entry)
        return parts
    made = make()
    with contextlib.suppress(OSError):
        write_entry(entry, info, made)
        by_age = sorted(entry.parent.glob('*.zip'), key=lambda path: path.stat().st_mtime)
        for old in by_age[:-KEPT]:
            old.unlink()
    return made


def read_entry(path: Path, info: ModelInfo) -> list[bytes]:
    """Return the parts in `path`, or none unless it is whole and made for this network."""
    # Whatever went wrong in reading, the cure is the same. A zip checks its own contents.
    with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:
        key, count = archive.comment.decode().split()
        if key == _key(info):
            return [archive.read(str(index)) for index in range(int(count))]
    return []


def write_entry(path: Path, info: ModelInfo, parts: Sequence[bytes]) -> None:
    """Undo `read_entry`."""
    # A frozen encoder is part of the network, and its tensors would not shrink.
    packing = zipfile.ZIP_STORED if info.traits.frozen_encoder else zipfile.ZIP_DEFLATED
    with replacing(path) as scratch, zipfile.ZipFile(scratch, 'w') as archive:
        archive.comment = f'{_key(info)} {len(parts)}'.encode()
        for index, part in enumerate(parts):
            archive.writestr(zipfile.ZipInfo(str(index)), part, packing)


@functools.cache
def _key(info: ModelInfo) -> str:
    """Hash all that the export depends on: the network's shape, and our code for it."""
    digest = hashlib.sha256(repr(info.structure).encode())
    for path in (_PACKAGE / 'engines/onnx.py', *sorted(_PACKAGE.glob('model/*.py'))):
        digest.update(path.read_text('utf-8').encode())
    return digest.hexdigest()
