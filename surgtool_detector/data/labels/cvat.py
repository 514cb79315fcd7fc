"""The format "CVAT for images 1.1": a box per instrument, and a point called `tip` for each."""

import atexit
import json
import logging
import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from scipy.optimize import linear_sum_assignment

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.records import Box, Detection, LabelledFrame, Point, only_tip
from surgtool_detector.data.labels.parsing import LINE, checked, number, parse_xml
from surgtool_detector.data.labels.pictures import labelled_size
from surgtool_detector.data.paths import named_path
from surgtool_detector.data.sources.stills import image_size

log = logging.getLogger(__name__)

ANNOTATIONS = 'annotations.xml'
TIP = 'tip'
REACH = 0.25
"""How far outside its box a tip may lie, over the box's longer side."""
MAX_UNPACKED = 20 * 10**9
_SIDES = ('xtl', 'ytl', 'xbr', 'ybr')


def is_cvat(path: Path) -> bool:
    """Whether `path` is a file as CVAT exports them."""
    suffix = path.suffix.lower()
    return path.is_file() and (
        suffix == '.zip' or (suffix == '.xml' and parse_xml(path).tag == 'annotations')
    )


def read_cvat(path: Path) -> list[LabelledFrame]:
    """Every image of an export, zipped or not. Images that it lacks are looked for beside it."""
    xml = _unpack(path) if path.suffix.lower() == '.zip' else path
    root = parse_xml(xml)
    if root.find('track') is not None:
        raise SurgtoolError(f'{path}: this is CVAT for video; export "CVAT for images 1.1"')
    folders = [file.parent / place for file in (xml, path) for place in ('images', '.')]
    with located(path):
        tip_label = _tip_label(root)
    frames, strays, first = [], 0, ''
    for image in root.findall('image'):
        with located(f'{path}, line {image.get(LINE)}'):
            source = _find(image, folders)
            labelled_size(source, image.get('width'), image.get('height'))
            boxes, tips = _shapes(image, tip_label)
        instruments = _with_tips(boxes, tips)
        strays += len(tips) - sum(each.tip is not None for each in instruments)
        if strays and not first:
            first = source.name
        frames.append(LabelledFrame(source, 0, instruments))
    if strays:
        log.warning(
            f'{path}: left out {strays} tips that belong to no one box, first in {first}; '
            'put each at its box, and group the two where boxes overlap'
        )
    return frames


def write_cvat(frames: Sequence[LabelledFrame], classes: Iterable[str], folder: Path) -> None:
    """Write the annotations of image files, and the label list that a CVAT task is made with."""
    root = Element('annotations')
    SubElement(root, 'version').text = '1.1'
    for index, frame in enumerate(frames):
        width, height = map(str, image_size(frame.source))
        image = SubElement(
            root, 'image', id=str(index), name=frame.source.name, width=width, height=height
        )
        for group, each in enumerate(frame.instruments, 1):
            shape = {'occluded': '0', 'source': 'auto', 'group_id': str(group)}
            sides = {side: f'{value:.2f}' for side, value in zip(_SIDES, each.box, strict=True)}
            SubElement(image, 'box', {'label': each.instrument} | sides | shape)
            if each.tip:
                point = f'{each.tip[0]:.2f},{each.tip[1]:.2f}'
                SubElement(image, 'points', {'label': TIP, 'points': point} | shape)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(folder / ANNOTATIONS, 'utf-8', xml_declaration=True)
    kinds = dict.fromkeys(classes, 'rectangle') | {TIP: 'points'}
    labels = [{'name': name, 'type': kind, 'attributes': []} for name, kind in kinds.items()]
    (folder / 'cvat_labels.json').write_text(json.dumps(labels, indent=2) + '\n')


