"""The CPU engine: the cascade's two halves, compiled by OpenVINO."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surgtool_detector.core.geometry import resize
from surgtool_detector.core.records import Floats, Picture
from surgtool_detector.engines.cache import cached
from surgtool_detector.engines.cpu_weights import fill_in
from surgtool_detector.engines.export_process import export_apart
from surgtool_detector.engines.openvino_import import openvino
from surgtool_detector.model.info import read_info
from surgtool_detector.model.records import Candidates, Predictions

SETTINGS = {
    'PERFORMANCE_HINT': 'LATENCY',
    # Left alone, it would take 16 bits on some processors, which is too coarse for coordinates.
    'INFERENCE_PRECISION_HINT': 'f32',
    # The camera and the controller share these cores.
    'ENABLE_CPU_PINNING': False,
}


class CpuEngine:
    """Runs the box net only on the candidates that can still reach the threshold."""

    def __init__(self, weights: Path, device: str = 'cpu', threads: int = 0) -> None:
        """`threads` is the most that it may use; 0 is one for each core."""
        self._info, core = read_info(weights), openvino.Core()
        core.set_property('CPU', SETTINGS | {'INFERENCE_NUM_THREADS': threads})
        locate, refine = map(core.read_model, cached(self._info, lambda: export_apart(weights)))
        fill_in([locate, refine], weights, self._info.ranges)
        self._locate = core.compile_model(locate, 'CPU').create_infer_request()
        # A fixed shape is quicker than a free one.
        fewer = [1, 2, 3, 4] if self._info.traits.windowed else []
        self._counts = [*fewer, locate.output('candidate_scores').shape[0]]
        sizes = self._info.input_size, self._info.hourglass_size
        self._planes = [np.empty((1, 3, *size[::-1]), np.uint8) for size in sizes]
        self._fields = [output.any_name for output in refine.outputs]
        self._refine: list[Any] = []
        for count in self._counts:
            refine.reshape(
                {f'candidate_{n}': [count, 4][: 1 + (n == 'boxes')] for n in Candidates._fields}
            )
            self._refine.append(core.compile_model(refine, 'CPU').create_infer_request())

    def __call__(self, frame: Picture, threshold: float) -> tuple[Predictions, Floats]:
        picture = resize(frame, self._info.input_size)
        small = resize(picture, self._info.hourglass_size)
        *maps, scores, labels, boxes = _run(self._locate, small[None])
        heatmaps, wanted = maps[0][0].copy(), np.count_nonzero(scores >= threshold)
        if not wanted:
            return Predictions(scores[:0], labels[:0], boxes[:0]), heatmaps
        which = np.searchsorted(self._counts, wanted)
        for pixels, planes in zip((picture, small), self._planes, strict=True):
            cv2.split(pixels, list(planes[0]))
        first = (field[: self._counts[which]] for field in (scores, labels, boxes))
        outputs = map(np.copy, _run(self._refine[which], *self._planes, *maps, *first))
        return Predictions(**dict(zip(self._fields, outputs, strict=True))), heatmaps


def _run(request: Any, *inputs: np.ndarray) -> tuple[Floats, ...]:
    """Return views, which the next run overwrites."""
    return request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()
