"""A weights file's tensors, read and checked without torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from surgtool_detector.core.errors import SurgtoolError


def read_tensors(path: Path, shapes: Mapping[str, Sequence[int]]) -> dict[str, np.ndarray]:
    """Return the file's tensors, which must be finite and have just these names and `shapes`."""
    tensors = load_file(path)
    if {n: t.shape for n, t in tensors.items()} != {n: tuple(s) for n, s in shapes.items()}:
        raise SurgtoolError(f'{path}: its tensors do not fit the network that it names')
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise SurgtoolError(f'{path}: damaged: its tensors hold NaN or infinity')
    return tensors
