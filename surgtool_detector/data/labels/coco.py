"""COCO JSON."""

import logging
from pathlib import Path
from typing import Any

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.records import Box, Detection, LabelledFrame, Point
from surgtool_detector.data.labels.parsing import checked, number
from surgtool_detector.data.labels.pictures import labelled_size
from surgtool_detector.data.labels.point_map import PointMap
from surgtool_detector.data.labels.skeleton import flagged_parts, tool_name
from surgtool_detector.data.paths import named_path

log = logging.getLogger(__name__)


def read_coco(path: Path, content: Any, points: PointMap) -> list[LabelledFrame]:
    """Every image that `content` lists. One with no annotation is empty."""
    with located(path):
        categories, images = (_by_id(content, key) for key in ('categories', 'images'))
        found: dict[str, list[Detection]] = {key: [] for key in images}
        crowds = 0
        for place, annotation in enumerate(_records(content, 'annotations'), 1):
            with located(f'annotation {annotation.get("id", f"number {place}")}'):
                labels = _look_up(found, annotation, 'image_id')
                if annotation.get('iscrowd') in (1, '1'):
                    crowds += 1
                else:
                    category = _look_up(categories, annotation, 'category_id')
                    labels += _labels(annotation, category, points)
        folders = _image_folders(path)
        frames = []
        for key, image in images.items():
            source = _find(image.get('file_name'), folders)
            labelled_size(source, image.get('width'), image.get('height'))
            frames.append(LabelledFrame(source, 0, tuple(found[key])))
    if crowds:
        log.warning(f'{path}: left out {crowds} crowd annotations')
    return frames


def _records(content: Any, key: str) -> list[dict[str, Any]]:
    records = content.get(key) if isinstance(content, dict) else None
    if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
        raise SurgtoolError(f'not COCO labels: it has no list of "{key}"')
    return records


def _by_id(content: Any, key: str) -> dict[str, dict[str, Any]]:
    by_id: dict[str, dict[str, Any]] = {}
    for record in _records(content, key):
        if record.get('id') is None:
            raise SurgtoolError(f'one of the {key} has no id')
        if by_id.setdefault(_id(record['id']), record) != record:
            raise SurgtoolError(f'two {key} have the id {record["id"]}')
    return by_id


def _id(value: Any) -> str:
    """Exporters write the same id as 1, 1.0 or "1"."""
    return str(value).removesuffix('.0')


def _look_up(listed: dict[str, Any], annotation: dict[str, Any], key: str) -> Any:
    if _id(annotation.get(key)) not in listed:
        raise SurgtoolError(f'its {key} is {annotation.get(key)!r}, which the file does not list')
    return listed[_id(annotation[key])]


def _labels(
    annotation: dict[str, Any], category: dict[str, Any], points: PointMap
) -> list[Detection]:
    name = '' if category.get('name') is None else str(category['name']).strip()
    if not name:
        raise SurgtoolError(f'its category, {category["id"]}, has no name')
    attributes = annotation.get('attributes')  # Where CVAT puts what COCO has no field for.
    fields = (attributes if isinstance(attributes, dict) else {}) | annotation
    track, tool = fields.get('track_id'), tool_name(str(fields.get('tool') or ''))
    box, parts = _box(annotation.get('bbox')), _parts(annotation, category)
    return points.labels(name, box, parts, tool, '' if track is None else _id(track))


def _box(bbox: Any) -> Box | None:
    """The box, or None where it is missing, empty or all zeros."""
    if bbox in (None, [], [0, 0, 0, 0]):
        return None
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise SurgtoolError(f'bbox is {bbox!r}, not [x, y, width, height]')
    x, y, width, height = (number(value, 'a bbox value') for value in bbox)
    return checked((x, y, x + width, y + height))


def _parts(annotation: dict[str, Any], category: dict[str, Any]) -> list[tuple[str, Point | None]]:
    """The labelled keypoints, by the category's names, or by number from 0 where it has none."""
    names, values = category.get('keypoints'), annotation.get('keypoints')
    if not values:
        return []
    if not isinstance(values, list):
        raise SurgtoolError(f'keypoints is {values!r}, not a list of numbers')
    if not (names and isinstance(names, list)):
        names = range(len(values) // 3)
    if len(values) != 3 * len(names):
        raise SurgtoolError(f'it has {len(values)} keypoint values, not {3 * len(names)}')
    numbers = [number(value, 'a keypoint value') for value in values]
    triples = [numbers[start : start + 3] for start in range(0, len(numbers), 3)]
    return list(flagged_parts([str(name).strip() for name in names], triples))


def _image_folders(path: Path) -> list[Path]:
    """Where COCO itself, CVAT, Label Studio and Roboflow put the images, most specific first."""
    here = path.resolve().parent
    subset = path.stem.removeprefix('instances_').removeprefix('person_keypoints_')
    places = (f'images/{subset}', subset, '.', 'images')
    return [root / place for root in (here, here.parent) for place in places]


def _find(name: Any, folders: list[Path]) -> Path:
    if not isinstance(name, str) or not name.strip():
        raise SurgtoolError('an image has no file_name')
    # The bare name serves where the file holds paths of the machine that it was exported on.
    for spelling in (name, named_path(Path(), name).name):
        for folder in folders:
            if (image := named_path(folder, spelling)).is_file():
                return image.resolve()
    raise SurgtoolError(
        f'the image {name} is not beside it, nor in an images folder there or above'
    )
