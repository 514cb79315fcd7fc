"""The format "CVAT for images 1.1": boxes, skeletons, and points that lie at their boxes."""

import atexit
import logging
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from xml.etree.ElementTree import Element

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.data.labels.cvat_shapes import are_all_tips, image_labels
from surgtool_detector.data.labels.parsing import LINE, check_xml_size, parse_xml
from surgtool_detector.data.labels.pictures import labelled_size
from surgtool_detector.data.labels.point_map import PointMap
from surgtool_detector.data.paths import named_path

log = logging.getLogger(__name__)

ANNOTATIONS = 'annotations.xml'
MAX_UNPACKED = 20 * 10**9


def is_cvat(path: Path) -> bool:
    """Whether `path` is a file as CVAT exports them."""
    suffix = path.suffix.lower()
    return path.is_file() and (
        suffix == '.zip' or (suffix == '.xml' and parse_xml(path).tag == 'annotations')
    )


def read_cvat(path: Path, points: PointMap) -> list[LabelledFrame]:
    """Every image of an export, zipped or not. Images that it lacks are looked for beside it."""
    xml = _unpack(path) if path.suffix.lower() == '.zip' else path
    root = parse_xml(xml)
    if root.find('track') is not None:
        raise SurgtoolError(f'{path}: this is CVAT for video; export "CVAT for images 1.1"')
    folders = [file.parent / place for file in (xml, path) for place in ('images', '.')]
    all_tips = are_all_tips(root, points)
    frames, strays, first = [], 0, ''
    for image in root.findall('image'):
        with located(f'{path}, line {image.get(LINE)}'):
            source = _find(image, folders)
            labelled_size(source, image.get('width'), image.get('height'))
            labels, left_over = image_labels(image, points, all_tips)
        strays += left_over
        if strays and not first:
            first = source.name
        frames.append(LabelledFrame(source, 0, labels))
    if strays:
        log.warning(
            f'{path}: left out {strays} points that belong to no one box, first in {first}; '
            'put each at its box, and group them where boxes overlap'
        )
    return frames


def _unpack(path: Path) -> Path:
    """Unzip into a scratch folder that lasts as long as the process, and return the XML file."""
    folder = Path(tempfile.mkdtemp(prefix='surgtool-'))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                raise SurgtoolError(f'{path}: it holds over 20 GB; unzip it, and give the folder')
            for member in archive.infolist():
                if member.filename.endswith(ANNOTATIONS):
                    check_xml_size(path, member.file_size)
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
