"""The cascade made fast. Each engine derives from the one network in `model`."""

import logging
import re
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Floats, Picture
from surgtool_detector.engines import driver
from surgtool_detector.model.records import Predictions

log = logging.getLogger(__name__)

ENGINES = {'cpu': 'cpu:CpuEngine', 'cuda': 'cuda:open_checked'}
"""By kind of device, what makes an `Engine` of a weights file, a device and a thread limit."""
WEIGHTS_PREFIX = 'weights.'
"""Begins the name of each input of an exported network that is a tensor of the weights file."""


class GpuError(SurgtoolError):
    """A GPU is there, but the model does not run on it."""


class Engine(Protocol):
    """A frame in, the cascade's predictions and heatmaps out."""

    def __call__(self, frame: Picture, threshold: float) -> tuple[Predictions, Floats]:
        """Return what `Cascade.forward` would, as arrays that the caller owns.

        Candidates that cannot reach `threshold` may be left out.
        """


def choose_device(device: str) -> str:
    """Turn `auto`, `cpu`, `cuda` or `cuda:N` into `cpu` or the `cuda:N` of a GPU that works."""
    if not re.fullmatch(r'auto|cpu|cuda(:\d+)?', device):
        raise SurgtoolError(f'unknown device {device!r}: give auto, cpu, cuda or cuda:N')
    if device == 'cpu':
        return device
    index, gpus = int(device.partition(':')[2] or 0), driver.find_gpus()
    if index >= gpus.count:
        if device == 'auto':
            return 'cpu'
        raise SurgtoolError(
            f'device {device!r} is not there: the driver has {gpus.count} CUDA GPUs'
        )
    if not (fault := driver.torch_fault(index, gpus.cuda_version)):
        return f'cuda:{index}'
    if device != 'auto':
        raise SurgtoolError(f'cannot use {device}: {fault}')
    log.warning(f'using the CPU: {fault}')
    return 'cpu'


def open_engine(weights: Path, device: str, threads: int = 0) -> Engine:
    """Return the tuned engine for a device that `choose_device` gave."""
    make = resolve_name(f'{__name__}.{ENGINES[device.partition(":")[0]]}')
    return make(weights, device, threads)
