"""Pascal VOC: an XML file per image, and lists that split them."""

import logging
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import Element

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.records import Detection, LabelledFrame
from surgtool_detector.data.labels.parsing import LINE, clipped, number, parse_xml
from surgtool_detector.data.labels.pictures import labelled_size
from surgtool_detector.data.paths import files_in, named_path, read_text
from surgtool_detector.data.sources.stills import IMAGE_SUFFIXES, is_image

log = logging.getLogger(__name__)

_IMAGE_FOLDERS = ('JPEGImages', 'images')
_SIDES = ('xmin', 'ymin', 'xmax', 'ymax')


def voc_annotations(folder: Path) -> list[Path]:
    """The XML files of a VOC data set, or of a plain folder of them."""
    if annotations := _child(folder, 'Annotations'):
        return files_in(annotations, ('.xml',), deep=True)
    return files_in(folder, ('.xml',))


def listed_folder(path: Path) -> Path | None:
    """The folder of XML files that a VOC split list refers to, or None for any other file."""
    roots = path.resolve().parents[:3] if path.suffix.lower() == '.txt' else ()
    return next(filter(None, (_child(root, 'Annotations') for root in roots)), None)


def read_voc(path: Path, split: str) -> list[LabelledFrame]:
    """The frames of a split list, of one XML file, or of a folder.

    A folder that has split lists stands for the one called `split`.
    """
    if lists := files_in(path / 'ImageSets', ('.txt',), deep=True):
        path = _pick_list(path, lists, split)
    if path.is_dir():
        files = voc_annotations(path)
    elif annotations := listed_folder(path):
        files = _listed(path, annotations)
    else:
        files = [path]
    images_for = cache(_images_for)
    return [_read_xml(file, images_for(file.absolute().parent)) for file in files]


def _pick_list(folder: Path, lists: list[Path], split: str) -> Path:
    """The list called `split`, or the only one. Those in Main are the ones for detection."""
    lists = [each for each in lists if each.parent.name == 'Main'] or lists
    fitting = [each for each in lists if each.stem == split or len(lists) == 1]
    if not fitting:
        raise SurgtoolError(f'{folder} has no {split}.txt; name a split list, such as {lists[0]}')
    if fitting[0].stem != split:
        log.warning(f'{folder} has no {split}.txt: using its only split list, {fitting[0].name}')
    return fitting[0]


def _child(folder: Path, name: str) -> Path | None:
    return next((p for p in (folder / name, folder / name.lower()) if p.is_dir()), None)


def _listed(path: Path, annotations: Path) -> list[Path]:
    files = []
    for line, text in enumerate(read_text(path).splitlines(), 1):
        words = text.split()
        if not words:
            continue
        # A class's own list adds whether each image shows that class.
        name = text.rsplit(maxsplit=1)[0] if words[1:] and words[-1] in ('1', '0', '-1') else text
        file = named_path(annotations, name)
        file = file.with_suffix('.xml') if is_image(file) else Path(f'{file}.xml')
        if not file.exists():
            raise SurgtoolError(f'{path}, line {line}: {file} does not exist')
        files.append(file)
    return files


def _images_for(folder: Path) -> dict[str, Path]:
    """The images that XML files in `folder` may describe, by name without the suffix."""
    places = [folder, *(folder.parent / name for name in _IMAGE_FOLDERS)]
    for above in folder.parents:
        if above.name.lower() == 'annotations':
            places += (above.parent / name / folder.relative_to(above) for name in _IMAGE_FOLDERS)
    return {image.stem: image for p in reversed(places) for image in files_in(p, IMAGE_SUFFIXES)}


def _read_xml(path: Path, images: dict[str, Path]) -> LabelledFrame:
    root = parse_xml(path)
    if root.tag != 'annotation':
        raise SurgtoolError(f'{path}: not Pascal VOC: it starts with <{root.tag}>')
    # The file's own name comes first, because <filename> goes stale when files are renamed.
    stated = named_path(Path(), root.findtext('filename', ''))
    image = images.get(path.stem) or images.get(stated.stem)
    if image is None:
        raise SurgtoolError(f'{path}: its image is neither beside it nor in JPEGImages or images')
    with located(path):
        width, height = (root.findtext(f'size/{side}', '').strip() for side in ('width', 'height'))
        size = labelled_size(image, width, height)
    labels = tuple(_label(each, size, path) for each in root.findall('object'))
    return LabelledFrame(image.resolve(), 0, labels)


def _label(element: Element, size: tuple[float, float], path: Path) -> Detection:
    name, box = element.findtext('name', '').strip(), element.find('bndbox')
    if not name or box is None:
        lack = '<bndbox>' if name else '<name>'
        raise SurgtoolError(f'{path}, line {element.get(LINE)}: the object has no {lack}')
    with located(place := f'{path}, line {box.get(LINE)}'):
        x1, y1, x2, y2 = (number(box.findtext(side), side) for side in _SIDES)
    for axis, low, high in (('x', x1, x2), ('y', y1, y2)):
        if high < low:
            line = box.findall(f'{axis}max')[0].get(LINE)
            raise SurgtoolError(
                f'{path}, line {line}: {axis}max {high:g} is below {axis}min {low:g}'
            )
    with located(place):  # VOC counts pixels from 1, and a box includes its last one.
        return Detection(name, clipped((x1 - 1, y1 - 1, x2, y2), size))
