"""Measures of one unbroken run of a point's positions, or of the jaws' opening."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from surgtool_detector.archive.smoothing import simplify
from surgtool_detector.core.records import Floats

_CORNER = 1.0
"""How far a point must leave a straight, even course to make a corner, in its resolution."""
_DEADBAND = 2.5
"""How far a point must move before that counts, in its resolution."""
OPEN, CLOSED = math.radians(20), math.radians(10)
"""The jaws have closed once their opening falls from above the first to below the second."""
_MIN_MOVEMENT = 0.3
"""Seconds. A shorter movement has too few frames to show its smoothness."""
_SPARC_BAND = 10.0
"""Hertz."""
_SPARC_THRESHOLD = 0.05


@dataclass(slots=True)
class Travel:
    """A point's motion, summed over its runs. Lengths are in the unit of its positions."""

    idle_speed: float
    """A second. Below it, the point is idle."""
    seconds: float = 0.0
    length: float = 0.0
    idle_seconds: float = 0.0
    _judged_seconds: float = 0.0
    _sparc_sum: float = 0.0

    def add(self, times: Floats, positions: Floats, resolution: Floats) -> None:
        """Count a run of smoothed positions, (n, d) like their `smoothing.resolution`."""
        moving = np.zeros(len(times) - 1, bool)
        anchor, length = 0, 0.0
        corners = simplify(times, positions, _CORNER * resolution)
        for start, end in pairwise(corners):
            step = positions[end] - positions[anchor]
            if np.linalg.norm(step / np.minimum(resolution[end], resolution[anchor])) > _DEADBAND:
                anchor, length = end, length + float(np.linalg.norm(step))
                stride = np.linalg.norm(positions[end] - positions[start])
                moving[start:end] = stride > self.idle_speed * (times[end] - times[start])
        steps = np.diff(times)
        self.seconds += float(steps.sum())
        self.length += length
        self.idle_seconds += float(steps[~moving].sum())
        speeds = np.linalg.norm(np.diff(positions, axis=0), axis=1) / steps
        edges = np.flatnonzero(np.diff(moving, prepend=False, append=False))
        for start, end in edges.reshape(-1, 2):
            if (seconds := float(times[end] - times[start])) >= _MIN_MOVEMENT:
                even = np.linspace(times[start], times[end - 1], end - start)
                profile = np.interp(even, times[start:end], speeds[start:end])
                self._sparc_sum += seconds * sparc(profile, (end - start) / seconds)
                self._judged_seconds += seconds

    @property
    def smoothness(self) -> float | None:
        """The mean SPARC of the movements between idle spells, weighted by their time."""
        return self._sparc_sum / self._judged_seconds if self._judged_seconds else None


def sparc(speeds: Floats, rate: float) -> float:
    """Return the spectral arc length of Balasubramanian et al. (2015): nearer 0 is smoother."""
    size = 16 * 2 ** math.ceil(math.log2(len(speeds)))
    spectrum = np.abs(np.fft.rfft(speeds, size))[np.fft.rfftfreq(size, 1 / rate) <= _SPARC_BAND]
    spectrum /= spectrum.max()
    spectrum = spectrum[: np.flatnonzero(spectrum >= _SPARC_THRESHOLD)[-1] + 1]
    return -float(np.hypot(1 / max(1, len(spectrum) - 1), np.diff(spectrum)).sum())


def count_closures(openings: Floats) -> int:
    """Return how often a run of smoothed openings goes from `OPEN` to `CLOSED`."""
    is_open = openings[(openings > OPEN) | (openings < CLOSED)] > OPEN
    return int((is_open[:-1] & ~is_open[1:]).sum())
