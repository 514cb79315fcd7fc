"""How the figures are named and written, in the report and on the terminal."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Figure(NamedTuple):
    """One entry of the metrics, for people."""

    key: str
    name: str
    meaning: str
    spell: Callable[[float], str]

    def text(self, metrics: dict[str, Any]) -> str:
        """Its value in `metrics`, or `n/a` where there was nothing to measure."""
        return 'n/a' if metrics[self.key] is None else self.spell(metrics[self.key])


_percent = '{:.1%}'.format
_pixels = '{:.1f} px'.format

FIGURES = (
    Figure('ap50', 'AP50', 'mean over classes, at IoU 0.5', _percent),
    Figure('ap', 'AP50:95', 'the same, over IoU 0.5 to 0.95', _percent),
    Figure('precision', 'Precision', 'detections that are right', _percent),
    Figure('recall', 'Recall', 'instruments that are found', _percent),
    Figure('tip_error', 'Tip error', 'median distance from the label', _pixels),
    Figure('centre_error', 'Centre error', 'the same, for box centres', _pixels),
    Figure('wrong_arm_rate', 'Wrong arm', 'found, but as another class', _percent),
    Figure('id_switches', 'Id switches', 'times an instrument changed id', str),
    Figure('idf1', 'IDF1', 'F1 score of lasting ids', _percent),
    Figure('false_alarm_rate', 'False alarms', 'empty frames with a detection', _percent),
)


def summary(metrics: dict[str, Any]) -> str:
    """The headline figures as lines of text."""
    lines = [
        f'{metrics["frames"]} frames, {metrics["labels"]} labels, '
        f'threshold {metrics["threshold"]:g}, from {metrics["detections_from"]}',
        *(f'  {figure.name:<13}{figure.text(metrics):>9}' for figure in FIGURES),
    ]
    if latency := metrics['latency_ms']:
        lines.append(f'  {"Latency":<13}{latency["p50"]:>6.1f} ms, p99 {latency["p99"]:.1f} ms')
    return '\n'.join(lines)
