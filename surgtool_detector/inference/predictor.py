"""One frame in, its detections out, with no memory of earlier frames."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region, check_picture, cut, spread
from surgtool_detector.core.records import Picture, Result
from surgtool_detector.engines import Engine, GpuError, choose_device, open_engine
from surgtool_detector.inference.decoding import to_detections
from surgtool_detector.inference.upright import detection_turned_back, heatmaps_turned_back, turn
from surgtool_detector.model.info import read_info, weights_path

if TYPE_CHECKING:
    from surgtool_detector.model.cascade import Cascade

log = logging.getLogger(__name__)


class Predictor:
    """A loaded model. A result depends on the call's arguments alone, and has no ids."""

    def __init__(
        self, model: str | Path | Cascade | None = None, device: str = 'auto', threads: int = 0
    ) -> None:
        """Load a weights file into `device`'s tuned engine, or run a torch model where it is.

        `threads` is the most that the CPU's engine may use; 0 is one for each core.
        """
        if not (isinstance(threads, int) and threads >= 0):
            raise SurgtoolError(f'threads is {threads!r}: give a whole number, or 0 for every core')
        if not isinstance(model, str | Path | None):
            from surgtool_detector.engines.eager import EagerEngine

            self.info, self.device = model.info, str(model.hourglass.head.weight.device)
            self._engine: Engine = EagerEngine(model)
            return
        path = weights_path(model)
        self.info, self.device = read_info(path), choose_device(device)
        try:
            self._engine = open_engine(path, self.device, threads)
        except GpuError as error:
            if device != 'auto':
                raise
            log.warning(f'{error}; using the CPU')
            self.device, self._engine = 'cpu', open_engine(path, 'cpu', threads)

    def __call__(
        self, rgb: Picture, threshold: float, crop: Region | None = None, turns: int = 0
    ) -> Result:
        """Return the detections that score at least `threshold`, in the whole frame's pixels.

        The model sees only `crop`, after `turns` quarter turns anticlockwise.
        """
        check_picture(rgb)
        size = rgb.shape[1], rgb.shape[0]
        region = crop or (0, 0, *size)
        view = cut(rgb, region)
        upright = turn(view, turns, self.info.input_size) if turns else view
        predictions, heatmaps = self._engine(upright, threshold)
        detections = to_detections(predictions, self.info, region, threshold)
        if turns:
            detections = [detection_turned_back(d, turns, region) for d in detections]
            heatmaps = heatmaps_turned_back(heatmaps, turns)
        return Result(detections, spread(heatmaps, region, size))
