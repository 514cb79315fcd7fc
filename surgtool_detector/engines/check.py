"""A GPU engine must show that it gives the plain model's answers, before anything acts on them.

Half precision can overflow with a user's weights, and compiled kernels differ from GPU to GPU.
"""

import numpy as np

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
}
"""Loose, so that only a fault fails. Coordinates are fractions of the picture."""
HEAT_TOLERANCE = 0.1


def check_engine(engine: Engine, model: Cascade) -> None:
    """Raise RuntimeError unless `engine` agrees with `model` on two generated frames."""
    plain = EagerEngine(model)
    for seed, size in enumerate([(640, 480), model.info.input_size]):
        frame = Scene(seed, size).frame(0)[0]
        (got, heatmaps), (wanted, wanted_heat) = engine(frame, 0), plain(frame, 0)
        alike = np.ones((len(wanted.scores), len(got.scores)), bool)
        for name in wanted.named().keys() & TOLERANCES.keys():
            values = getattr(wanted, name)
            gaps = np.abs(values[:, None] - getattr(got, name)).reshape(*alike.shape, -1)
            alike &= (gaps <= TOLERANCES[name]).all(2) & np.isfinite(gaps).all()
        # A user's model may be unsure of these scenes, and then its best candidate serves.
        sure = wanted.scores >= min(0.6, wanted.scores.max())
        if not (alike[sure].any(1).all() and abs(heatmaps - wanted_heat).max() <= HEAT_TOLERANCE):
            raise RuntimeError("its answers differ from the plain model's")
