"""DeepLabCut projects: `labeled-data/VIDEO/CollectedData_SCORER.csv`, beside `config.yaml`."""

import csv
import logging
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.records import KEYPOINTS, Detection, LabelledFrame, Point
from surgtool_detector.data.labels.parsing import check_one_reading, class_key, number
from surgtool_detector.data.labels.point_map import PointMap
from surgtool_detector.data.labels.skeleton import make_label
from surgtool_detector.data.paths import files_in, named_path, read_text, read_yaml

log = logging.getLogger(__name__)

_DATA, _CONFIG, _PREFIX = 'labeled-data', 'config.yaml', 'CollectedData'
_UNIQUE = 'single'
"""The individual that holds a multi-animal project's `uniquebodyparts`."""
_DELIMITER = re.compile(r'^[" ]*coords[" ]*([,;\t])', re.I | re.M)
_BLANK = ('', 'nan')


class Part(NamedTuple):
    """A body part. `individual` is '' where the file names none."""

    individual: str
    name: str


def is_deeplabcut(path: Path) -> bool:
    """Whether `path` is a project, its settings, or a folder or file of its labels."""
    if path.is_dir():
        return path.name == _DATA or (path / _DATA).is_dir() or any(path.glob(f'{_PREFIX}*'))
    if path.suffix.lower() in ('.yaml', '.yml'):
        settings = read_yaml(path)
        return isinstance(settings, dict) and {'scorer', 'bodyparts'} <= settings.keys()
    if path.suffix.lower() in ('.csv', '.tsv', '.txt'):
        return path.name.startswith(_PREFIX) or bool(_DELIMITER.search(read_text(path)[:100_000]))
    return path.name.startswith(_PREFIX) and path.suffix == '.h5'


def read_deeplabcut(path: Path, points: PointMap) -> list[LabelledFrame]:
    """The frames that have a point. A blank point of an instrument that has others is hidden."""
    frames, blank = [], 0
    for file in _label_files(path):
        owners: dict[Part, tuple[str, str]] = {}
        for line, image, places in _rows(file):
            with located(file):
                owners = owners or _owners(list(places), points)
            if not any(places.values()):
                blank += 1
                continue
            with located(f'{file}, line {line}'):
                frames.append(LabelledFrame(_image(file, image), 0, _labels(places, owners)))
    if blank:  # DeepLabCut writes such a row for each frame that was extracted but not labelled.
        log.warning(f'{path}: left out {blank} frames that have no point, as unlabelled')
    return frames


def _label_files(path: Path) -> list[Path]:
    if (path / _DATA).is_dir():
        has_settings = (path / _CONFIG).is_file() and is_deeplabcut(path / _CONFIG)
        path /= _CONFIG if has_settings else _DATA
    if path.is_dir():
        found = _collected(path)
    elif path.suffix.lower() in ('.yaml', '.yml'):
        stem = f'{_PREFIX}_{read_yaml(path)["scorer"]}'
        if not (found := [file for file in _collected(path.parent / _DATA) if file.stem == stem]):
            raise SurgtoolError(f'{path}: no folder in {_DATA} beside it has {stem}.csv')
    else:
        found = [path]
    files = list(dict.fromkeys(f.with_suffix('.csv') if f.suffix == '.h5' else f for f in found))
    if missing := [file for file in files if not file.is_file()]:
        raise SurgtoolError(
            f'{missing[0]} is missing, and the .h5 file is not read: save the labels again in '
            'DeepLabCut, which writes both'
        )
    return files


def _collected(folder: Path) -> list[Path]:
    files = files_in(folder, ('.csv', '.h5'), deep=folder.name == _DATA)
    return [file for file in files if file.name.startswith(_PREFIX)]


