"""The CPU engine: the cascade's two halves, compiled by OpenVINO."""

import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surgtool_detector.core.geometry import resize
from surgtool_detector.core.records import Floats, Picture
from surgtool_detector.engines.cache import cached
from surgtool_detector.engines.export_process import export_apart
from surgtool_detector.model.info import read_info
from surgtool_detector.model.records import Candidates, Predictions

# Importing OpenVINO imports its model converter, which reports the import to an analytics server.
# We don't use the converter, and OpenVINO does without it where it cannot be imported.
_CONVERTER = 'openvino.tools.ovc'
sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
import openvino  # noqa: E402

if sys.modules[_CONVERTER] is None:
    del sys.modules[_CONVERTER]

_SETTINGS = {
    'PERFORMANCE_HINT': 'LATENCY',
    # Left alone, it would take 16 bits on some processors, which is too coarse for coordinates.
    'INFERENCE_PRECISION_HINT': 'f32',
    # The camera and the controller share these cores.
    'ENABLE_CPU_PINNING': False,
}


class CpuEngine:
    """Runs the box net only on the candidates that can still reach the threshold."""

    def __init__(self, weights: Path, device: str = 'cpu') -> None:
        self._info = read_info(weights)
        core = openvino.Core()
        locate, refine = (
            core.read_model(part) for part in cached(weights, lambda: export_apart(weights))
        )
        self._locate = core.compile_model(locate, 'CPU', _SETTINGS).create_infer_request()
        # A fixed shape is quicker than a free one.
        fewer = [1, 2, 3, 4] if self._info.traits.windowed else []
        self._counts = [*fewer, locate.output('candidate_scores').shape[0]]
        self._image = np.empty((1, 3, *self._info.input_size[::-1]), np.uint8)
        self._fields = [output.any_name for output in refine.outputs]
        self._refine: list[Any] = []
        for count in self._counts:
            refine.reshape(
                {f'candidate_{n}': [count, 4][: 1 + (n == 'boxes')] for n in Candidates._fields}
            )
            self._refine.append(core.compile_model(refine, 'CPU', _SETTINGS).create_infer_request())

    def __call__(self, frame: Picture, threshold: float) -> tuple[Predictions, Floats]:
        picture = resize(frame, self._info.input_size)
        maps, *fields = _run(self._locate, resize(picture, self._info.hourglass_size)[None])
        heatmaps = maps[0, : len(self._info.classes)]
        wanted = np.count_nonzero(Candidates(*fields).scores >= threshold)
        if not wanted:
            return Predictions(*(field[:0] for field in fields)), heatmaps
        which = np.searchsorted(self._counts, wanted)
        cv2.split(picture, list(self._image[0]))
        first = (field[: self._counts[which]] for field in fields)
        outputs = _run(self._refine[which], self._image, maps, *first)
        return Predictions(**dict(zip(self._fields, outputs, strict=True))), heatmaps


def _run(request: Any, *inputs: np.ndarray) -> tuple[Floats, ...]:
    return request.infer(inputs, share_inputs=True).to_tuple()
