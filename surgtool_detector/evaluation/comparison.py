"""Several models on the same labels, side by side."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.evaluation.evaluate import EvaluationConfig, evaluate, write_results
from surgtool_detector.evaluation.report.side_by_side import render_comparison
from surgtool_detector.model.info import read_info, weights_path


def compare(config: EvaluationConfig, models: Sequence[str]) -> list[dict[str, Any]]:
    """Write both files for all `models`, and each one's own into `model1/`, `model2/` and so on."""
    if config.detections:
        raise SurgtoolError('--detections runs no model, so give it at most one --weights')
    for weights in models:  # A wrong name should not cost the time of the runs before it.
        read_info(weights_path(weights))
    folders = {f'model{number}': weights for number, weights in enumerate(models, 1)}
    runs = {
        folder: evaluate(replace(config, weights=weights, out=config.out / folder))
        for folder, weights in folders.items()
    }
    write_results(config.out, runs, render_comparison(runs))
    return list(runs.values())
