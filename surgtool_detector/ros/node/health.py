"""What happened to the frames, and what that says is wrong. Needs no ROS."""

import statistics
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from surgtool_detector.inference.tracking.roll import TURN_AT

SILENCE = 2.0
"""Seconds without a frame, or stuck on one, that count as a fault."""
OFFSETS = 0.5, 3600.0
"""Seconds between stamps and clock that are worth a warning. More is a recording or a simulator."""
FILES_CURE = 'give its YAML files as left_calibration:= and right_calibration:='
PROFILE_CURE = (
    'start the camera with FASTRTPS_DEFAULT_PROFILES_FILE set to config/fastdds.xml of '
    'surgtool_detector'
)


@dataclass(frozen=True)
class Problem:
    kind: str
    text: str
    severe: bool = False
    """Whether it leaves the controller with no results at all."""


@dataclass(frozen=True)
class Status:
    """One line of /diagnostics."""

    name: str
    problems: list[Problem]
    values: dict[str, object] = field(default_factory=dict)
    summary: str = 'ok'
    """What to say when there is no problem."""


@dataclass
class Window:
    """The events between two reports."""

    seconds: float = 1.0
    counts: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)
    times: dict[str, list[float]] = field(default_factory=dict)
    totals: Counter[str] = field(default_factory=Counter)
    """Since counting began."""

    def rate(self, event: str) -> float:
        return round(self.counts[event] / self.seconds, 1)

    def total(self, *events: str) -> dict[str, object]:
        return {event: self.totals[event] for event in events}

    def milliseconds(self, name: str) -> dict[str, object]:
        times = self.times.get(name, [float('nan')])
        return {
            f'{name}_median_ms': round(1e3 * statistics.median(times), 1),
            f'{name}_max_ms': round(1e3 * max(times), 1),
        }


class EventCounter:
    """Counts events from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._window = Window()
        self._began = time.monotonic()

    def add(self, event: str, reason: str = '', count: int = 1, **seconds: float) -> None:
        with self._lock:
            self._window.counts[event] += count
            self._window.totals[event] += count
            self._window.reasons[event] = reason
            for name, value in seconds.items():
                self._window.times.setdefault(name, []).append(value)

    def take(self) -> Window:
        """Return the events since the last call."""
        with self._lock:
            window, self._window = self._window, Window(totals=self._window.totals.copy())
            now = time.monotonic()
            window.seconds, self._began = now - self._began, now
        return window


def camera_problems(
    topic: str,
    window: Window,
    silent_for: float,
    types: set[str],
    expected: str,
    argument: str = 'image',
) -> list[Problem]:
    """Judge a camera. `types` are those of the topic's publishers; `argument` sets it at launch."""
    counts = window.counts
    problems = []
    if silent_for > SILENCE:
        if not types:
            cause = f'nothing publishes it; start the camera, or name its topic with {argument}:='
        elif expected not in types:
            cause = f'it carries {min(types)}, not images'
        else:
            cause = (
                f'its publisher is silent, or every frame is lost; if it is lost, {PROFILE_CURE}'
            )
        text = f'no frames on {topic} for {silent_for:.0f} s: {cause}'
        problems.append(Problem('silent', text, severe=window.totals['received'] > 0))
    sent = counts['received'] + counts['lost']
    if counts['lost'] > 0.1 * sent:
        text = f'{counts["lost"]} of {sent} frames on {topic} were lost on the way: {PROFILE_CURE}'
        problems.append(Problem('lost', text))
    if counts['refused']:
        text = f'refused {counts["refused"]} frames on {topic}: {window.reasons["refused"]}'
        problems.append(Problem('refused', text, severe=not counts['usable']))
    return problems


def freshness_problems(topic: str, window: Window, stamp_offset: float) -> list[Problem]:
    """Say why a camera's frames were withheld, and whether its stamps are off the node's clock."""
    counts = window.counts
    problems = []
    if counts['frozen']:
        text = f'{topic} is frozen: it repeats one picture; check the camera and the capture card'
        problems.append(Problem('frozen', text, severe=True))
    if counts['stale']:
        text = (
            f'withheld {counts["stale"]} frames on {topic} that were older than max_age: '
            f'{window.reasons["stale"]}'
        )
        problems.append(Problem('stale', text, severe=not counts['usable']))
    if counts['foreign']:
        text = (
            f'two cameras publish on {topic}: ignored {counts["foreign"]} frames of the one with '
            f'the frame_id {window.reasons["foreign"]!r}; give each its own topic'
        )
        problems.append(Problem('foreign', text))
    if counts['received'] and OFFSETS[0] < abs(stamp_offset) < OFFSETS[1]:
        text = (
            f'the stamps on {topic} are {abs(stamp_offset):.1f} s '
            f"{'behind' if stamp_offset > 0 else 'ahead of'} the node's clock: "
            'the frames are that old, or the camera has another clock'
        )
        problems.append(Problem('offset', text))
    return problems


def model_problems(window: Window, failure: str, busy_for: float, max_age: float) -> list[Problem]:
    """Judge the model. `failure` is what the newest frame raised, if anything."""
    counts = window.counts
    problems = []
    if failure or counts['failed']:
        text = f'the model failed: {failure or window.reasons["failed"]}'
        problems.append(Problem('failed', text, severe=True))
    if busy_for > SILENCE:
        text = f'the model has been stuck on one frame for {busy_for:.0f} s'
        problems.append(Problem('stuck', text, severe=True))
    if counts['late']:
        text = (
            f'withheld {counts["late"]} results older than max_age ({max_age:g} s): '
            'free the processor, use a faster device, or raise max_age'
        )
        problems.append(Problem('late', text, severe=not counts['answered']))
    if counts['dropped'] > counts['answered'] > 0:
        text = (
            f'the model answers only {window.rate("answered")} frames a second and drops the rest'
        )
        problems.append(Problem('slow', text))
    return problems


def roll_problems(degrees: float | None) -> list[Problem]:
    """Warn wherever the ids rest on more than the picture itself."""
    cure = 'if the ids are wrong, level the endoscope and call instruments/reset'
    if degrees is None:
        text = f'lost track of the roll, so instruments that come into view get new ids: {cure}'
        return [Problem('roll', text)]
    if abs(degrees) > TURN_AT:
        return [Problem('roll', f'the endoscope has rolled {degrees:.0f} degrees: {cure}')]
    return []


def stereo_problems(window: Window) -> list[Problem]:
    """Say why instruments got no position."""
    counts = window.counts
    problems = []
    if counts['misfit']:
        text = f'{window.reasons["misfit"]}; or {FILES_CURE}'
        problems.append(Problem('misfit', text, severe=True))
    frames = counts['paired'] + counts['unpaired']
    if counts['unpaired'] > 0.1 * frames:
        text = (
            f'{counts["unpaired"]} of {frames} left frames had no right frame: the right eye is '
            'silent, later than max_wait, or stamped more than max_skew from the left'
        )
        problems.append(Problem('unpaired', text))
    if counts['unmatched']:
        text = (
            f'{counts["unmatched"]} detections got no position, last {window.reasons["unmatched"]}'
        )
        problems.append(Problem('unmatched', text))
    return problems
