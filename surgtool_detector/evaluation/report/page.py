"""The report's page."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from surgtool_detector.core.geometry import Region
from surgtool_detector.data.labels.pictures import by_source
from surgtool_detector.data.sources.stills import is_image
from surgtool_detector.evaluation.loaders import Predictions
from surgtool_detector.evaluation.matching import Matches
from surgtool_detector.evaluation.report import headlines
from surgtool_detector.evaluation.report.charts import curve_chart, path_chart
from surgtool_detector.evaluation.report.gallery import gallery
from surgtool_detector.evaluation.report.html import render
from surgtool_detector.inference.predictor import Predictor

_PATH_CHARTS = 8
"""The most recordings whose paths are drawn: those with the lowest AP50."""
_DISTANCE_AXES = 'distance between box centres (px)', 'instruments within it'


def render_report(
    metrics: dict[str, Any],
    matches: Matches,
    predictions: Predictions,
    predictor: Predictor | None,
    topic: str | None,
    crop: Region | None = None,
) -> str:
    """The page, with every picture inside it."""
    curves, names = metrics['curves'], short_names(metrics['sources'])
    precision, accuracy = (
        {name: own[kind] for name, own in curves['classes'].items()}
        for kind in ('precision', 'accuracy')
    )
    labelled = by_source(frame for frame in matches.frames if not is_image(frame.source))
    worst = sorted(labelled, key=lambda source: metrics['sources'][str(source)]['ap50'] or 0)
    paths = {
        names[str(s)]: path_chart(predictions.trajectories.get(s, {}), labelled[s].values())
        for s in worst[:_PATH_CHARTS]
    }
    tips, cards = gallery(matches, predictions, predictor, topic, crop)
    return render(
        'evaluation/report/report.html.j2',
        metrics=metrics,
        headlines=headlines,
        sources={names[source]: own for source, own in metrics['sources'].items()},
        precision_chart=curve_chart(curves['recall'], precision, 'recall', 'precision'),
        distance_chart=curve_chart(curves['distance'], accuracy, *_DISTANCE_AXES),
        paths=paths,
        recordings=len(labelled),
        tips=tips,
        cards=cards,
    )


def short_names(sources: Collection[str]) -> dict[str, str]:
    """Each source without the folders that all share."""
    shared = os.path.commonpath([Path(source).parent for source in sources])
    return {source: os.path.relpath(source, shared) for source in sources}
