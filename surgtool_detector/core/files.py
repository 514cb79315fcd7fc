"""Writing a file so that a failure never leaves half of it, or harms the one before."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f'.{path.stem}.{os.getpid()}.part{path.suffix}')
    try:
        yield scratch
        with scratch.open('rb') as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def numbered(path: Path) -> Path:
    """Return for `a.csv` the first of `a.1.csv`, `a.2.csv` and so on that is free."""
    names = (path.with_stem(f'{path.stem}.{number}') for number in count(1))
    return next(name for name in names if not name.exists())


def set_aside(path: Path) -> Path:
    """Rename a file to its first free `numbered` name."""
    return path.rename(numbered(path))


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file, or of all the files in a folder."""
    digest = hashlib.sha256()
    for each in filter(Path.is_file, sorted(path.rglob('*')) if path.is_dir() else [path]):
        with each.open('rb') as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
