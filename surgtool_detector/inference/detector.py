"""Frame in, result out: the one path that the node, `predict` and `evaluate` share."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region, check_picture, checked_region, cut, spread
from surgtool_detector.core.records import Detection, Floats, Picture, Result
from surgtool_detector.engines import GpuError, choose_device, open_engine
from surgtool_detector.engines.rows import to_detections
from surgtool_detector.inference.tracking import RollGauge, Tracker
from surgtool_detector.inference.upright import (
    detection_turned_back,
    heatmaps_turned_back,
    turn,
)
from surgtool_detector.model.info import read_info, weights_path

log = logging.getLogger(__name__)


class Detector:
    """Finds instruments in one stream of frames, and gives each a lasting id.

    Call it from one thread at a time. Whatever the user can mend raises `SurgtoolError`.
    """

    def __init__(
        self,
        weights: str | Path | None = None,
        device: str = 'auto',
        threshold: float | None = None,
        crop: Sequence[int] | None = None,
        track: bool = True,
    ) -> None:
        """Load `weights`, by default the shipped model, on `auto`, `cpu`, `cuda` or `cuda:N`.

        With `crop`, as x, y, width and height, only that part is searched; results are still in
        the whole frame's pixels. Without `track`, frames are independent and ids are empty.
        """
        path = weights_path(weights)
        self.info = read_info(path)
        self.classes = self.info.classes
        self.has_tips = self.info.has_tips
        self.default_threshold = self.info.threshold
        self.threshold = self.default_threshold if threshold is None else threshold
        self.device = choose_device(device)
        self.crop = None if crop is None else checked_region(crop)
        try:
            self._engine = open_engine(path, self.device)
        except GpuError as error:
            if device != 'auto':
                raise
            log.warning(f'{error}; using the CPU')
            self.device, self._engine = 'cpu', open_engine(path, 'cpu')
        self._tracker = (
            Tracker(self.classes, self.info.mirrored, self.default_threshold) if track else None
        )
        self._roll = RollGauge() if track else None
        self._turns = 0

    @property
    def threshold(self) -> float:
        """The lowest score that is returned. It may be changed between frames."""
        return self._threshold

    @threshold.setter
    def threshold(self, value: float) -> None:
        if not 0 <= value <= 1:
            raise SurgtoolError(f'the threshold must be from 0 to 1, not {value}')
        self._threshold = float(value)

    @property
    def roll(self) -> float | None:
        """Degrees of roll since the stream began, clockwise; None once track of it is lost."""
        if self._roll is None:
            return 0.0
        return None if self._roll.adrift else math.remainder(self._roll.degrees, 360)

    def reset(self) -> None:
        """Forget every instrument: the next frame starts a new stream, and counts as upright."""
        self._turns = 0
        if self._tracker:
            self._tracker.reset()
        if self._roll:
            self._roll.reset()

    def __call__(self, rgb: Picture, stamp: float | None = None) -> Result:
        """Detect in an H x W x 3 uint8 frame, taken at `stamp` seconds."""
        view, region = self._view(rgb)
        threshold = self.threshold
        # The tracker sees every confident detection, so a raised threshold changes no id.
        lowest = min(threshold, self.default_threshold)
        self._turns = self._roll.update(view, stamp) if self._roll else 0
        detections, heatmaps = self._find(view, region, lowest)
        if self._tracker:
            detections = self._tracker.update(detections, region[2:], stamp)
        return Result(
            [d for d in detections if d.score >= threshold],
            spread(heatmaps, region, (rgb.shape[1], rgb.shape[0])),
        )

    def other_eye(self, rgb: Picture) -> list[Detection]:
        """Detect in a second view of the last frame's scene, rolled as that was. It gets no ids."""
        return self._find(*self._view(rgb), min(self.threshold, self.default_threshold))[0]

    def _view(self, rgb: Picture) -> tuple[Picture, Region]:
        check_picture(rgb)
        region = self.crop or (0, 0, rgb.shape[1], rgb.shape[0])
        return cut(rgb, region), region

    def _find(self, view: Picture, region: Region, lowest: float) -> tuple[list[Detection], Floats]:
        turns = self._turns
        upright = turn(view, turns, self.info.input_size) if turns else view
        rows, heatmaps = self._engine(upright, lowest)
        detections = to_detections(rows, self.info, region, lowest)
        if turns:
            detections = [detection_turned_back(d, turns, region) for d in detections]
            heatmaps = heatmaps_turned_back(heatmaps, turns)
        return detections, heatmaps
