"""Finding the recordings in a lab's folders, and naming their results."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from surgtool_detector.archive.folder import is_result
from surgtool_detector.data.bags.files import METADATA, is_storage
from surgtool_detector.data.paths import natural_order
from surgtool_detector.data.sources.stills import is_image

log = logging.getLogger(__name__)

_VIDEO_SUFFIXES = (
    *('.mp4', '.m4v', '.mov', '.3gp', '.mkv', '.webm', '.avi', '.wmv', '.asf', '.flv', '.ogv'),
    *('.mpg', '.mpeg', '.vob', '.ts', '.mts', '.m2ts', '.mxf', '.dv', '.y4m'),
    *('.m2v', '.h264', '.264', '.h265', '.265', '.hevc', '.bag'),
)
"""With ROS 1 bags, so that each is reported, not passed over in silence."""
_SPLIT_PART = re.compile(r'(.*)_([0-9]+)\.(?:mcap|db3)(?:\.zstd)?')
_THUMBNAILS = 2
"""A folder with more images than this for each recording is a folder of images."""


def recordings_in(path: Path) -> list[Path]:
    """Return the videos and bags in and below a folder, or none if `path` is itself one source."""
    if not path.is_dir() or _is_one_bag(path, set()):
        return []
    found = list(_walk(path, set()))
    if found and sum(map(is_image, _visible(path))) > _THUMBNAILS * len(found):
        log.warning(f'{path} is read as a folder of images; name {found[0]} to read that too')
        return []
    return found


def named_recordings(paths: Sequence[Path]) -> dict[str, Path]:
    """Return each recording that `paths` are or hold, by the name of its folder of results.

    That is its path from the folder that all of `paths` share, with no suffix unless two differ
    only in that.
    """
    found: dict[Path, Path] = {}
    roots = []
    for path in (Path(os.path.abspath(path)) for path in paths):  # noqa: PTH100 (keeps links)
        inside = recordings_in(path)
        roots.append(path if inside else path.parent)
        for each in inside or [path]:
            found.setdefault(each.resolve(), each)
    shared = os.path.commonpath(roots)
    names = {each: each.relative_to(shared) for each in found.values()}
    stems = {each: n if each.is_dir() else n.with_suffix('') for each, n in names.items()}
    taken = Counter(str(n).casefold() for each in names for n in {names[each], stems[each]})
    return {
        (stem if taken[str(stem).casefold()] == 1 else names[each]).as_posix(): each
        for each, stem in stems.items()
    }


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    seen.add(folder.resolve())  # A link may lead back up.
    for path in _visible(folder):
        if is_result(path):
            continue
        if not path.is_dir():
            if is_storage(path) or _is_video(path):
                yield path
        elif path.resolve() not in seen:
            try:
                yield from [path] if _is_one_bag(path, seen) else _walk(path, seen)
            except PermissionError:
                yield path  # Opening it reports the fault.


def _is_one_bag(folder: Path, seen: set[Path]) -> bool:
    """Whether a folder is one run of the recorder, not a collection of bags' files."""
    files = _visible(folder)
    storages = [file for file in files if is_storage(file)]
    if not storages or folder / METADATA in files:
        return bool(storages)
    # A recorder that crashed leaves no metadata, but its files count from NAME_0.
    parts = [_SPLIT_PART.fullmatch(file.name) for file in storages]
    is_split = len({part and part[1] for part in parts}) == 1 and parts[0] and parts[0][2] == '0'
    return bool(is_split or len(storages) == 1) and set(_walk(folder, set(seen))) <= set(storages)


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in _VIDEO_SUFFIXES


def _visible(folder: Path) -> list[Path]:
    return sorted((p for p in folder.iterdir() if not p.name.startswith('.')), key=natural_order)
