"""The CUDA engine: one graph from the 8-bit frame to the boxes, resizing included."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch._inductor.runtime.cache_dir_utils import default_cache_dir

from surgtool_detector.core.geometry import resize
from surgtool_detector.core.records import Floats, Picture
from surgtool_detector.engines import GpuError
from surgtool_detector.engines.cache import cache_folder
from surgtool_detector.engines.check import check_engine
from surgtool_detector.engines.folding import folded
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.records import Predictions
from surgtool_detector.model.weights import load_model

log = logging.getLogger(__name__)

RESIZED_ON_GPU = (480, 640, 3)
"""The frame shape that the graph resizes itself.

Any other is first brought to the model's size on the CPU. For large frames that is quicker than
copying them whole, and a camera that changes its size never waits for a new graph.
"""
_KERNEL_CACHE = 'TORCHINDUCTOR_CACHE_DIR'

Network = Callable[[Tensor], dict[str, Tensor]]


def open_checked(weights: Path, device: str, threads: int = 0) -> 'CudaEngine':
    """Return the quickest engine that gives the plain model's answers. It runs on one thread."""
    model = load_model(weights)
    # Left alone, torch keeps compiled kernels in the temporary folder, which a boot clears.
    if os.environ.get(_KERNEL_CACHE, default_cache_dir()) == default_cache_dir():
        os.environ[_KERNEL_CACHE] = str(cache_folder() / 'kernels')
    try:
        return _checked(model, device, fused=True)
    except Exception as error:  # Compiling needs Triton, a C compiler and a writable cache.
        log.warning('compiled kernels failed, so plain ones are tried: %.200r', error)
    try:
        return _checked(model, device, fused=False)
    except (RuntimeError, AssertionError) as error:  # It is full, or half precision overflows.
        cause = str(error).partition('\n')[0]
        raise GpuError(f'{device} cannot run the model: {cause}') from error


def _checked(model: Cascade, device: str, fused: bool) -> 'CudaEngine':
    engine = CudaEngine(model, device, fused)
    check_engine(engine, model)
    return engine


class CudaEngine:
    """Half precision, folded BatchNorm, pinned buffers, and kernels `fused` by `torch.compile`."""

    def __init__(self, model: Cascade, device: str, fused: bool = True) -> None:
        self._device, self._size, self.fused = torch.device(device), model.info.input_size, fused
        half = folded(model, torch.float16).to(self._device)

        def plain(frame: Tensor) -> dict[str, Tensor]:
            predictions, heatmaps = half(frame)
            return predictions.named() | {'heatmaps': heatmaps}

        network = torch.compile(plain, dynamic=False, fullgraph=True) if fused else plain
        shapes: set[tuple[int, ...]] = {RESIZED_ON_GPU, (self._size[1], self._size[0], 3)}
        with torch.cuda.device(self._device):
            self._graphs = {shape: Graph(network, shape) for shape in shapes}

    def __call__(self, frame: Picture, threshold: float) -> tuple[Predictions, Floats]:
        if frame.shape not in self._graphs:
            frame = resize(frame, self._size)
        with torch.cuda.device(self._device):
            fields = self._graphs[frame.shape](frame)
        heatmaps = fields.pop('heatmaps')
        return Predictions(**fields), heatmaps


@contextmanager
def timed_convolutions() -> Iterator[None]:
    """Let cuDNN time its kernels. `cudnn.flags` raises if the program has set `fp32_precision`."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


class Graph:
    """Upload, network and download, captured for one frame shape on the current device."""

    @torch.no_grad()
    def __init__(self, network: Network, shape: tuple[int, ...]) -> None:
        self._network = network  # The graph points into its weights.
        self._stream = torch.cuda.Stream()
        self._frame = torch.zeros(shape, dtype=torch.uint8, pin_memory=True)
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), timed_convolutions():
            self._uploaded = self._frame.cuda()
            for _ in range(3):  # Compiling and choosing kernels cannot happen during a capture.
                outputs = network(self._uploaded)
            self._results = {
                name: torch.empty(o.shape, dtype=o.dtype, pin_memory=True)
                for name, o in outputs.items()
            }
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode='thread_local'
            ):
                self._uploaded.copy_(self._frame, non_blocking=True)
                for name, output in network(self._uploaded).items():
                    self._results[name].copy_(output.contiguous(), non_blocking=True)
        self._frame_view = self._frame.numpy()
        self._result_views = {name: result.numpy() for name, result in self._results.items()}

    def __call__(self, frame: Picture) -> dict[str, Floats]:
        np.copyto(self._frame_view, frame)
        with torch.cuda.stream(self._stream):
            self._graph.replay()
        self._stream.synchronize()
        return {name: view.copy() for name, view in self._result_views.items()}
