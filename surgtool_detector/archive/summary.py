"""`summary.csv`: how each instrument moved in a recording."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from surgtool_detector.archive.tracks import Track
from surgtool_detector.core.records import Detection, Picture
from surgtool_detector.data.labels.table import as_cell
from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.sources import Frame, Source

Row: TypeAlias = dict[str, Any]

COLUMNS = (
    *('recording', 'id', 'tool', 'duration', 'frames', 'time_in_view', 'time_measured'),
    *('path_length', 'mean_speed', 'unit', 'idle_time', 'smoothness', 'jaw_closures'),
)
_MAX_GAP = 0.25
"""Seconds. A point that is missing for longer has a gap."""
_MAX_GAP_FRAMES = 1.5
"""The same for a slow camera, in frames."""


class Summary:
    """Follows a recording's detections, frame by frame."""

    def __init__(self, source: Source, stereo: bool = False) -> None:
        self.source, self.stereo = source, stereo
        self._period = 1 / source.fps
        self._max_gap = max(_MAX_GAP, _MAX_GAP_FRAMES * self._period)
        self._stamp_ns: int | None = None
        self.time = 0.0
        """The last frame's seconds since the first. It rises also where stamps stick or loop."""
        self.tracks: dict[str, Track] = {}
        self.first: Picture = np.zeros((1, 1, 3), np.uint8)
        """The first frame's picture."""

    @property
    def duration(self) -> float | None:
        """In seconds, or None for stills."""
        return self.time + self._period if self.source.is_stream else None

    def add(self, frame: Frame, detections: Sequence[Detection]) -> None:
        """Add the next frame."""
        step = 0.0
        if self._stamp_ns is None:
            self.first = frame.rgb
        else:
            step = (frame.stamp_ns - self._stamp_ns) / NANOSECONDS
            if step < -self._max_gap:  # A bag loops, so the scene starts afresh.
                self.finish()
            self.time += step if step > self._period / 100 else self._period
        self._stamp_ns = frame.stamp_ns
        duration = step if 0 < step <= self._max_gap else self._period
        for name, each in {d.id or d.instrument: d for d in reversed(detections)}.items():
            if name not in self.tracks:
                shape = frame.rgb.shape[1], self.source.pixel_aspect
                self.tracks[name] = Track(each.instrument, self._max_gap, *shape)
            self.tracks[name].count(each)
            if self.source.is_stream:
                self.tracks[name].follow(each, self.time, duration)

    def finish(self) -> None:
        """End every run of motion. Call it after the last frame."""
        for track in self.tracks.values():
            track.finish()

    def rows(self, recording: str) -> list[Row]:
        """Return a row per id, or one with no id if nothing was found. None is not measured."""
        rows = [{'id': name, **self._measures(self.tracks[name])} for name in sorted(self.tracks)]
        shared = dict.fromkeys(COLUMNS) | {'recording': recording, 'duration': self.duration}
        return [{k: _rounded(v) for k, v in (shared | row).items()} for row in rows or [{}]]

    def _measures(self, track: Track) -> Row:
        row: Row = {'tool': track.tools.most_common(1)[0][0], 'frames': track.frames}
        if not self.source.is_stream:
            return row
        travel = track.in_millimetres if self.stereo else track.in_pixels
        row |= {'time_in_view': track.seconds_in_view, 'time_measured': travel.seconds}
        if travel.seconds:
            row |= {
                'path_length': travel.length,
                'mean_speed': travel.length / travel.seconds,
                'unit': 'mm' if self.stereo else 'px',
                'idle_time': travel.idle_seconds,
                'smoothness': travel.smoothness,
            }
        return row | {'jaw_closures': track.closures if track.opening.trace else None}


def write_summary(path: Path, rows: Iterable[Row]) -> None:
    """Write the rows of any number of recordings."""
    with path.open('w', encoding='utf-8', newline='') as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator='\n')
        writer.writeheader()
        for row in rows:
            writer.writerow({k: as_cell(v) if isinstance(v, str) else v for k, v in row.items()})


def _rounded(value: Any) -> Any:
    return round(value, 2) if isinstance(value, float) else value