def _rows(file: Path) -> Iterator[tuple[int, str, dict[Part, Point | None]]]:
    """Each row's line number, image and points."""
    text = read_text(file)
    if not (delimiter := _DELIMITER.search(text)):
        raise SurgtoolError(f'{file}: no row starts with coords, as one does in DeepLabCut labels')
    reader = csv.reader(text.split('\n'), delimiter=delimiter[1], skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if cells]
    except csv.Error as error:
        raise SurgtoolError(f'{file}, line {reader.line_num}: not valid CSV: {error}') from error
    start = [cells[0].casefold() for _, cells in rows].index('coords') + 1
    with located(file):
        if 'likelihood' in rows[start - 1][1] and not file.name.startswith(_PREFIX):
            raise SurgtoolError(
                f"these are DeepLabCut's predictions, not labels: give a {_PREFIX} file"
            )
        columns = _columns({cells[0].casefold(): cells for _, cells in rows[:start]})
    first = min(min(pair) for pair in columns.values())
    last = max(max(pair) for pair in columns.values())
    for line, cells in rows[start:]:
        if any(cells):
            cells += [''] * (last + 1 - len(cells))
            with located(f'{file}, line {line}'):
                places = {
                    part: _point(part.name, cells[x], cells[y], delimiter[1])
                    for part, (x, y) in columns.items()
                }
            # The path is one cell, or since DeepLabCut 2.2 a cell for each of its three parts.
            yield line, '/'.join(filter(None, cells[:first])), places


def _columns(header: dict[str, list[str]]) -> dict[Part, tuple[int, int]]:
    """Where each part's x and y are, from the header's rows by their first cell."""
    if 'bodyparts' not in header:
        raise SurgtoolError('no row above coords starts with bodyparts')
    names, individuals, axes = (
        defaultdict(str, enumerate(header.get(row, ())))
        for row in ('bodyparts', 'individuals', 'coords')
    )
    found: dict[Part, dict[str, int]] = {}
    for column, axis in axes.items():
        if (axis := axis.casefold()) in ('x', 'y'):
            individual = '' if individuals[column] == _UNIQUE else individuals[column]
            part = Part(individual, names[column])
            if found.setdefault(part, {}).setdefault(axis, column) != column:
                raise SurgtoolError(f'two columns hold the {axis} of {part.name!r}')
    if not found or not all(part.name and len(pair) == 2 for part, pair in found.items()):
        raise SurgtoolError('the rows bodyparts and coords must give each part an x and a y')
    return {part: (pair['x'], pair['y']) for part, pair in found.items()}


def _point(name: str, x: str, y: str, delimiter: str) -> Point | None:
    if x.casefold() in _BLANK and y.casefold() in _BLANK:
        return None
    if delimiter == ';':
        check_one_reading(x, name, '.')
        check_one_reading(y, name, '.')
    # DeepLabCut puts the first pixel's centre at 0.
    return number(x, f'the x of {name}') + 0.5, number(y, f'the y of {name}') + 0.5


def _owners(parts: Sequence[Part], points: PointMap) -> dict[Part, tuple[str, str]]:
    """The class and the point that each part stands for, without the parts that are left out."""
    targets = {part: target for part in parts if (target := points.target(part.name))}
    owners = {part: (t.instrument or part.individual, t.point) for part, t in targets.items()}
    unowned = [part for part, (owner, _) in owners.items() if not owner]
    if unowned or not owners:
        part = (unowned or parts)[0]
        point = targets[part].point if unowned else 'jaw1'
        example = f'{part.name}={point}' if part.individual else f'{part.name}=left.{point}'
        raise SurgtoolError(
            f'say what its parts are, as in --map {shlex.quote(example)}. The parts are '
            f'{", ".join(dict.fromkeys(part.name for part in parts))}; '
            f'the points are {", ".join(KEYPOINTS)}'
        )
    return owners


def _labels(
    places: dict[Part, Point | None], owners: dict[Part, tuple[str, str]]
) -> tuple[Detection, ...]:
    """A frame's instruments. One that shows no more than its shaft is out of view."""
    groups: dict[tuple[str, str], tuple[str, dict[str, Point | None]]] = {}
    for part, (owner, point) in owners.items():
        _, skeleton = groups.setdefault((part.individual, class_key(owner)), (owner, {}))
        if point in skeleton:
            raise SurgtoolError(f'{part.name} is the second part that stands for {owner}.{point}')
        skeleton[point] = places[part]
    return tuple(
        make_label(owner, None, skeleton)
        for owner, skeleton in groups.values()
        if any(place for point, place in skeleton.items() if point != 'shaft')
    )


def _image(file: Path, name: str) -> Path:
    """The image, by its video's folder in the project, or else beside the labels."""
    tail = named_path(Path(), name).parts[-2:]
    projects = [folder / _DATA for folder in file.resolve().parents[:4]]
    for image in (*(data.joinpath(*tail) for data in projects), file.parent.joinpath(*tail[-1:])):
        if image.is_file():
            return image.resolve()
    raise SurgtoolError(f'the image {name!r} is missing')
