"""How the metrics are named and written, in the report and on the terminal."""

from collections.abc import Callable
from typing import Any, NamedTuple

_percent = '{:.1%}'.format
_pixels = '{:.1f} px'.format


class Headline(NamedTuple):
    """One entry of the metrics, for people."""

    key: str
    name: str
    meaning: str
    format: Callable[[float], str] = _percent
    counts: tuple[str, str] | None = None
    """The keys of the part and the whole that a rate is made from."""
    point: str | None = None
    """The keypoint among whose metrics the keys are, if they are not at the top level."""

    def value(self, metrics: dict[str, Any]) -> float | None:
        """Its value in `metrics`, or None where there was nothing to measure."""
        return self._own(metrics)[self.key]

    def text(self, metrics: dict[str, Any]) -> str:
        """Its value as it is written, or `n/a`."""
        value = self.value(metrics)
        return 'n/a' if value is None else self.format(value)

    def tally(self, metrics: dict[str, Any]) -> str:
        """The counts behind a rate, such as `3 of 4`, or else nothing."""
        own = self._own(metrics)
        if self.counts is None or own[self.key] is None:
            return ''
        return ' of '.join(str(own[key]) for key in self.counts)

    def _own(self, metrics: dict[str, Any]) -> dict[str, Any]:
        return metrics['keypoints'][self.point] if self.point else metrics


_PUBLISHED = Headline('published_rate', 'Published', '', counts=('published', 'labelled'))
_HIT = Headline('hit_rate', 'Hit', '', counts=('hits', 'labelled'))
_OFF = Headline('off_rate', 'Off', '', counts=('off', 'published'))
_MADE_UP = Headline('made_up_rate', 'Made up', '', counts=('made_up', 'hidden'))
_COVERAGE = Headline('sigma_coverage', 'Within sigma', "errors inside sigma's 90% region")

PER_POINT = (
    _PUBLISHED,
    _HIT,
    _OFF,
    _MADE_UP,
    Headline('error', 'Median error', '', '{:.1f}'.format),
    Headline('error_p95', '95th centile', '', '{:.1f}'.format),
    _COVERAGE,
)
"""The columns of the table that has a line for each keypoint."""
SKELETON = (
    Headline('found_rate', 'Found', 'instruments, at IoU 0.3', counts=('found', 'labels')),
    _HIT._replace(name='Tips hit', meaning='labelled tips, within 2.5% of the width', point='tip'),
    _OFF._replace(name='Tips off', meaning='published tips, further away', point='tip'),
    _MADE_UP._replace(name='Tips made up', meaning='hidden tips, yet published', point='tip'),
    _HIT._replace(name='Hinges hit', meaning='labelled hinges, within 3.75%', point='hinge'),
    _COVERAGE,
    Headline(
        'tool_accuracy', 'Tool type', 'found, and right', counts=('tools_right', 'tools_judged')
    ),
)
"""What is counted over labels, and so can be given for each tool type too."""
FALSE_POSITIVES = Headline('false_positives', 'False positives', 'detections on no label', str)
UNMATCHED = (
    FALSE_POSITIVES,
    Headline('wrong_class', 'Wrong class', 'detections on a label of another class', str),
    Headline('on_other', 'On other', 'detections on a label of the class other', str),
    Headline('duplicates', 'Duplicates', 'further detections on a label that was found', str),
)
BOXES = (
    Headline('ap50', 'AP50', 'mean over classes, at IoU 0.5'),
    Headline('ap', 'AP50:95', 'the same, over IoU 0.5 to 0.95'),
    Headline('precision', 'Precision', 'detections that are right'),
    Headline('recall', 'Recall', 'instruments found at IoU 0.5'),
    Headline('tip_error', 'Tip error', "median, to the nearest detection's", _pixels),
    Headline('centre_error', 'Centre error', 'the same, for box centres', _pixels),
    Headline('wrong_arm_rate', 'Wrong arm', 'found, but as another class'),
    Headline('id_switches', 'Id switches', 'times an instrument changed id', str),
    Headline('idf1', 'IDF1', 'F1 score of lasting ids'),
    Headline('false_alarm_rate', 'False alarms', 'empty frames with a detection'),
)


def summary(metrics: dict[str, Any]) -> str:
    """The headline metrics as lines of text, with the skeleton's first."""

    def line(each: Headline) -> str:
        return f'  {each.name:<16}{each.text(metrics):>9}  {each.tally(metrics)}'.rstrip()

    lines = [
        f'{metrics["frames"]} frames, {metrics["labels"]} labels, '
        f'threshold {metrics["threshold"]:g}, from {metrics["detections_from"]}'
    ]
    if metrics['weights']:
        lines.append(f'Weights: {metrics["weights"]} (SHA-256 {metrics["weights_sha256"][:12]})')
    lines += ['Instruments and points', *map(line, (*SKELETON, *UNMATCHED))]
    if errors := {name: own for name, own in metrics['keypoints'].items() if own['error_count']}:
        lines.append(f'{"Errors":<18}{"median":>9}{"95th centile":>14}')
    for name, own in errors.items():
        unit = 'deg' if name == 'shaft' else 'px'
        lines.append(f'  {f"{name} ({unit})":<16}{own["error"]:>9.1f}{own["error_p95"]:>14.1f}')
    lines += ['Boxes and ids', *map(line, BOXES)]
    if latency := metrics['latency_ms']:
        lines.append(f'  {"Latency":<16}{latency["p50"]:>6.1f} ms, p99 {latency["p99"]:.1f} ms')
    return '\n'.join(lines)
