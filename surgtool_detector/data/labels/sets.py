"""Several label files, in any formats, as one set."""

import logging
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.data.labels.formats import read_any

log = logging.getLogger(__name__)

_SIDES = ('left', 'right')
"""The shipped model's classes, spelled this way however the labels have them."""


@dataclass(frozen=True, slots=True)
class LabelSet:
    """Labelled frames, and the sorted names of the classes in them."""

    classes: tuple[str, ...]
    frames: list[LabelledFrame]


def read_labels(
    paths: Sequence[Path],
    rename: Mapping[str, str] | None = None,
    split: str = 'train',
    known: Sequence[str] = (),
) -> LabelSet:
    """Read label files or data sets.

    `rename` maps classes to new names, or to '' to leave them out. Names that differ only in case
    are one class, spelled as in `known` if it is there. `split` picks the part of a data set that
    has several: a YOLO data.yaml, or a VOC folder with split lists.
    """
    sets = {path: read_any(path, split) for path in map(Path, paths)}
    names = _new_names(class_names(chain.from_iterable(sets.values())), rename or {}, known)
    frames: dict[tuple[Path, int], LabelledFrame] = {}
    for path, found in sets.items():
        if not found:
            raise SurgtoolError(f'{path}: no frame is labelled')
        for frame in _without_repeats([renamed(frame, names) for frame in found], path):
            before = frames.setdefault((frame.source, frame.frame), frame)
            if before is not frame and set(before.instruments) != set(frame.instruments):
                raise SurgtoolError(
                    f'{path}: frame {frame.frame} of {frame.source} is labelled twice, differently'
                )
    return LabelSet(tuple(sorted(class_names(frames.values()))), list(frames.values()))


def parse_class_map(pairs: Iterable[str] | None) -> dict[str, str]:
    """The values of `--map OLD=NEW`, as `read_labels` takes them."""
    rename: dict[str, str] = {}
    for pair in pairs or ():
        old, _, new = (part.strip() for part in pair.rpartition('='))
        if not old:
            raise SurgtoolError(f'--map {pair}: write OLD=NEW, or OLD= to leave a class out')
        if rename.setdefault(old, new) != new:
            raise SurgtoolError(f'--map gives {old} two names: {rename[old]!r} and {new!r}')
    return rename


@lru_cache(maxsize=1024)
def class_key(name: str) -> str:
    """What two spellings of a class share: they may differ in case, spacing or Unicode form."""
    return ' '.join(unicodedata.normalize('NFKC', name).casefold().split())


def class_names(frames: Iterable[LabelledFrame]) -> list[str]:
    """The classes in `frames`, in order of appearance."""
    return list(dict.fromkeys(each.instrument for frame in frames for each in frame.instruments))


def renamed(frame: LabelledFrame, names: Mapping[str, str]) -> LabelledFrame:
    """`frame` with the classes in `names` renamed, or left out where the new name is empty."""
    if all(names.get(each.instrument) in (None, each.instrument) for each in frame.instruments):
        return frame
    instruments = tuple(
        replace(each, instrument=name)
        for each in frame.instruments
        if (name := names.get(each.instrument, each.instrument))
    )
    return replace(frame, instruments=instruments)


def _new_names(names: list[str], rename: Mapping[str, str], known: Sequence[str]) -> dict[str, str]:
    labelled = {class_key(name) for name in names}
    for old in rename:
        if class_key(old) not in labelled:
            log.warning(f'--map: no label has the class {old}; they have {", ".join(names)}')
    folded = {class_key(old): new for old, new in rename.items()}
    spellings = {class_key(name): name for name in (*_SIDES, *known, *rename.values())}
    tidy = {name: ' '.join(unicodedata.normalize('NFC', name).split()) for name in names}
    new_names = {name: folded.get(class_key(name), tidy[name]) for name in names}
    return {old: spellings.setdefault(class_key(new), new) for old, new in new_names.items()}


def _without_repeats(frames: list[LabelledFrame], path: Path) -> list[LabelledFrame]:
    """A box that is listed twice would be a miss that no detector can avoid."""
    single = [replace(f, instruments=tuple(dict.fromkeys(f.instruments))) for f in frames]
    if repeats := sum(len(f.instruments) for f in frames) - sum(len(f.instruments) for f in single):
        log.warning(f'{path}: left out {repeats} exact repeats of a box')
    return single
