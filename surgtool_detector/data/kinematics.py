"""A robot's recorded poses, from a table or from a bag's topics, on the clock of the frames."""

import csv
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.files import replacing
from surgtool_detector.core.geometry import Region
from surgtool_detector.core.poses import MAX_CLOCK_OFFSET, MAX_GAP, Reading
from surgtool_detector.data.csv_rows import CsvRows
from surgtool_detector.data.messages import poses
from surgtool_detector.data.messages.detections import NANOSECONDS, stamp_ns
from surgtool_detector.data.sources import Source, open_source
from surgtool_detector.data.sources.bag import BagSource
from surgtool_detector.data.sources.base import stamp_at

log = logging.getLogger(__name__)

MAX_TABLE_BYTES = 256 * 2**20
"""About four hours of two arms at 100 Hz."""
_POSE = ('x', 'y', 'z', 'qx', 'qy', 'qz', 'qw')


class Recorded(NamedTuple):
    arm: str
    reading: Reading
    frame: str
    """The frame that the pose is given in, or empty where that is not recorded."""
    due: float
    """When it arrived, by the frames' clock."""


class Kinematics(ABC):
    """Poses in order. They are not checked here, so that a bad one costs only its own moment."""

    arms: list[str]
    problem = ''
    """Why none of the poses can be used."""

    @abstractmethod
    def __iter__(self) -> Iterator[Recorded]: ...


class Feed:
    """Hands out recorded poses as the frames' time passes."""

    def __init__(self, kinematics: Kinematics) -> None:
        self._poses = iter(kinematics)
        self._next = next(self._poses, None)

    def until(self, time: float) -> Iterator[Recorded]:
        """Yield those up to `time` that have not been handed out."""
        while (each := self._next) and each.due <= time:
            self._next = next(self._poses, None)
            yield each


def open_kinematics(source: Source, table: Path | None, arms: Sequence[str] = ()) -> Kinematics:
    """Return the poses in `table`, of `arms` or else of all, or those of `arms` in a bag."""
    if not source.is_stream:
        raise SurgtoolError(
            f'{source.path}: poses need consecutive frames; if these are, add --stream'
        )
    if table:
        return _Table(table, source, arms)
    if isinstance(source, BagSource):
        return _Topics(source, arms)
    raise SurgtoolError(
        f"{source.path} is not a bag: give the robot's poses with --kinematics FILE"
    )


def open_with_poses(
    path: Path,
    topic: str | None,
    table: Path | None,
    arms: Sequence[str] | None,
    crop: Region | None = None,
) -> tuple[Source, Kinematics | None]:
    """Open a source to play, and its poses if any are named. With poses, stills are a stream."""
    has_robot = bool(table or arms)
    source = open_source(path, topic, has_robot, crop)
    return source, open_kinematics(source, table, arms or ()) if has_robot else None


class _Table(Kinematics):
    def __init__(self, path: Path, source: Source, arms: Sequence[str]) -> None:
        clock, rows = _read_table(path)
        self.arms = list(arms or sorted(rows))
        if absent := [arm for arm in self.arms if arm not in rows]:
            raise SurgtoolError(f'{path} has no arm {absent[0]}, only {", ".join(rows)}')
        self._rows = np.array([(*row, n) for n, arm in enumerate(self.arms) for row in rows[arm]])
        stamps = {index: stamp / NANOSECONDS for index, stamp in source.stamps().items()}
        if clock == 'frame':
            self._rows[:, 0] = [stamps.get(index, math.nan) for index in self._rows[:, 0].tolist()]
        elif not isinstance(source, BagSource):
            self._rows[:, 0] += stamp_at(0) / NANOSECONDS
        self._rows = self._rows[np.isfinite(self._rows[:, 0])]
        self._rows = self._rows[self._rows[:, 0].argsort(kind='stable')]
        times, first, last = self._rows[:, 0], min(stamps.values()), max(stamps.values())
        if not ((first - MAX_GAP <= times) & (times <= last + MAX_GAP)).any():
            self.problem = f'no row of {path} falls within {source.path.name}: ' + (
                '`frame` counts from 0'
                if clock == 'frame'
                else "`time` is in seconds from a video's first frame, or by a bag's stamps"
            )
        elif times[-1] < last - MAX_GAP:
            log.warning(
                f'{path} is shorter than {source.path.name}: '
                f'there are no poses for the last {last - times[-1]:.1f} s'
            )

    def __iter__(self) -> Iterator[Recorded]:
        for row in self._rows:
            time, *pose, jaw, arm = row.tolist()
            yield Recorded(self.arms[int(arm)], Reading(time, pose[:3], pose[3:], jaw), '', time)


