"""Building a preset, and its one-file form on disk."""

from pathlib import Path
from pkgutil import resolve_name

import torch
from safetensors.torch import save

from surgtool_detector.core.files import replacing
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.encoders import pretrained_encoder
from surgtool_detector.model.info import ModelInfo, read_info
from surgtool_detector.model.tensors import read_tensors


def build(info: ModelInfo) -> Cascade:
    """Return the untrained network that `info` describes."""
    return resolve_name(f'{__package__}.{info.traits.network}')(info)


def save_model(model: Cascade, path: Path) -> None:
    """Write the tensors and `model.info`, whole or not at all."""
    tensors = {name: value.cpu().contiguous() for name, value in model.own_state().items()}
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, model.info.to_metadata()))


def load_model(path: Path) -> Cascade:
    """Return the network in a weights file, on the CPU and ready for inference."""
    model = build(read_info(path))
    tensors = read_tensors(path, {name: own.shape for name, own in model.own_state().items()})
    model.load_own_state({name: torch.from_numpy(tensor) for name, tensor in tensors.items()})
    if model.info.traits.frozen_encoder:
        model.load_encoder(pretrained_encoder(model.info.traits))
    return model.eval()
