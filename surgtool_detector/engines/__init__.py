"""The cascade made fast. Each engine derives from the one network in `model`."""

import ctypes
import re
from pathlib import Path
from typing import Protocol

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Floats, Picture


class GpuError(SurgtoolError):
    """A GPU is there, but the model does not run on it."""


class Engine(Protocol):
    """A frame in, the cascade's rows and heatmaps out."""

    def __call__(self, frame: Picture, threshold: float) -> tuple[Floats, Floats]:
        """Return (n, 8) rows, as `Cascade.refine` gives them, and (classes, h, w) heatmaps.

        Rows that cannot reach `threshold` may be left out. The caller owns both arrays.
        """


def choose_device(device: str) -> str:
    """Turn `auto`, `cpu`, `cuda` or `cuda:N` into `cpu` or the `cuda:N` of a GPU that is there."""
    if not re.fullmatch(r'auto|cpu|cuda(:\d+)?', device):
        raise SurgtoolError(f'unknown device {device!r}: give auto, cpu, cuda or cuda:N')
    if device == 'cpu':
        return device
    gpus, index = _count_gpus(), int(device.partition(':')[2] or 0)
    if index < gpus:
        return f'cuda:{index}'
    if device == 'auto':
        return 'cpu'
    raise SurgtoolError(f'device {device!r} is not there: torch sees {gpus} CUDA GPUs')


def open_engine(weights: Path, device: str) -> Engine:
    """Return the tuned engine for a device that `choose_device` gave."""
    if device == 'cpu':
        from surgtool_detector.engines.cpu import CpuEngine

        return CpuEngine(weights)
    from surgtool_detector.engines.check import check_engine
    from surgtool_detector.engines.cuda import CudaEngine
    from surgtool_detector.model.weights import load_model

    model = load_model(weights)
    try:
        engine = CudaEngine(model, device)
        check_engine(engine, model)
    except (RuntimeError, AssertionError) as error:  # It is full, or this torch doesn't suit it.
        cause = str(error).partition('\n')[0]
        raise GpuError(f'{device} cannot run the model: {cause}') from error
    return engine


def _count_gpus() -> int:
    try:
        ctypes.CDLL('libcuda.so.1')
    except OSError:  # No driver, so spare the seconds that importing torch takes.
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