def _read_table(path: Path) -> tuple[str, dict[str, list[list[float]]]]:
    """Return `frame` or `time`, and each arm's rows of that, the pose and the jaw."""

    def missing(names: list[str]) -> list[str]:
        return [
            n for n in ('time' if 'time' in names else 'frame', 'arm', *_POSE) if n not in names
        ]

    if not path.is_file():
        raise SurgtoolError(f'{path}: no such file')
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise SurgtoolError(f'{path} is over {MAX_TABLE_BYTES >> 20} MB: thin it out to 100 Hz')
    table = CsvRows(path, missing)
    table.check_single('frame', 'time', 'arm', 'jaw', *_POSE)
    clock = 'frame' if 'frame' in table.header else 'time'
    rows: dict[str, list[list[float]]] = {}
    for line, row in table:
        with located(f'{path}, line {line}'):
            if empty := [name for name in (clock, 'arm') if not row[name]]:
                raise SurgtoolError(f'{empty[0]} is missing')
            numbers = [_number(row, name, math.nan) for name in (clock, *_POSE)]
            if clock == 'frame' and not numbers[0].is_integer():
                raise SurgtoolError(f'frame is {row[clock]!r}: write a plain whole number')
            rows.setdefault(row['arm'], []).append([*numbers, _number(row, 'jaw', 0.0)])
    if not rows:
        raise SurgtoolError(f'{path} has no poses')
    return clock, rows


def _number(row: dict[str, str], column: str, blank: float) -> float:
    try:
        return float(row[column].replace(',', '.')) if row.get(column) else blank
    except ValueError as error:
        raise SurgtoolError(f'{column} is {row[column]!r}, not a number') from error


class _Topics(Kinematics):
    def __init__(self, source: BagSource, arms: Sequence[str]) -> None:
        self._bag = bag = source.bag
        recorded = bag.topics([poses.POSE_TYPE])
        found = [t.split('/')[1] for t in recorded if t == poses.pose_topic(t.split('/')[1])]
        if not arms or not set(arms) <= set(found):
            raise SurgtoolError(
                f'{source.path} has the poses of {", ".join(found)}: name some with --arms'
                if found
                else f'{source.path} has no {poses.pose_topic("ARM")}: give --kinematics FILE'
            )
        self.arms = list(arms)
        self._poses = {poses.pose_topic(arm): arm for arm in arms}
        jaws = {poses.jaw_topic(arm): arm for arm in arms}
        self._jaws = {t: arm for t, arm in jaws.items() if bag.types.get(t) == poses.JAW_TYPE}
        self._offset = frames = self._stamp_offset(source.topic)
        if math.isnan(frames):
            self.problem = f'the frames on {source.topic} have no stamps to match poses to'
        for topic in self._poses:
            if abs(ahead := self._stamp_offset(topic) - frames) > MAX_CLOCK_OFFSET:
                self.problem = (
                    f'{topic} is stamped by a clock {ahead:+.1f} s from that of {source.topic}: '
                    'stamp both by one clock'
                )

    def __iter__(self) -> Iterator[Recorded]:
        jaws = dict.fromkeys(self.arms, 0.0)
        for record in self._bag.records([*self._poses, *self._jaws]):
            with located(f'{self._bag.path}, {record.topic}'):
                message = self._bag.message(record)
            if arm := self._poses.get(record.topic):
                reading = poses.read_pose(message, jaws[arm])
                due = reading.time or record.time_ns / NANOSECONDS + self._offset
                yield Recorded(arm, reading, message.header.frame_id, due)
            else:
                jaws[self._jaws[record.topic]] = poses.read_jaw(message)

    def _stamp_offset(self, topic: str) -> float:
        """Return the seconds by which a topic's first valid stamp leads its time of recording."""
        for record in self._bag.records([topic]):
            if stamp := stamp_ns(self._bag.message(record).header):
                return (stamp - record.time_ns) / NANOSECONDS
        return math.nan


def write_kinematics(path: Path, poses: Iterable[tuple[str, Reading]]) -> None:
    """Write a table of each arm's readings, by their time."""
    with replacing(path) as scratch, scratch.open('w', encoding='utf-8', newline='') as file:
        writer = csv.writer(file, lineterminator='\n')
        writer.writerow(['time', 'arm', *_POSE, 'jaw'])
        for arm, (time, position, quaternion, jaw) in poses:
            writer.writerow(
                [f'{time:.6f}', arm, *(f'{n:.6f}' for n in (*position, *quaternion, jaw))]
            )
