"""A GPU engine must show that it gives the plain model's answers, before anything acts on them.

Half precision can overflow with a user's weights, and compiled kernels differ from GPU to GPU.
"""

import numpy as np

from surgtool_detector.core.records import Picture
from surgtool_detector.engines import Engine
from surgtool_detector.engines.eager import EagerEngine
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.synthetic import Scene

TOLERANCES = {
    'scores': 0.1,
    'labels': 0,
    'boxes': 0.02,
    'keypoints': 0.02,
    'sigmas': 0.02,
    'visibility': 0.2,
    'tools': 0.2,
    'heatmaps': 0.1,
}
"""Loose, so that only a fault fails. Coordinates are fractions of the picture."""


def check_engine(engine: Engine, model: Cascade) -> None:
    """Raise RuntimeError unless `engine` agrees with `model` on two generated frames."""
    for seed, size in enumerate([(640, 480), model.info.input_size]):
        gaps = differences(engine, model, Scene(seed, size).frame(0)[0])
        if not all(gap <= TOLERANCES[name] for name, gap in gaps.items()):
            raise RuntimeError("its answers differ from the plain model's")


def differences(engine: Engine, model: Cascade, frame: Picture) -> dict[str, float]:
    """Return the largest gap in each output, over the instruments that `model` is sure of."""
    (got, heatmaps), (wanted, wanted_heat) = engine(frame, 0), EagerEngine(model)(frame, 0)
    # A user's model may be unsure of these scenes, and then its best candidate serves.
    sure = wanted.scores >= min(0.6, wanted.scores.max())
    gaps = {
        name: np.abs(values[sure, None] - getattr(got, name))
        .reshape(sure.sum(), len(got.scores), -1)
        .max(2)
        for name, values in wanted.named().items()
        if name in TOLERANCES
    }
    nearest = np.sum([*gaps.values()], 0).argmin(1)  # A NaN counts as the nearest, and so shows.
    worst = {n: float(each[np.arange(len(nearest)), nearest].max()) for n, each in gaps.items()}
    return worst | {'heatmaps': float(np.abs(heatmaps - wanted_heat).max())}