def _unpack(path: Path) -> Path:
    """Unzip into a scratch folder that lasts as long as the process, and return the XML file."""
    folder = Path(tempfile.mkdtemp(prefix='surgtool-'))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                raise SurgtoolError(f'{path}: it holds over 20 GB; unzip it, and give the folder')
            archive.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise SurgtoolError(f'{path}: cannot be unzipped: {error}') from error
    found = list(folder.rglob(ANNOTATIONS))
    if len(found) != 1:
        raise SurgtoolError(
            f'{path}: not a "CVAT for images 1.1" export, which holds one {ANNOTATIONS}; '
            'unzip other formats first'
        )
    return found[0]


def _find(image: Element, folders: Sequence[Path]) -> Path:
    name = image.get('name', '')
    # A project's export sorts its images by subset, and a video's frames are named with no suffix.
    for folder, subset, suffix in product(
        folders, (image.get('subset', ''), ''), ('', '.PNG', '.png', '.jpg')
    ):
        if (file := named_path(folder / subset, name + suffix)).is_file():
            return file.resolve()
    raise SurgtoolError(
        f'the image {name} is missing: export with "Save images", '
        'or put the export beside the images folder'
    )


def _tip_label(root: Element) -> str | None:
    """The label that tells tips from other points, or None where every point is a tip."""
    points, boxes = (
        {_label(e) for e in root.iterfind(f'image/{tag}')} for tag in ('points', 'box')
    )
    if TIP in points:
        return TIP
    if len(points) > 1 and not points <= boxes:
        raise SurgtoolError(
            f'its points are called {", ".join(sorted(points))}; call those that are tips {TIP}'
        )
    return None


def _label(shape: Element) -> str:
    return shape.get('label', '').strip().casefold()


def _shapes(
    image: Element, tip_label: str | None
) -> tuple[list[tuple[Detection, str]], list[tuple[Point, str]]]:
    """The boxes and the tips, each with its group."""
    boxes, tips = [], []
    for shape in image:
        name, group = shape.get('label', '').strip(), shape.get('group_id', '')
        with located(f'<{shape.tag}> on line {shape.get(LINE)}'):
            if shape.tag == 'points' and tip_label in (None, _label(shape)):
                points = [text.partition(',')[::2] for text in shape.get('points', '').split(';')]
                if len(points) > 1:
                    raise SurgtoolError('a tip is one point, midway between the ends of the jaws')
                tips.append(((number(points[0][0], 'x'), number(points[0][1], 'y')), group))
            elif shape.tag == 'box' and name and not number(shape.get('rotation', 0), 'rotation'):
                x1, y1, x2, y2 = (number(shape.get(side), side) for side in _SIDES)
                boxes.append((Detection(name, checked((x1, y1, x2, y2))), group))
            elif shape.tag not in ('tag', 'points'):
                raise SurgtoolError('only upright, labelled rectangles and points can be read')
    return boxes, tips


def _with_tips(
    boxes: list[tuple[Detection, str]], tips: list[tuple[Point, str]]
) -> tuple[Detection, ...]:
    """Give each box the tip of its group, or else the nearest, unless two boxes fit it equally."""
    # A pair gains 1, less its distance. A shared group outweighs all pairs that have none.
    gain = np.zeros((len(boxes), len(tips)))
    for row, (label, group) in enumerate(boxes):
        for column, (tip, tip_group) in enumerate(tips):
            if (outside := _outside(tip, label.box)) <= REACH:
                gain[row, column] = 1 - outside + len(boxes) * bool(group and group == tip_group)
    labels = [label for label, _ in boxes]
    rows, columns = linear_sum_assignment(gain, maximize=True)
    best = gain[rows, columns].sum()
    for row, column in zip(rows, columns, strict=True):
        without = gain.copy()
        without[row, [tip == tips[column][0] for tip, _ in tips]] = 0
        if not math.isclose(without[linear_sum_assignment(without, maximize=True)].sum(), best):
            labels[row] = replace(labels[row], keypoints=only_tip(tips[column][0]))
    return tuple(labels)


def _outside(point: Point, box: Box) -> float:
    gaps = (max(box[axis] - point[axis], point[axis] - box[axis + 2], 0) for axis in (0, 1))
    return math.hypot(*gaps) / max(box[2] - box[0], box[3] - box[1])
