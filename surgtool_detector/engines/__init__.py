"""The cascade made fast. Each engine derives from the one network in `model`."""

import ctypes
import re
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Floats, Picture
from surgtool_detector.model.records import Predictions

ENGINES = {'cpu': 'cpu:CpuEngine', 'cuda': 'cuda:open_checked'}
"""For each kind of device, what makes an `Engine` of a weights file and the device's name."""


class GpuError(SurgtoolError):
    """A GPU is there, but the model does not run on it."""


class Engine(Protocol):
    """A frame in, the cascade's predictions and heatmaps out."""

    def __call__(self, frame: Picture, threshold: float) -> tuple[Predictions, Floats]:
        """Return what `Cascade.forward` would, as arrays that the caller owns.

        Candidates that cannot reach `threshold` may be left out.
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
    return resolve_name(f'{__name__}.{ENGINES[device.partition(":")[0]]}')(weights, device)


def _count_gpus() -> int:
    try:
        ctypes.CDLL('libcuda.so.1')
    except OSError:  # No driver, so spare the seconds that importing torch takes.
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
