"""Several label files, in any formats, as one set."""

import logging
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection, LabelledFrame
from surgtool_detector.data.labels.coco import read_coco
from surgtool_detector.data.labels.cvat import ANNOTATIONS, is_cvat, read_cvat
from surgtool_detector.data.labels.deeplabcut import is_deeplabcut, read_deeplabcut
from surgtool_detector.data.labels.endovis import read_endovis
from surgtool_detector.data.labels.parsing import class_key
from surgtool_detector.data.labels.point_map import PointMap
from surgtool_detector.data.labels.review import TABLE, check_same_labels, is_under_review
from surgtool_detector.data.labels.table import read_table
from surgtool_detector.data.labels.voc import listed_folder, read_voc, voc_annotations
from surgtool_detector.data.labels.yolo import read_yolo
from surgtool_detector.data.paths import files_in, read_json

log = logging.getLogger(__name__)

_FORMATS = (
    'a label table (.csv), COCO or EndoVis .json, a YOLO data.yaml, a CVAT export, '
    'a DeepLabCut config.yaml, or a Pascal VOC folder or split list'
)
_YAML = ('.yaml', '.yml')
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
    check_map: bool = True,
) -> LabelSet:
    """Read label files or data sets.

    `rename` maps classes to new names, and a file's points to POINT or CLASS.POINT; '' leaves one
    out. Names that differ only in case are one class, spelled as in `known` if it is there. `split`
    picks the part of a data set that has several: a YOLO data.yaml, or a VOC folder with lists.
    `check_map` warns of a name in `rename` that no label has.
    """
    points, sets = PointMap(rename), {}
    for path in map(Path, paths):
        sets[path] = _read_any(path, split, points)
        points.warn_of_left_out(path)
    classes, of_classes = _classes(chain.from_iterable(sets.values())), {}
    for old, new in (rename or {}).items():
        if check_map and not (points.is_part(old) or class_key(old) in map(class_key, classes)):
            log.warning(
                f'--map: no label has the class or point {old}; classes: {", ".join(classes)}'
            )
        if not (points.is_part(old) and new):
            of_classes[old] = new
    names = _new_names(classes, of_classes, known)
    frames: dict[tuple[Path, int], LabelledFrame] = {}
    for path, found in sets.items():
        if not found:
            raise SurgtoolError(f'{path}: no frame is labelled')
        instruments = [each for frame in found for each in frame.instruments]
        if any(each.hidden for each in instruments) and not any(e.keypoints for e in instruments):
            log.warning(f'{path}: every point is marked as hidden; in COCO and YOLO, visible is 2')
        repeats = 0
        for frame in found:
            labels = renamed(frame.instruments, names)
            # A box that is listed twice would be a miss that no detector can avoid.
            unique = replace(frame, instruments=tuple(dict.fromkeys(labels)))
            repeats += len(labels) - len(unique.instruments)
            before = frames.setdefault((frame.source, frame.frame), unique)
            if before is not unique and set(before.instruments) != set(labels):
                raise SurgtoolError(
                    f'{path}: frame {frame.frame} of {frame.source} is labelled twice, differently'
                )
        if repeats:
            log.warning(f'{path}: left out {repeats} exact repeats of a box')
    return LabelSet(tuple(sorted(_classes(frames.values()))), list(frames.values()))


def parse_class_map(pairs: Iterable[str] | None) -> dict[str, str]:
    """The values of `--map OLD=NEW`, as `read_labels` takes them."""
    rename: dict[str, str] = {}
    for pair in pairs or ():
        old, _, new = (part.strip() for part in pair.rpartition('='))
        if not old:
            raise SurgtoolError(
                f'--map {pair}: write OLD=NEW, PART=CLASS.POINT, or OLD= to leave one out'
            )
        if rename.setdefault(old, new) != new:
            raise SurgtoolError(f'--map gives {old} two names: {rename[old]!r} and {new!r}')
    return rename


def renamed(instruments: Iterable[Detection], names: Mapping[str, str]) -> tuple[Detection, ...]:
    """Rename the classes whose `class_key` is in `names`, or drop them where that gives ''."""
    return tuple(
        each if name == each.instrument else replace(each, instrument=name)
        for each in instruments
        if (name := names.get(class_key(each.instrument), each.instrument))
    )


def _read_any(path: Path, split: str, points: PointMap) -> list[LabelledFrame]:
    """The frames of one label file or data set."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise SurgtoolError(f'{path}: no such file or folder')
    if is_deeplabcut(path):
        return read_deeplabcut(path, points)
    if path.is_dir():
        return _read_folder(path, split, points)
    if is_cvat(path):
        return read_cvat(path, points)
    if suffix == '.xml' or listed_folder(path):
        return read_voc(path, split)
    if suffix in ('.csv', '.tsv', '.txt'):
        return read_table(path, points=points)
    if suffix in _YAML:
        return read_yolo(path, split, points)
    if suffix == '.json':
        content = read_json(path)
        if isinstance(content, list):
            return read_endovis(path, content)
        return read_coco(path, content, points)
    raise SurgtoolError(f'{path}: not labels; give {_FORMATS}')


def _read_folder(folder: Path, split: str, points: PointMap) -> list[LabelledFrame]:
    if is_under_review(folder / TABLE):  # The CVAT file beside it lacks the corrections.
        return read_table(folder / TABLE, points=points)
    if is_cvat(folder / ANNOTATIONS):
        frames = read_cvat(folder / ANNOTATIONS, points)
        if (folder / TABLE).is_file():
            check_same_labels(folder, frames, read_table(folder / TABLE, points=points))
        return frames
    if voc_annotations(folder):
        return read_voc(folder, split)
    if (folder / 'data.yaml').exists():
        return read_yolo(folder / 'data.yaml', split, points)
    files = files_in(folder, ('.csv', '.json', *_YAML))
    if files and all(file.name.endswith('_labels.json') for file in files):
        return [frame for file in files for frame in _read_any(file, split, points)]
    hint = f'name a file in it, such as {files[0].name}' if files else f'give {_FORMATS}'
    raise SurgtoolError(f'{folder}: not a data set; {hint}')


def _classes(frames: Iterable[LabelledFrame]) -> list[str]:
    """The classes in `frames`, in order of appearance."""
    return list(dict.fromkeys(each.instrument for frame in frames for each in frame.instruments))


def _new_names(names: list[str], rename: Mapping[str, str], known: Sequence[str]) -> dict[str, str]:
    """Map each class's `class_key` to the name that it has in the set."""
    spellings = {class_key(name): name for name in (*_SIDES, *known, *rename.values())}
    new_names = {class_key(old): new for old, new in rename.items()}
    for name in names:
        new_names.setdefault(class_key(name), ' '.join(unicodedata.normalize('NFC', name).split()))
    return {old: spellings.setdefault(class_key(new), new) for old, new in new_names.items()}
