"""A detector for recordings, which works on several frames at once."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from queue import SimpleQueue

import cv2

from surgtool_detector.core.geometry import Region
from surgtool_detector.core.records import Picture, Result
from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.prefetch import prefetch
from surgtool_detector.data.sources import Frame
from surgtool_detector.engines import choose_device
from surgtool_detector.inference.detector import Detector, View
from surgtool_detector.inference.predictor import Predictor

SECOND_MODEL_AFTER = 100
"""Frames. A run that is shorter is spared the time of loading it."""
_DEPTH = 6
"""The most frames that are under way."""


class PipelinedDetector(Detector):
    """Gives the results of `Detector`, at a higher rate and a longer latency.

    One thread decodes, the model has its own, and the caller's tracks. A CPU runs two models on
    half of its cores each, since one frame cannot keep them all busy.
    """

    def __init__(
        self,
        weights: str | Path | None = None,
        device: str = 'auto',
        threshold: float | None = None,
        crop: Region | None = None,
    ) -> None:
        cores, on_cpu = cv2.getNumberOfCPUs(), choose_device(device) == 'cpu'
        load = partial(Predictor, weights, 'cpu' if on_cpu else device, max(1, cores // 2))
        super().__init__(load(), threshold=threshold, crop=crop)
        self._load_second = load if on_cpu and cores > 1 else None
        self._idle: SimpleQueue[Predictor] = SimpleQueue()
        self._idle.put(self.predictor)
        self._frames = 0

    def stream(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Result]]:
        """Yield each frame with its result. One that does not follow on starts afresh."""
        with (
            ThreadPoolExecutor(2, thread_name_prefix='model') as workers,
            closing(prefetch(self._started(frames, workers), _DEPTH)) as started,
        ):
            for frame, view, predicted in started:
                if not frame.follows_on:
                    self.reset()
                yield frame, self.follow(view, predicted.result())

    def _started(
        self, frames: Iterable[Frame], workers: ThreadPoolExecutor
    ) -> Iterator[tuple[Frame, View, Future[Result]]]:
        # It is some frames ahead of the tracker, so it has a state of its own.
        ahead = Detector(self.predictor, threshold=self.threshold, crop=self.crop)
        for frame in frames:
            if not frame.follows_on:
                ahead.reset()
            view = ahead.aim(frame.rgb, frame.stamp_ns / NANOSECONDS)
            self._frames += 1
            if self._frames == SECOND_MODEL_AFTER and (load := self._load_second):
                workers.submit(lambda: self._idle.put(load()))
            yield frame, view, workers.submit(self._predict, frame.rgb, view)

    def _predict(self, rgb: Picture, view: View) -> Result:
        predictor = self._idle.get()
        try:
            return predictor(rgb, view.threshold, view.region, view.turns)
        finally:
            self._idle.put(predictor)
