"""Which of the skeleton's points a label file means by each of its own, as `--map` says."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import KEYPOINTS, Box, Detection, Point
from surgtool_detector.data.labels.parsing import class_key
from surgtool_detector.data.labels.skeleton import make_label

log = logging.getLogger(__name__)


class Target(NamedTuple):
    """What a part stands for."""

    instrument: str
    """The class that it belongs to, or '' for that of the annotation that holds it."""
    point: str


class PointMap:
    """Turns parts, which are points as a label file names them, into labels."""

    def __init__(self, rename: Mapping[str, str] | None = None) -> None:
        """`rename` holds all of `--map`: a name in it is a part once a file uses it as one."""
        self._rename = {class_key(old): new for old, new in (rename or {}).items()}
        self._parts: set[str] = set()
        self._left_out: dict[str, None] = {}

    def is_part(self, name: str) -> bool:
        """Whether a name in `--map` has been met as a part, and so is no class's."""
        return class_key(name) in self._parts

    def knows(self, part: str) -> bool:
        """Whether `part` is one of the skeleton's names, or `--map` makes it one or drops it."""
        new = self._rename.get(class_key(part), part)
        return not new or class_key(new).rpartition('.')[2] in KEYPOINTS

    def target(self, part: str) -> Target | None:
        """What `part` stands for, or None if it is left out."""
        key = class_key(part)
        if key not in self._rename:
            if key in KEYPOINTS:
                return Target('', key)
            self._left_out[part] = None
            return None
        self._parts.add(key)
        if not (new := self._rename[key]):
            return None
        instrument, _, point = new.rpartition('.')
        if class_key(point) not in KEYPOINTS:
            raise SurgtoolError(
                f'--map {part}={new}: {part} is a point, so give it POINT or CLASS.POINT, '
                f'where POINT is one of {", ".join(KEYPOINTS)}'
            )
        return Target(instrument.strip(), class_key(point))

    def owner(self, part: str) -> str:
        """The class that `--map` gives `part` to, or '' if it names none."""
        target = self.target(part)
        return target.instrument if target else ''

    def same_class(self, one: str, other: str) -> bool:
        """Whether two names are one class, once renamed."""
        first, second = (self._rename.get(class_key(name), name) for name in (one, other))
        return class_key(first or one) == class_key(second or other)

    def labels(
        self,
        instrument: str,
        box: Box | None,
        parts: Iterable[tuple[str, Point | None]],
        tool: str = 'unknown',
        id: str = '',
    ) -> list[Detection]:
        """The instruments in one annotation, given its labelled parts, with None for hidden ones.

        That is one, unless the parts are mapped to several classes. The box, tool and id then
        stay with the annotation's own class, and a class with nothing in view is left out.
        """
        by_class: dict[str, dict[str, Point | None]] = {}
        for part, place in parts:
            if target := self.target(part):
                owner = target.instrument or instrument
                owner = next(
                    (o for o in (instrument, *by_class) if self.same_class(o, owner)), owner
                )
                if target.point in by_class.setdefault(owner, {}):
                    raise SurgtoolError(
                        f'{part} is the second point that stands for {target.point}'
                    )
                by_class[owner][target.point] = place
        labels = []
        for owner, points in (by_class or {instrument: {}}).items():
            if len(by_class) <= 1 or (box and owner == instrument):
                labels.append(replace(make_label(owner, box, points), tool=tool, id=id))
            elif any(place for name, place in points.items() if name != 'shaft'):
                labels.append(make_label(owner, None, points))
        return labels

    def warn_of_left_out(self, path: Path) -> None:
        """Name the unknown parts that were met since the last call."""
        if self._left_out:
            log.warning(
                f'{path}: left out the points {", ".join(self._left_out)}; name those that you '
                f'want with --map PART=POINT, where POINT is one of {", ".join(KEYPOINTS)}'
            )
        self._left_out.clear()
