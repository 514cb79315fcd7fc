"""YOLO: a data.yaml, and a text file of boxes and keypoints per image."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.records import Box, Detection, LabelledFrame, Point
from surgtool_detector.data.labels.parsing import clipped, number
from surgtool_detector.data.labels.point_map import PointMap
from surgtool_detector.data.labels.skeleton import flagged_parts
from surgtool_detector.data.paths import files_in, named_path, read_text, read_yaml
from surgtool_detector.data.sources.stills import IMAGE_SUFFIXES, image_size

log = logging.getLogger(__name__)

_SPLITS = ('train', 'val', 'test')
_MAX_CLASSES = 10_000
_MAX_KEYPOINTS = 1000
_FARTHEST = 1.5
"""A share of the picture's size. A value above it is in pixels, not just past the edge."""


class _Layout(NamedTuple):
    """What a line of a label file holds. Classes go by their number, as text."""

    classes: dict[str, str]
    parts: dict[str, list[str]]
    """Each class's keypoint names."""
    values_per_point: int


def read_yolo(path: Path, split: str, points: PointMap) -> list[LabelledFrame]:
    """The images of `split`, or of the only split. One with no label file is empty."""
    config = read_yaml(path)
    with located(path):
        layout = _layout(config, points)
        config.setdefault('val', config.get('validation'))
        chosen = _pick_split(config, split)
        images = _images(path.absolute().parent, config, chosen)
    if chosen != split:
        log.warning(f'{path} has no "{split}" images: using its only split, "{chosen}"')
    frames, missing = [], 0
    for image in images:
        file = next(filter(Path.exists, _label_places(image)), None)
        missing += file is None
        labels = _read_labels(file, image, layout, points) if file else ()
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
    if not names and isinstance(config, dict) and 'nc' in config:
        count = number(config['nc'], 'nc')
        if not 1 <= count <= _MAX_CLASSES:
            raise SurgtoolError(f'nc is {count:g}, not 1 to {_MAX_CLASSES}')
        names = [f'class_{index}' for index in range(int(count))]
    if isinstance(names, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict):
        raise SurgtoolError('not a YOLO data.yaml: it has no list of class "names", and no "nc"')
    for key, name in names.items():
        if not (isinstance(name, str) and name.strip()):
            raise SurgtoolError(f'class {key} has no name')
    return {key: name.strip() for key, name in names.items()}


def _layout(config: Any, points: PointMap) -> _Layout:
    """Keypoints go by `kpt_names`, or else by number from 0. A lone unknown one is the tip."""
    classes, shape = _names(config), config.get('kpt_shape', ['0', '2'])
    if not isinstance(shape, list) or len(shape) != 2 or shape[1] not in ('2', '3'):
        raise SurgtoolError(f'kpt_shape is {shape!r}, not [keypoints, 2 or 3]')
    count, listed, parts = int(number(shape[0], 'kpt_shape')), config.get('kpt_names'), {}
    if not 0 <= count <= _MAX_KEYPOINTS:
        raise SurgtoolError(f'kpt_shape gives {count} keypoints, not 0 to {_MAX_KEYPOINTS}')
    for key, name in classes.items():
        names = listed.get(key, listed.get(name)) if isinstance(listed, dict) else listed
        names = names or list(range(count))
        if not isinstance(names, list) or len(names) != count:
            raise SurgtoolError(f'kpt_names must list {count} names for {name}, as kpt_shape says')
        names = [str(each).strip() for each in names]
        parts[key] = ['tip'] if count == 1 and not points.knows(names[0]) else names
    return _Layout(classes, parts, int(shape[1]))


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


def _read_labels(
    path: Path, image: Path, layout: _Layout, points: PointMap
) -> tuple[Detection, ...]:
    lines = [(at, text.split()) for at, text in enumerate(read_text(path).splitlines(), 1)]
    lines = [(at, fields) for at, fields in lines if fields]
    size = image_size(image) if lines else (0, 0)
    labels = []
    for line, fields in lines:
        with located(f'{path}, line {line}'):
            labels += points.labels(*_annotation(fields, size, layout))
    return tuple(labels)


def _annotation(
    fields: list[str], size: tuple[int, int], layout: _Layout
) -> tuple[str, Box | None, list[tuple[str, Point | None]]]:
    """A line's class, its box unless that has no size, and its labelled keypoints."""
    key = f'{number(fields[0], "the class"):g}'
    if key not in layout.classes:
        raise SurgtoolError(f'class {fields[0]} is not among the names in the data.yaml')
    names, step = layout.parts[key], layout.values_per_point
    expected = 5 + len(names) * step
    is_outline = not names and len(fields) >= 7 and len(fields) % 2 == 1
    if len(fields) != expected and not is_outline:
        raise SurgtoolError(f'{len(fields)} fields, not {expected}: class, x, y, width, height')
    values = [number(field, 'a coordinate') for field in fields[1:]]
    keypoints = [values[start : start + step] for start in range(4, expected - 1, step)]
    if step == 2:  # With no flag, a point that is negative or at the origin is unlabelled.
        keypoints = [[x, y, 2 * (min(x, y) >= 0 and max(x, y) > 0)] for x, y in keypoints]
    shares = values if is_outline else values[:4] + [max(p[:2]) for p in keypoints if p[2] == 2]
    if (largest := max(shares)) > _FARTHEST:
        raise SurgtoolError(f"{largest:g} is not a share of the picture's size, from 0 to 1")
    width, height = size
    parts = list(flagged_parts(names, [(x * width, y * height, v) for x, y, v in keypoints]))
    if is_outline:
        xs, ys = values[0::2], values[1::2]
    else:
        x, y, across, down = values[:4]
        if parts and across == down == 0:
            return layout.classes[key], None, parts
        if across <= 0 or down <= 0:
            raise SurgtoolError('the width and height must be above 0')
        xs, ys = [x - across / 2, x + across / 2], [y - down / 2, y + down / 2]
    box = clipped((min(xs) * width, min(ys) * height, max(xs) * width, max(ys) * height), size)
    return layout.classes[key], box, parts
