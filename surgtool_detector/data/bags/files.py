"""Telling a rosbag by the names of its files, without the libraries that read it."""

from pathlib import Path

METADATA = 'metadata.yaml'
COMPRESSED = '.zstd'
_STORAGE_SUFFIXES = ('.mcap', '.db3')


def is_bag(path: Path) -> bool:
    """Whether `path` is a bag's folder, or one of its files."""
    if path.is_dir():
        return any(map(is_storage, path.iterdir()))
    return is_storage(path) or path.name == METADATA


def is_storage(file: Path) -> bool:
    """Whether `file` is named like one that holds a bag's messages."""
    name = file.name.removesuffix(COMPRESSED)
    return name.endswith(_STORAGE_SUFFIXES) and not name.startswith('.')
