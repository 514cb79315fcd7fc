"""What is kept of each id while a recording is read. It does not grow with the frames."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from surgtool_detector.archive.motion import Travel, count_closures
from surgtool_detector.archive.smoothing import resolution, smooth
from surgtool_detector.core.records import Detection, Floats

_BLOCK = 2000
"""The most samples that are smoothed together."""
_TRACE_POINTS = 4000
"""The most samples of a series that are kept for drawing, apart from the ends of its runs."""
_MIN_SIGMA = 0.01
"""Of a value's unit, for a detector that gives none."""
_IDLE_WIDTHS = 0.01
"""Picture widths a second."""
_IDLE_MM = 1.0
"""Millimetres a second."""


class Series:
    """Samples over time, smoothed a run at a time. A gap ends a run, and is never filled."""

    def __init__(
        self, max_gap: float, on_run: Callable[[Floats, Floats, Floats], None] | None = None
    ) -> None:
        """`on_run` is given each run's times, smoothed values and resolution."""
        self._max_gap, self._on_run = max_gap, on_run
        self._rows: list[tuple[float, ...]] = []
        self._stride, self._kept = 1, 0
        self.trace: list[Floats] = []
        """The finished runs, thinned, as rows of a time and its values."""

    def add(self, time: float, values: Sequence[float], sigmas: Sequence[float]) -> None:
        """Add a sample that is later than the last."""
        if self._rows and time - self._rows[-1][0] > self._max_gap:
            self.end_run()
        elif len(self._rows) == _BLOCK:
            last = self._rows[-1]
            self.end_run()
            self._rows.append(last)
        self._rows.append((time, *values, *sigmas))

    def end_run(self) -> None:
        """Smooth and hand on the samples since the last run."""
        if not self._rows:
            return
        rows, self._rows = np.array(self._rows), []
        times, (values, sigmas) = rows[:, 0], np.hsplit(rows[:, 1:], 2)
        sigmas = np.maximum(sigmas, _MIN_SIGMA)
        smoothed = smooth(times, values, sigmas)
        if self._on_run:
            self._on_run(times, smoothed, resolution(values, sigmas))
        self.trace.append(_thinned(np.column_stack([times, smoothed]), self._stride))
        self._kept += len(rows) // self._stride
        if self._kept > _TRACE_POINTS:
            self._stride, self._kept = 2 * self._stride, self._kept // 2
            self.trace = [_thinned(run, 2) for run in self.trace]


class Track:
    """One id's presence, motion and jaws."""

    def __init__(self, instrument: str, max_gap: float, width: int, pixel_aspect: float) -> None:
        self.instrument, self._max_gap, self._aspect = instrument, max_gap, pixel_aspect
        self.frames, self.seconds_in_view, self.closures = 0, 0.0, 0
        self.tools: Counter[str] = Counter()
        self.spans: list[list[float]] = []
        """The start and end of each stay in view."""
        self.in_pixels = Travel(_IDLE_WIDTHS * width * pixel_aspect)
        self.in_millimetres = Travel(_IDLE_MM)
        self.tip = Series(max_gap, self.in_pixels.add)
        """In square pixels of the stored height."""
        self.position = Series(max_gap, self.in_millimetres.add)
        self.opening = Series(max_gap, self._count_closures)

    def count(self, detection: Detection) -> None:
        """Count a frame that shows it."""
        self.frames += 1
        self.tools[detection.tool] += 1

    def follow(self, detection: Detection, time: float, duration: float) -> None:
        """Add a frame of a stream, which stands for `duration` seconds."""
        self.seconds_in_view += duration
        if not self.spans or time - self.spans[-1][1] > self._max_gap - duration:
            self.spans.append([time, time])
        self.spans[-1][1] = time + duration
        if self._aspect != 1:
            detection = detection.transformed(lambda x, y: (x * self._aspect, y))
        if tip := detection.keypoints.get('tip'):
            self.tip.add(time, tip[:2], (tip.sigma, tip.sigma))
        if position := detection.position:
            sigmas = [1000 * math.sqrt(position.covariance[axis][axis]) for axis in range(3)]
            self.position.add(time, [1000 * part for part in position.xyz], sigmas)
        if (opening := detection.opening) is not None:
            self.opening.add(time, [opening], [_opening_sigma(detection)])

    def finish(self) -> None:
        """End the runs that are still open."""
        for series in (self.tip, self.position, self.opening):
            series.end_run()

    def _count_closures(self, _times: Floats, openings: Floats, _scale: Floats) -> None:
        self.closures += count_closures(openings[:, 0])


def _opening_sigma(detection: Detection) -> float:
    hinge, jaws = detection.keypoints['hinge'], [detection.keypoints[n] for n in ('jaw1', 'jaw2')]
    return math.hypot(*(jaw.sigma / max(1.0, math.dist(jaw[:2], hinge[:2])) for jaw in jaws))


def _thinned(run: Floats, stride: int) -> Floats:
    """Return every `stride`-th row, and the last."""
    return np.concatenate([run[:-1:stride], run[-1:]])
