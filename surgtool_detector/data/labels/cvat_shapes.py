"""Which of the boxes, skeletons and points on a CVAT image make one instrument."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.records import Box, Detection, Floats, Point
from surgtool_detector.data.labels.parsing import LINE, checked, class_key, number
from surgtool_detector.data.labels.point_map import PointMap
from surgtool_detector.data.labels.skeleton import tool_name

REACH = 0.25
"""How far outside its box a point may lie if they are not grouped, over the box's longer side."""
SIDES = ('xtl', 'ytl', 'xbr', 'ybr')


class _Mark(NamedTuple):
    """A point shape."""

    part: str
    place: Point
    is_occluded: bool
    group: str


@dataclass(slots=True)
class _Instrument:
    """A box or a skeleton, and the points that have been given to it."""

    name: str
    group: str = ''
    box: Box | None = None
    tool: str = 'unknown'
    marks: list[_Mark] = field(default_factory=list)


def image_labels(
    image: Element, points: PointMap, all_tips: bool
) -> tuple[tuple[Detection, ...], int]:
    """Return an image's instruments, and how many of its points belong to no one of them."""
    instruments, marks = _shapes(image, points, all_tips)
    strays = _hand_out(marks, instruments, points)
    return tuple(label for each in instruments for label in _labels(each, points)), strays


def are_all_tips(root: Element, points: PointMap) -> bool:
    """Whether no point has a known name, and they share one label or have those of the boxes."""
    parts, boxes = (
        {class_key(shape.get('label', '')) for shape in root.iterfind(f'image/{tag}')}
        for tag in ('points', 'box')
    )
    return not any(map(points.knows, parts - boxes)) and (len(parts) == 1 or parts <= boxes)


def _shapes(
    image: Element, points: PointMap, all_tips: bool
) -> tuple[list[_Instrument], list[_Mark]]:
    """The boxes and skeletons, with a box and its skeleton as one, and the loose points."""
    boxes, skeletons, marks = [], [], []
    for shape in image:
        name, group = shape.get('label', '').strip(), shape.get('group_id', '')
        tool = tool_name(shape.findtext("attribute[@name='tool']", ''))
        with located(f'<{shape.tag}> on line {shape.get(LINE)}'):
            if shape.tag == 'points':
                marks += _marks([shape], points, 'tip' if all_tips else '')
            elif shape.tag == 'skeleton' and name:
                skeletons.append(_Instrument(name, group, None, tool, _marks(shape, points)))
            elif shape.tag == 'box' and name and not number(shape.get('rotation', 0), 'rotation'):
                x1, y1, x2, y2 = (number(shape.get(side), side) for side in SIDES)
                boxes.append(_Instrument(name, group, checked((x1, y1, x2, y2)), tool))
            elif shape.tag != 'tag':
                raise SurgtoolError(
                    'only upright, labelled rectangles, points and skeletons can be read'
                )
    skeletons = [each for each in skeletons if each.marks]
    gains = [[_skeleton_gain(each, box, points, len(boxes)) for each in skeletons] for box in boxes]
    joined = _assign(np.reshape(gains, (len(boxes), len(skeletons))), [s.marks for s in skeletons])
    for row, column in joined:
        boxes[row].marks = skeletons[column].marks
        if boxes[row].tool == 'unknown':
            boxes[row].tool = skeletons[column].tool
    used = {column for _, column in joined}
    return boxes + [each for place, each in enumerate(skeletons) if place not in used], marks


def _marks(shapes: Iterable[Element], points: PointMap, part: str = '') -> list[_Mark]:
    """The point shapes that are wanted. One that is `outside` is unlabelled, as CVAT has it."""
    marks = []
    for shape in shapes:
        name = part or shape.get('label', '').strip()
        if shape.tag != 'points' or shape.get('outside') == '1' or not points.target(name):
            continue
        if ';' in (text := shape.get('points', '')):
            raise SurgtoolError(f'a {name} is one point, but this shape has several')
        x, _, y = text.partition(',')
        place = number(x, 'x'), number(y, 'y')
        marks.append(_Mark(name, place, shape.get('occluded') == '1', shape.get('group_id', '')))
    return marks


