"""The CPU engine: the cascade's three steps, compiled by OpenVINO."""

from functools import partial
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
MAX_INT8_THREADS = 4
"""Layers in int8 are so brief that waking more cores for each would cost more than it saves."""
_CANDIDATES = [f'candidate_{name}' for name in Candidates._fields]


class CpuEngine:
    """Runs the box net only on the candidates that can still reach the threshold.

    Every input and output keeps its memory from frame to frame: handing arrays to OpenVINO anew
    would take as long as a few layers.
    """

    def __init__(self, weights: Path, device: str = 'cpu', threads: int = 0) -> None:
        """`threads` is the most that it may use; 0 is one for each core."""
        self._info, core = read_info(weights), openvino.Core()
        core.set_property('CPU', SETTINGS)
        steps = cached(self._info, lambda: export_apart(weights))
        locate, refine, suppress = map(core.read_model, steps)
        fill_in([locate, refine], weights, self._info.ranges)
        width, height = self._info.input_size
        self._picture = np.empty((height, width, 3), np.uint8)
        if self._info.ranges:
            threads = min(threads or cv2.getNumberOfCPUs(), MAX_INT8_THREADS)
        self._locate = _Network(core, locate, threads, {})
        self._suppress = _Network(core, suppress, 1, {})
        self._planes = {n: np.empty(refine.input(n).shape, np.uint8) for n in ('image', 'small')}
        # A fixed shape is quicker than a free one, but each costs 30 MB.
        counts = (1, 2) if self._info.traits.windowed else (len(self._info.classes),)
        maps = {name: each for name, each in self._locate.outputs.items() if 'maps' in name}
        self._candidates = [self._locate.outputs[name] for name in _CANDIDATES]
        self._refine = {}
        for count in counts:
            shapes = ([count, *field.shape[1:]] for field in self._candidates)
            refine.reshape(dict(zip(_CANDIDATES, shapes, strict=True)))
            self._refine[count] = _Network(core, refine, threads, maps | self._planes)

    def __call__(self, frame: Picture, threshold: float) -> tuple[Predictions, Floats]:
        small = self._locate.inputs['small'][0]
        resize(frame, self._info.input_size, self._picture)
        resize(self._picture, self._info.hourglass_size, small)
        self._locate.run()
        heatmaps = self._locate.outputs['maps_0'][0].transpose(2, 0, 1).copy()
        if not (wanted := sum(score >= threshold for score in self._candidates[0].tolist())):
            return Predictions(*(field[:0].copy() for field in self._candidates)), heatmaps
        for pixels, planes in zip((self._picture, small), self._planes.values(), strict=True):
            cv2.split(pixels, list(planes[0]))
        found = self._refined(max(wanted, min(self._refine)))
        return self._without_duplicates(found), heatmaps

    def _refined(self, wanted: int) -> Predictions:
        """Place the first `wanted` candidates, a few at a time."""
        batches, most = [], max(self._refine)
        for start in range(0, wanted, most):
            network = self._refine[count := min(most, wanted - start)]
            for name, field in zip(_CANDIDATES, self._candidates, strict=True):
                network.inputs[name][:] = field[start : start + count]
            network.run()
            batches.append({name: each.copy() for name, each in network.outputs.items()})
        if len(batches) == 1:
            return Predictions(**batches[0])
        return Predictions(**{n: np.concatenate([b[n] for b in batches]) for n in batches[0]})

    def _without_duplicates(self, found: Predictions) -> Predictions:
        if len(set(found.labels.tolist())) == (count := len(found.labels)):
            return found
        for name, field in self._suppress.inputs.items():
            field[:count], field[count:] = getattr(found, name), 0
        self._suppress.run()
        return found._replace(scores=self._suppress.outputs['kept'][:count].copy())


class _Network:
    """A compiled network, whose `run` reads the arrays in `inputs` and fills those in `outputs`."""

    def __init__(self, core: Any, network: Any, threads: int, given: dict[str, np.ndarray]) -> None:
        """The `given` arrays serve as the inputs of their names."""
        self.compiled = core.compile_model(network, 'CPU', {'INFERENCE_NUM_THREADS': threads})
        request = self.compiled.create_infer_request()

        def bind(port: Any, array: np.ndarray | None = None) -> np.ndarray:
            if array is None:
                array = np.zeros(port.shape, port.element_type.to_dtype())
            request.set_tensor(port.any_name, openvino.Tensor(array, shared_memory=True))
            return array

        self.inputs = {p.any_name: bind(p, given.get(p.any_name)) for p in network.inputs}
        self.outputs = {port.any_name: bind(port) for port in network.outputs}
        self.run = partial(request.infer, share_outputs=True)
