"""YOLO: a data.yaml, and a text file of boxes per image."""

import logging
from pathlib import Path
from typing import Any

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.records import Detection, LabelledFrame, only_tip
from surgtool_detector.data.labels.parsing import clipped, number
from surgtool_detector.data.paths import files_in, named_path, read_text, read_yaml
from surgtool_detector.data.sources.stills import IMAGE_SUFFIXES, image_size

log = logging.getLogger(__name__)

_SPLITS = ('train', 'val', 'test')
_FARTHEST = 1.5
"""A share of the picture's size. A value above it is in pixels, not just past the edge."""


def read_yolo(path: Path, split: str) -> list[LabelledFrame]:
    """The images of `split`, or of the only split. One with no label file is empty."""
    config = read_yaml(path)
    with located(path):
        names = _names(config)
        point_values = _point_values(config)
        chosen = _pick_split(config, split)
        images = _images(path.absolute().parent, config, chosen)
    if chosen != split:
        log.warning(f'{path} has no "{split}" images: using its only split, "{chosen}"')
    frames, missing = [], 0
    for image in images:
        file = next(filter(Path.exists, _label_places(image)), None)
        missing += file is None
        labels = _read_boxes(file, image, names, point_values) if file else ()
        frames.append(LabelledFrame(image.resolve(), 0, labels))
    if images and missing == len(images):
        raise SurgtoolError(
            f'{path}: no image has a label file; that of {images[0]} belongs at '
            f'{_label_places(images[0])[0]}'
        )
    if missing:
        log.warning(
            f'{path}: {missing} of {len(images)} images have no label file, and count as background'
        )
    return frames


def _names(config: Any) -> dict[str, str]:
    names = config.get('names') if isinstance(config, dict) else None
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict):
        raise SurgtoolError('not a YOLO data.yaml: it has no list of class "names"')
    for key, name in names.items():
        if not (isinstance(name, str) and name.strip()):
            raise SurgtoolError(f'class {key} has no name')
    return {key: name.strip() for key, name in names.items()}


def _point_values(config: dict[str, Any]) -> tuple[int, int]:
    """In a pose data set, how many keypoints follow each box, and how many values each has."""
    shape = config.get('kpt_shape', ['0', '0'])
    if not isinstance(shape, list) or len(shape) != 2:
        raise SurgtoolError(f'kpt_shape is {shape!r}, not [keypoints, values]')
    return int(number(shape[0], 'kpt_shape')), int(number(shape[1], 'kpt_shape'))


def _pick_split(config: dict[str, Any], split: str) -> str:
    splits = [each for each in _SPLITS if config.get(each) not in (None, '', 'null', '~', [])]
    if split not in splits and len(splits) != 1:
        raise SurgtoolError(f'it has no "{split}" images; its splits are: {", ".join(splits)}')
    return split if split in splits else splits[0]


def _images(here: Path, config: dict[str, Any], split: str) -> list[Path]:
    entries = config[split]
    # A data set that was moved often keeps the `path` of its old place.
    roots = (named_path(here, str(config.get('path', ''))), here)
    images = []
    for entry in map(str, entries if isinstance(entries, list) else [entries]):
        place = _existing(entry, roots)
        if place.is_dir():
            images += files_in(place, IMAGE_SUFFIXES, deep=True)
        else:
            lines = filter(str.strip, read_text(place).splitlines())
            images += [_existing(line, (place.parent, *roots)) for line in lines]
    return images


def _existing(name: str, roots: tuple[Path, ...]) -> Path:
    # Roboflow writes ../train/images, and CVAT data/images, for folders beside the file.
    for spelling in (name, name.removeprefix('../'), name.removeprefix('data/')):
        for root in roots:
            if (path := named_path(root, spelling)).exists():
                return path
    raise SurgtoolError(f'{named_path(roots[0], name)} does not exist')


def _label_places(image: Path) -> list[Path]:
    """The image's path with its last `images` turned into `labels`, then a file beside it."""
    beside = image.with_suffix('.txt')
    before, found, after = beside.as_posix().rpartition('/images/')
    return [Path(f'{before}/labels/{after}'), beside] if found else [beside]


def _read_boxes(
    path: Path, image: Path, names: dict[str, str], point_values: tuple[int, int]
) -> tuple[Detection, ...]:
    lines = [(at, text.split()) for at, text in enumerate(read_text(path).splitlines(), 1)]
    lines = [(at, fields) for at, fields in lines if fields]
    size = image_size(image) if lines else (0, 0)
    labels = []
    for line, fields in lines:
        with located(f'{path}, line {line}'):
            labels.append(_label(fields, size, names, point_values))
    return tuple(labels)


def _label(
    fields: list[str], size: tuple[int, int], names: dict[str, str], point_values: tuple[int, int]
) -> Detection:
    points, per_point = point_values
    expected = 5 + points * per_point
    is_outline = not points and len(fields) >= 7 and len(fields) % 2 == 1
    if len(fields) != expected and not is_outline:
        raise SurgtoolError(f'{len(fields)} fields, not {expected}: class, x, y, width, height')
    key = f'{number(fields[0], "the class"):g}'
    if key not in names:
        raise SurgtoolError(f'class {fields[0]} is not among the names in the data.yaml')
    values = [number(field, 'a coordinate') for field in fields[1:]]
    if (largest := max(values if is_outline else values[:4])) > _FARTHEST:
        raise SurgtoolError(f"{largest:g} is not a share of the picture's size, from 0 to 1")
    if is_outline:
        xs, ys = values[0::2], values[1::2]
    else:
        x, y, across, down = values[:4]
        if across <= 0 or down <= 0:
            raise SurgtoolError('the width and height must be above 0')
        xs, ys = [x - across / 2, x + across / 2], [y - down / 2, y + down / 2]
    width, height = size
    box = clipped((min(xs) * width, min(ys) * height, max(xs) * width, max(ys) * height), size)
    point = values[4:] if points == 1 else []
    has_tip = any(point[:2]) and all(point[2:])  # The third value is 0 where it is unlabelled.
    tip = (point[0] * width, point[1] * height) if has_tip else None
    return Detection(names[key], box, only_tip(tip))
