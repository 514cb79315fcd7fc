"""How the metrics are named and written, in the report and on the terminal."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Headline(NamedTuple):
    """One entry of the metrics, for people."""

    key: str
    name: str
    meaning: str
    format: Callable[[float], str]

    def text(self, metrics: dict[str, Any]) -> str:
        """Its value in `metrics`, or `n/a` where there was nothing to measure."""
        return 'n/a' if metrics[self.key] is None else self.format(metrics[self.key])


_percent = '{:.1%}'.format
_pixels = '{:.1f} px'.format

HEADLINES = (
    Headline('ap50', 'AP50', 'mean over classes, at IoU 0.5', _percent),
    Headline('ap', 'AP50:95', 'the same, over IoU 0.5 to 0.95', _percent),
    Headline('precision', 'Precision', 'detections that are right', _percent),
    Headline('recall', 'Recall', 'instruments that are found', _percent),
    Headline('tip_error', 'Tip error', 'median distance from the label', _pixels),
    Headline('centre_error', 'Centre error', 'the same, for box centres', _pixels),
    Headline('wrong_arm_rate', 'Wrong arm', 'found, but as another class', _percent),
    Headline('id_switches', 'Id switches', 'times an instrument changed id', str),
    Headline('idf1', 'IDF1', 'F1 score of lasting ids', _percent),
    Headline('false_alarm_rate', 'False alarms', 'empty frames with a detection', _percent),
)


def summary(metrics: dict[str, Any]) -> str:
    """The headline metrics as lines of text."""
    lines = [
        f'{metrics["frames"]} frames, {metrics["labels"]} labels, '
        f'threshold {metrics["threshold"]:g}, from {metrics["detections_from"]}',
        *(f'  {headline.name:<13}{headline.text(metrics):>9}' for headline in HEADLINES),
    ]
    if latency := metrics['latency_ms']:
        lines.append(f'  {"Latency":<13}{latency["p50"]:>6.1f} ms, p99 {latency["p99"]:.1f} ms')
    return '\n'.join(lines)
