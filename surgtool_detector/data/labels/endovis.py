"""The joint files that Du et al. (2018) published for the EndoVis 2015 robotic videos."""

import logging
import math
import re
from pathlib import Path
from typing import Any

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.records import Detection, LabelledFrame, Point
from surgtool_detector.data.labels.parsing import clipped, number
from surgtool_detector.data.labels.skeleton import JAWS, make_label
from surgtool_detector.data.paths import files_in, named_path
from surgtool_detector.data.sources import open_source

log = logging.getLogger(__name__)

_SIDES = {'tool1': 'right', 'tool2': 'left', 'tool4': 'left'}
_CLASPERS = ('LeftClasperPoint', 'RightClasperPoint')
_BOXED = (*_CLASPERS, 'HeadPoint', 'ShaftPoint')
_MARGIN = 20
"""Pixels around the joints, which lie on the instrument's middle line."""
_VIDEOS = ('.avi', '.mp4', '.mkv', '.mov')

Joints = dict[str, Point]


def read_endovis(path: Path, entries: list[Any]) -> list[LabelledFrame]:
    """The frames that have joints. An entry with none is unlabelled, not empty."""
    if not all(isinstance(e, dict) and isinstance(e.get('annotations'), list) for e in entries):
        raise SurgtoolError(
            f'{path}: neither COCO labels nor EndoVis joints: not every entry has "annotations"'
        )
    source = _source(path)
    height, width = next(open_source(source).frames()).rgb.shape[:2]
    frames, incomplete = [], 0
    for place, entry in enumerate(entries):
        with located(f'{path}, entry {place + 1}'):
            tools = _tools(entry['annotations'])
            if any(joint not in joints for joints in tools.values() for joint in _BOXED):
                incomplete += 1
            elif tools:
                labels = tuple(_label(*tool, (width, height)) for tool in tools.items())
                frames.append(LabelledFrame(source, _frame_index(entry, place), labels))
    if incomplete:
        log.warning(f'{path}: left out {incomplete} frames in which an instrument lacks a joint')
    return frames


def _source(path: Path) -> Path:
    """For `test1_labels.json`, a video or a folder of frames called `test1`."""
    name, here = path.stem.removesuffix('_labels'), path.resolve().parent
    for folder in (here, here / 'videos', here.parent / 'videos', here.parent):
        videos = [video for video in files_in(folder, _VIDEOS) if video.stem == name]
        for source in (*videos, folder / name):
            if source.exists():
                return source.resolve()
    raise SurgtoolError(f'{path}: no video or folder called {name} beside it or in ../videos')


def _frame_index(entry: dict[str, Any], place: int) -> int:
    """`img_0001.png` is the first frame, also in a file from which entries were removed."""
    name = named_path(Path(), str(entry.get('filename', ''))).stem
    numbered = re.fullmatch('img_0*([1-9][0-9]*)(_raw)?', name)
    return int(numbered[1]) - 1 if numbered else place


def _tools(annotations: list[Any]) -> dict[str, Joints]:
    """Each instrument's joints. Of a joint that is given twice, the later one counts."""
    tools: dict[str, Joints] = {}
    nameless: list[tuple[str, Point]] = []
    for each in annotations:
        if not isinstance(each, dict) or not isinstance(each.get('class'), str):
            raise SurgtoolError('a joint has no "class"')
        point = number(each.get('x'), 'x'), number(each.get('y'), 'y')
        tool = str(each.get('id') or '').strip().lower()
        if tool:
            tools.setdefault(tool, {})[each['class'].strip()] = point
        else:
            nameless.append((each['class'].strip(), point))
    rest: Joints = {}
    for joint, point in nameless:  # It belongs to the nearest instrument that lacks it.
        lacking = [joints for joints in tools.values() if joint not in joints]
        nearest = min(
            lacking, key=lambda js: min(math.dist(point, p) for p in js.values()), default=rest
        )
        nearest[joint] = point
    # What is left is an instrument of its own, or else stray repeats.
    if rest and (not tools or all(joint in rest for joint in _BOXED)):
        tools[''] = rest
    return tools


def _label(tool: str, joints: Joints, size: tuple[int, int]) -> Detection:
    xs, ys = zip(*(joints[joint] for joint in _BOXED), strict=True)
    box = (min(xs) - _MARGIN, min(ys) - _MARGIN, max(xs) + _MARGIN, max(ys) + _MARGIN)
    entry_x = joints.get('EndPoint', joints['ShaftPoint'])[0]
    side = _SIDES.get(tool) or ('left' if entry_x < joints['HeadPoint'][0] else 'right')
    jaws = {name: joints[joint] for name, joint in zip(JAWS, _CLASPERS, strict=True)}
    return make_label(side, clipped(box, size), jaws)
