"""COCO JSON."""

import logging
from pathlib import Path
from typing import Any

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.records import Detection, LabelledFrame, Point, only_tip
from surgtool_detector.data.labels.parsing import checked, number
from surgtool_detector.data.labels.pictures import labelled_size
from surgtool_detector.data.paths import named_path

log = logging.getLogger(__name__)


def read_coco(path: Path, content: Any) -> list[LabelledFrame]:
    """Every image that `content` lists. One with no annotation is empty."""
    with located(path):
        categories, images = (_by_id(content, key) for key in ('categories', 'images'))
        found: dict[str, list[Detection]] = {key: [] for key in images}
        crowds = 0
        for place, annotation in enumerate(_records(content, 'annotations'), 1):
            with located(f'annotation {annotation.get("id", f"number {place}")}'):
                boxes = _look_up(found, annotation, 'image_id')
                if annotation.get('iscrowd') in (1, '1'):
                    crowds += 1
                else:
                    category = _look_up(categories, annotation, 'category_id')
                    boxes.append(_label(annotation, category))
        folders = _image_folders(path)
        frames = []
        for key, image in images.items():
            source = _find(image.get('file_name'), folders)
            labelled_size(source, image.get('width'), image.get('height'))
            frames.append(LabelledFrame(source, 0, tuple(found[key])))
    keypoints = [name for each in categories.values() for name in _keypoint_names(each)]
    if keypoints and 'tip' not in keypoints:
        log.warning(f'{path}: read no tips, since no keypoint is called tip')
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


def _label(annotation: dict[str, Any], category: dict[str, Any]) -> Detection:
    bbox = annotation.get('bbox')
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise SurgtoolError(f'bbox is {bbox!r}, not [x, y, width, height]')
    x, y, width, height = (number(value, 'a bbox value') for value in bbox)
    name = '' if category.get('name') is None else str(category['name']).strip()
    if not name:
        raise SurgtoolError(f'its category, {category["id"]}, has no name')
    attributes = annotation.get('attributes')
    track = (attributes if isinstance(attributes, dict) else {}).get('track_id')  # CVAT's place.
    track = annotation.get('track_id', track)
    box = checked((x, y, x + width, y + height))
    return Detection(
        name, box, only_tip(_tip(annotation, category)), id='' if track is None else _id(track)
    )


def _keypoint_names(category: dict[str, Any]) -> list[str]:
    names = category.get('keypoints')
    return [str(name).strip().casefold() for name in names] if isinstance(names, list) else []


def _tip(annotation: dict[str, Any], category: dict[str, Any]) -> Point | None:
    """The keypoint that the category calls `tip`, where it is labelled."""
    names, points = _keypoint_names(category), annotation.get('keypoints')
    if not ('tip' in names and isinstance(points, list) and points):
        return None
    if len(points) != 3 * len(names):
        raise SurgtoolError(f'it has {len(points)} keypoint values, not {3 * len(names)}')
    start = 3 * names.index('tip')
    x, y, visibility = (number(value, 'a keypoint value') for value in points[start : start + 3])
    return (x, y) if visibility else None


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
