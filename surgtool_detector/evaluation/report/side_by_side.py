"""Several models' metrics beside each other, as a page and as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from surgtool_detector.evaluation.report import headlines
from surgtool_detector.evaluation.report.headlines import Headline
from surgtool_detector.evaluation.report.html import render
from surgtool_detector.evaluation.report.page import short_names

Metrics = dict[str, Any]

_HEADLINES = {
    'Instruments and points': (*headlines.SKELETON, *headlines.UNMATCHED),
    'Boxes and ids': headlines.BOXES,
}
_OF_A_GROUP = ('Found', 'Tips hit', 'Tips off', 'Hinges hit')
_OF_A_POINT = ('Hit', 'Off', 'Made up', 'Median error')
_HIGHER_IS_BETTER = {
    *('found_rate', 'hit_rate', 'tool_accuracy'),
    *('ap50', 'ap', 'precision', 'recall', 'idf1'),
}


def is_best(headline: Headline, own: Metrics, runs: Sequence[Metrics]) -> bool:
    """Whether `own` beats all other `runs`. Sigma's coverage has a target, and so no best."""
    values = [headline.value(run) for run in runs]
    measured = [value for value in values if value is not None]
    if len(measured) < len(values) or headline.key == 'sigma_coverage':
        return False
    best = max(measured) if headline.key in _HIGHER_IS_BETTER else min(measured)
    return headline.value(own) == best and measured.count(best) == 1


def render_comparison(runs: Mapping[str, Metrics]) -> str:
    """The page. `runs` has each model's metrics, by the folder that holds its own report."""
    models = list(runs.values())

    def groups(kind: str) -> dict[str, list[Metrics]]:
        shared = (name for name in models[0][kind] if all(name in each[kind] for each in models))
        return {name: [each[kind][name] for each in models] for name in shared}

    names = short_names(models[0]['sources'])
    of_a_group = [each for each in headlines.SKELETON if each.name in _OF_A_GROUP]
    of_a_point = [each for each in headlines.PER_POINT if each.name in _OF_A_POINT]
    return render(
        'evaluation/report/side_by_side.html.j2',
        runs=runs,
        models=models,
        is_best=is_best,
        headlines=_HEADLINES,
        breakdowns={
            'Point': (groups('keypoints'), of_a_point),
            'Source': ({names[s]: own for s, own in groups('sources').items()}, of_a_group),
            'Tool': (groups('tools'), of_a_group),
        },
    )


def comparison_summary(models: Sequence[Metrics]) -> str:
    """The headline metrics as lines of text, with a column for each model."""
    lines = [f'{models[0]["frames"]} frames, {models[0]["labels"]} labels']
    for number, each in enumerate(models, 1):
        lines.append(f'Model {number}: {each["weights"]}, threshold {each["threshold"]:g}')
    for title, shown in _HEADLINES.items():
        lines.append(
            f'{title:<24}' + ''.join(f'{f"Model {n + 1}":>10}' for n in range(len(models)))
        )
        for headline in shown:
            cells = (f'{headline.text(each):>10}' for each in models)
            lines.append(f'  {headline.name:<22}{"".join(cells)}')
    return '\n'.join(lines)
