"""A stream of frames: the predictor, with the endoscope's roll and the tracker round it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region, check_picture, checked_region, cut
from surgtool_detector.core.records import Picture, Result
from surgtool_detector.inference.framing import Framing
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.inference.tracking import RollEstimator, Tracker


class View(NamedTuple):
    """How one frame is shown to the model, and what the tracker must know of it."""

    region: Region
    turns: int
    threshold: float
    roll: float | None
    stamp: float | None


class Detector:
    """Finds instruments in one stream of frames, and gives each a lasting id.

    Call it from one thread at a time. Whatever the user can mend raises `SurgtoolError`.
    """

    def __init__(
        self,
        weights: str | Path | Predictor | None = None,
        device: str = 'auto',
        threshold: float | None = None,
        crop: Sequence[int] | None = None,
        track: bool = True,
        threads: int = 0,
    ) -> None:
        """Load `weights`, by default the shipped model, on `auto`, `cpu`, `cuda` or `cuda:N`.

        A `Predictor` in place of `weights` stays on its own device, and may serve several streams.
        Only `crop`, as x, y, width and height, is searched. By default that is the picture inside
        any borders, and the left eye of a pair. Results are still in the whole frame's pixels.
        Without `track`, frames are independent and ids are empty. `threads` is the most that
        the CPU may use for the model; 0 is one for each core.
        """
        if not isinstance(weights, Predictor):
            weights = Predictor(weights, device, threads)
        self.predictor = weights
        self.info, self.device = self.predictor.info, self.predictor.device
        self.classes, self.has_tips = self.info.classes, self.info.has_tips
        self.default_threshold = self.info.threshold
        self.threshold = self.default_threshold if threshold is None else threshold
        self.crop = None if crop is None else checked_region(crop)
        self.framing = Framing()
        self.region: Region | None = None
        """The part of the last frame that was searched: x, y, width and height."""
        self._tracker = Tracker(self.classes, self.default_threshold) if track else None
        self._roll = RollEstimator() if track else None
        self.turns = 0
        """The quarter turns anticlockwise that bring the stream upright at present."""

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
        """Degrees of roll since the stream began, clockwise; None while it is unknown."""
        if self._roll is None:
            return 0.0
        return None if self._roll.lost else math.remainder(self._roll.degrees, 360)

    def reset(self) -> None:
        """Forget every instrument: the next frame starts a new stream, and counts as upright."""
        self.turns = 0
        self.framing.reset()
        if self._tracker:
            self._tracker.reset()
        if self._roll:
            self._roll.reset()

    def __call__(self, rgb: Picture, stamp: float | None = None) -> Result:
        """Detect in an H x W x 3 uint8 frame, taken at `stamp` seconds."""
        view = self.aim(rgb, stamp)
        return self.follow(view, self.predictor(rgb, view.threshold, view.region, view.turns))

    def aim(self, rgb: Picture, stamp: float | None) -> View:
        """The part of a call that comes before the model. It depends on the pictures alone."""
        check_picture(rgb)
        if not self._tracker:
            self.framing.reset()
        self.region = self.crop or self.framing.update(rgb)
        searched = cut(rgb, self.region)
        self.turns = self._roll.update(searched, stamp) if self._roll else 0
        # The tracker sees every confident detection, so a raised threshold changes no id.
        lowest = min(self.threshold, self.default_threshold)
        return View(self.region, self.turns, lowest, self.roll, stamp)

    def follow(self, view: View, result: Result) -> Result:
        """The part of a call that comes after the model."""
        self.region, self.turns, found = view.region, view.turns, result.detections
        if self._tracker:
            found = self._tracker.update(found, view.region, view.stamp, view.roll)
        return Result([d for d in found if d.score >= self.threshold], result.heatmaps)
