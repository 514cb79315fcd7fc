"""Which reader a path needs."""

from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.data.labels.coco import read_coco
from surgtool_detector.data.labels.cvat import ANNOTATIONS, is_cvat, read_cvat
from surgtool_detector.data.labels.endovis import read_endovis
from surgtool_detector.data.labels.table import read_table
from surgtool_detector.data.labels.voc import is_split_list, read_voc, voc_annotations
from surgtool_detector.data.labels.yolo import read_yolo
from surgtool_detector.data.paths import files_in, read_json

_FORMATS = (
    'a label table (.csv), COCO or EndoVis .json, a YOLO data.yaml, a CVAT export, '
    'or a Pascal VOC folder or split list'
)
_YAML = ('.yaml', '.yml')


def read_any(path: Path, split: str) -> list[LabelledFrame]:
    """The frames of one label file or data set."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise SurgtoolError(f'{path}: no such file or folder')
    if path.is_dir():
        return _read_folder(path, split)
    if is_cvat(path):
        return read_cvat(path)
    if suffix == '.xml' or is_split_list(path):
        return read_voc(path, split)
    if suffix in ('.csv', '.tsv', '.txt'):
        return read_table(path)
    if suffix in _YAML:
        return read_yolo(path, split)
    if suffix == '.json':
        content = read_json(path)
        return (read_endovis if isinstance(content, list) else read_coco)(path, content)
    raise SurgtoolError(f'{path}: not labels; give {_FORMATS}')


def _read_folder(folder: Path, split: str) -> list[LabelledFrame]:
    if is_cvat(folder / ANNOTATIONS):
        return read_cvat(folder / ANNOTATIONS)
    if voc_annotations(folder):
        return read_voc(folder, split)
    if (folder / 'data.yaml').exists():
        return read_yolo(folder / 'data.yaml', split)
    files = files_in(folder, ('.csv', '.json', *_YAML))
    if files and all(file.name.endswith('_labels.json') for file in files):
        return [frame for file in files for frame in read_any(file, split)]
    hint = f'name a file in it, such as {files[0].name}' if files else f'give {_FORMATS}'
    raise SurgtoolError(f'{folder}: not a data set; {hint}')
