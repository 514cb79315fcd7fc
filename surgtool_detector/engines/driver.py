"""Whether there is a CUDA GPU, and why torch cannot use it."""

import ctypes
import warnings
from dataclasses import dataclass
from importlib.util import find_spec

_CURE = 'docs/install.md names a torch that fits'


@dataclass(frozen=True)
class Gpus:
    """What NVIDIA's driver says."""

    count: int = 0
    cuda_version: int = 0
    """The newest that it runs, as 1000 * major + 10 * minor."""


def find_gpus() -> Gpus:
    """Ask the driver, which spares a machine with no GPU the seconds that importing torch takes."""
    try:
        library = ctypes.CDLL('libcuda.so.1')
    except OSError:
        return Gpus()
    count, version = ctypes.c_int(), ctypes.c_int()
    if library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count)):
        return Gpus()
    library.cuDriverGetVersion(ctypes.byref(version))
    return Gpus(count.value, version.value)


def torch_fault(index: int, cuda_version: int) -> str | None:
    """Return what keeps torch from computing on a GPU that is there, or None."""
    if not find_spec('torch'):
        return 'there is a GPU, but torch is not installed'
    import torch

    if not (needed := torch.version.cuda):
        return f'there is a GPU, but this torch is built for the CPU alone; {_CURE}'
    try:
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')  # Each says at length what the error says.
            torch.ones(1, device=f'cuda:{index}').add(1).item()
    except (RuntimeError, AssertionError) as error:
        major, minor = divmod(cuda_version // 10, 100)
        if major < int(needed.partition('.')[0]):
            return f'the driver runs CUDA up to {major}.{minor}, and torch needs {needed}; {_CURE}'
        return f'torch cannot run on this GPU ({str(error).splitlines()[0]}); {_CURE}'
    return None