def _hand_out(marks: list[_Mark], instruments: list[_Instrument], points: PointMap) -> int:
    """Give each loose point to an instrument, and return how many are left over.

    Points that `--map` gives to a class with no box in the image make an instrument of their own.
    """
    by_point: dict[str, list[_Mark]] = defaultdict(list)
    boxes = [each for each in instruments if each.box]
    boxless: dict[tuple[str, str], _Instrument] = {}
    for mark in marks:
        owner, point = points.target(mark.part) or ('', '')
        if owner and not any(points.same_class(owner, each.name) for each in boxes):
            boxless.setdefault((owner, mark.group), _Instrument(owner)).marks.append(mark)
        else:
            by_point[point].append(mark)
    strays = 0
    for each in boxless.values():
        if any(not mark.is_occluded and not _is(mark, 'shaft', points) for mark in each.marks):
            instruments.append(each)
    for point, same in by_point.items():
        free = [box for box in boxes if not any(_is(mark, point, points) for mark in box.marks)]
        gains = [[_point_gain(mark, box, points, len(boxes)) for mark in same] for box in free]
        pairs = _assign(np.reshape(gains, (len(free), len(same))), [mark.place for mark in same])
        for row, column in pairs:
            free[row].marks.append(same[column])
        strays += len(same) - len(pairs)
    return strays


def _is(mark: _Mark, point: str, points: PointMap) -> bool:
    target = points.target(mark.part)
    return target is not None and target.point == point


def _point_gain(mark: _Mark, box: _Instrument, points: PointMap, box_count: int) -> float:
    """How well a point fits a box, from 0 for not at all.

    That is 1 less the distance within `REACH`, and a shared group outweighs all pairs that have
    none. The shaft's point may lie anywhere, so its distance is no guide.
    """
    owner = points.owner(mark.part)
    if box.box is None or (owner and not points.same_class(owner, box.name)):
        return 0
    grouped = bool(mark.group) and mark.group == box.group
    outside = 0 if _is(mark, 'shaft', points) else _outside(mark.place, box.box)
    nearness = 1 - outside if outside <= REACH else 0.5 * (grouped or bool(owner))
    return nearness + box_count * grouped


def _skeleton_gain(
    skeleton: _Instrument, box: _Instrument, points: PointMap, box_count: int
) -> float:
    """How well a skeleton fits a box: they share a group, or a class and a place."""
    if skeleton.group and skeleton.group == box.group:
        return 1 + box_count
    places = [mark.place for mark in skeleton.marks if not _is(mark, 'shaft', points)]
    if not (box.box and places and points.same_class(skeleton.name, box.name)):
        return 0
    outside = sum(_outside(place, box.box) for place in places) / len(places)
    return 1 - outside if outside <= REACH else 0


def _assign(gains: Floats, shapes: Sequence[object]) -> list[tuple[int, int]]:
    """The pairs of box and shape with the highest gain, less those that have an equal alternative.

    `gains` is boxes x shapes. A shape that equals another is a repeat, and so no alternative.
    """
    from scipy.optimize import linear_sum_assignment  # Other formats must open without SciPy.

    rows, columns = linear_sum_assignment(gains, maximize=True)
    best, pairs = gains[rows, columns].sum(), []
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        without = gains.copy()
        without[row, [shape == shapes[column] for shape in shapes]] = 0
        if not math.isclose(without[linear_sum_assignment(without, maximize=True)].sum(), best):
            pairs.append((row, column))
    return pairs


def _labels(each: _Instrument, points: PointMap) -> list[Detection]:
    parts = [(mark.part, None if mark.is_occluded else mark.place) for mark in each.marks]
    return points.labels(each.name, each.box, parts, each.tool)


def _outside(point: Point, box: Box) -> float:
    gaps = (max(box[axis] - point[axis], point[axis] - box[axis + 2], 0) for axis in (0, 1))
    return math.hypot(*gaps) / max(box[2] - box[0], box[3] - box[1])
