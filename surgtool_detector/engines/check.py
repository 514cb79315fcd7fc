"""A GPU engine must show that it gives the plain model's answers, before anything acts on them.

Half precision can overflow with a user's weights, and compiled kernels differ from GPU to GPU.
"""

import numpy as np

from surgtool_detector.engines import Engine
from surgtool_detector.engines.eager import EagerEngine
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.synthetic import Scene

HEAT_TOLERANCE = 0.1
ROW_TOLERANCE = np.array([0.1, 0] + [0.02] * 6)
"""Score, class, and coordinates as fractions of the picture: loose, so that only a fault fails."""


def check_engine(engine: Engine, model: Cascade) -> None:
    """Raise RuntimeError unless `engine` agrees with `model` on two generated frames."""
    plain = EagerEngine(model)
    for seed, size in enumerate([(640, 480), model.info.input_size]):
        frame = Scene(seed, size).frame(0)[0]
        (rows, heatmaps), (wanted, wanted_heat) = engine(frame, 0), plain(frame, 0)
        # A user's model may be unsure of these scenes, and then its best row serves.
        sure = max(0.1, min(0.6, wanted[:, 0].max()))
        found = np.isfinite(rows).all() and all(
            np.any(np.all(np.abs(rows - row) <= ROW_TOLERANCE, 1))
            for row in wanted
            if row[0] >= sure
        )
        if not (found and np.abs(heatmaps - wanted_heat).max() <= HEAT_TOLERANCE):
            raise RuntimeError("its answers differ from the plain model's")
