"""The reports that need no labels: one of each recording, and one that lists them all."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surgtool_detector.archive.motion import CLOSED, OPEN
from surgtool_detector.archive.summary import Row, Summary
from surgtool_detector.archive.tracks import Track
from surgtool_detector.archive.uncertain import Moment
from surgtool_detector.core.drawing import PALETTE, annotate
from surgtool_detector.core.records import Detection, Floats, Picture
from surgtool_detector.data.sources.stills import StillsSource
from surgtool_detector.evaluation.report.html import jpeg, render, zoomed
from surgtool_detector.inference.offline import Predicted

_WIDTH = 640
"""The longer side of a picture on the page, in pixels."""
_TIMELINE = 1000
"""The width of a timeline's own coordinates."""
_MOST_IDS = 8
"""The most ids that are drawn: those that are longest in view."""
_MOST_TICKS = 10
_TICK_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600)


class Lane(NamedTuple):
    """One id's drawings, as SVG path data."""

    name: str
    colour: str
    path: str
    presence: str
    opening: str
    """In degrees, upwards."""
    depth: str
    """In millimetres."""
    depth_range: tuple[int, int]


def write_report(
    path: Path,
    record: Mapping[str, Any],
    summary: Summary,
    moments: Sequence[Moment],
    done: Predicted,
) -> None:
    """Write a recording's page, with every picture inside it."""
    source, duration = summary.source, summary.duration
    longest = sorted(summary.tracks, key=lambda name: -summary.tracks[name].frames)[:_MOST_IDS]
    lanes = [
        _lane(name, summary.tracks[name], PALETTE[place], _TIMELINE / duration)
        for place, name in enumerate(sorted(longest))
        if duration
    ]
    aspect = source.pixel_aspect
    page = render(
        'archive/recording.html.j2',
        name=record['summary'][0]['recording'],
        rows=record['summary'],
        warnings=record['warnings'],
        settings=record['settings'],
        done=done,
        stereo=summary.stereo,
        lanes=lanes,
        size=(summary.first.shape[1] * aspect, summary.first.shape[0]),
        backdrop=_picture(summary.first, ()),
        ticks=_ticks(duration or 1),
        thresholds=[math.degrees(CLOSED), math.degrees(OPEN)],
        cards=[(each, _picture(each.frame.rgb, each.detections)) for each in moments],
        files=source.files if isinstance(source, StillsSource) else None,
    )
    path.write_text(page, encoding='utf-8')


def write_index(
    path: Path,
    settings: Mapping[str, Any],
    rows: Sequence[Row],
    warnings: Mapping[str, Sequence[str]],
    failures: Mapping[str, str],
) -> None:
    """Write the page that links to each recording's. `warnings` has a key for each."""
    notes = [note for each in warnings.values() for note in each]
    page = render(
        'archive/index.html.j2',
        count=len(warnings),
        rows=rows,
        warnings=[f'Passed over {name}: {fault}' for name, fault in failures.items()] + notes,
        settings=settings,
    )
    path.write_text(page, encoding='utf-8')


def _lane(name: str, track: Track, colour: tuple[int, int, int], per_second: float) -> Lane:
    depths = [run[:, [0, 3]] * (per_second, 1) for run in track.position.trace]
    every = np.concatenate(depths)[:, 1] if depths else np.zeros(1)
    return Lane(
        name,
        '#{:02x}{:02x}{:02x}'.format(*colour),
        _lines(run[:, 1:] for run in track.tip.trace),
        _lines(np.array([[start, 0], [end, 0]]) * per_second for start, end in track.spans),
        _lines(run * (per_second, -math.degrees(1)) for run in track.opening.trace),
        _lines(depths),
        (math.floor(every.min()) - 1, math.ceil(every.max()) + 1),
    )


def _lines(runs: Iterable[Floats]) -> str:
    """Return SVG path data that lifts the pen between runs of x, y rows."""
    return ''.join('M' + ' '.join(f'{x:.1f},{y:.1f}' for x, y in run.tolist()) for run in runs)


def _ticks(duration: float) -> list[tuple[float, str]]:
    """Return each tick's share of the timeline, and its text."""
    fitting = (step for step in _TICK_STEPS if duration / step <= _MOST_TICKS)
    step = next(fitting, 3600 * math.ceil(duration / 3600 / _MOST_TICKS))
    unit, name = (60, 'min') if step >= 60 else (1, 's')
    times = np.arange(0, duration * 0.97, step).tolist()
    return [(time / duration, f'{time / unit:g} {name}') for time in times]


def _picture(rgb: Picture, detections: Sequence[Detection]) -> bytes:
    zoom = _WIDTH / max(rgb.shape[:2])
    moved = [each.transformed(lambda x, y: (x * zoom, y * zoom), zoom) for each in detections]
    return jpeg(annotate(zoomed(rgb, zoom), moved))
