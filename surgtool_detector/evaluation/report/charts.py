"""The report's charts, as SVG."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from surgtool_detector.core.records import Floats, LabelledFrame
from surgtool_detector.evaluation.loaders import Trajectories, extend_trajectories

_COLOURS = ('#0b87b8', '#d48a00', '#2e9e4f', '#8a5cd6', '#d9541e', '#3757c9', '#c93c8d', '#5d7078')
"""The hues of the boxes on pictures, dark enough for white paper."""
_MOST_POINTS = 3000
"""The most points that are drawn of one trajectory; a longer one is thinned."""
_STYLE: dict[Any, Any] = {
    'svg.fonttype': 'none',  # The browser sets the text, so any script shows.
    'svg.hashsalt': 'surgtool',
    'text.parse_math': False,
    'font.size': 9,
    'axes.spines.top': False,
    'axes.spines.right': False,
    'axes.edgecolor': '#9aa5ad',
    'axes.grid': True,
    'grid.color': '#e8ecef',
    'legend.frameon': False,
}


def curve_chart(
    xs: Sequence[float], curves: Mapping[str, Sequence[float]], x_name: str, y_name: str
) -> bytes:
    """A line per class, from 0 to 100%."""
    svg = BytesIO()
    with _figure(svg, (5.4, 3.5), left=0.12, right=0.96, bottom=0.14, top=0.97) as figure:
        axes = figure.subplots()
        lines = [axes.plot(xs, ys, color=c)[0] for ys, c in zip(curves.values(), cycle(_COLOURS))]
        axes.set(xlabel=x_name, ylabel=y_name, xlim=(xs[0], xs[-1]), ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        if xs[-1] == 1:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(lines, list(curves), loc='best')
    return svg.getvalue()


def path_chart(paths: Trajectories, frames: Iterable[LabelledFrame]) -> bytes:
    """Where each id's box was over time, as lines, with the labels as rings."""
    detected = {name: np.array(path).reshape(-1, 3) for name, path in paths.items()}
    labelled: Trajectories = {}
    for frame in frames:
        extend_trajectories(labelled, frame.frame, frame.instruments)
    most_seen = sorted(detected, key=lambda name: -len(detected[name]))
    names = list(dict.fromkeys([*sorted(labelled), *most_seen]))[: 2 * len(_COLOURS)]

    svg = BytesIO()
    with _figure(svg, (11, 4), left=0.06, right=0.87, bottom=0.12, top=0.97, hspace=0.1) as figure:
        panels: list[Axes] = list(figure.subplots(2, sharex=True))
        for column, axes in enumerate(panels, 1):
            keys = []
            for name, colour in zip(names, cycle(_COLOURS)):
                line = _with_gaps(detected.get(name, np.empty((0, 3))))
                rings = _thinned(np.reshape(labelled.get(name, []), (-1, 3)), _MOST_POINTS // 10)
                keys += axes.plot(line[:, 0], line[:, column], color=colour, linewidth=1)
                lone = _thinned(_lone_points(line), _MOST_POINTS // 10)
                axes.plot(lone[:, 0], lone[:, column], '.', color=colour, markersize=2.5)
                axes.plot(
                    rings[:, 0], rings[:, column], 'o', color=colour, ms=3.5, mfc='none', mew=0.7
                )
        panels[0].set(ylabel='x (px)')
        panels[1].set(ylabel='y (px)', xlabel='frame')
        panels[1].invert_yaxis()
        figure.legend(keys, names, loc='upper left', bbox_to_anchor=(0.875, 0.97))
    return svg.getvalue()


@contextmanager
def _figure(svg: BytesIO, inches: tuple[float, float], **margins: float) -> Iterator[Figure]:
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph .* missing')
        figure = Figure(inches)
        figure.subplots_adjust(**margins)
        yield figure
        figure.savefig(svg, format='svg', metadata={'Date': None, 'Creator': None})


def _thinned(points: Floats, most: int) -> Floats:
    return points[:: len(points) // most + 1]


def _with_gaps(points: Floats) -> Floats:
    """Rows of frame, x, y in order, with NaN where frames are missing, which breaks the line."""
    points = points[np.argsort(points[:, 0], kind='stable')]
    stride = len(points) // _MOST_POINTS + 1
    points = points[::stride]
    gaps = np.flatnonzero(np.diff(points[:, 0]) > 3 * stride) + 1
    return np.insert(points, gaps, np.nan, axis=0)


def _lone_points(line: Floats) -> Floats:
    """The points with a gap on both sides, which a line would not show."""
    is_gap = np.pad(np.isnan(line[:, 0]), 1, constant_values=True)
    return line[is_gap[:-2] & is_gap[2:]]
