"""Building a preset, and its one-file form on disk."""

from pathlib import Path
from pkgutil import resolve_name

from safetensors.torch import load_file, save

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.files import replacing
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.encoders import pretrained_encoder
from surgtool_detector.model.info import ModelInfo, read_info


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
    tensors = load_file(path)
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise SurgtoolError(f'{path}: damaged: its tensors hold NaN or infinity')
    try:
        model.load_own_state(tensors)
    except RuntimeError as error:
        raise SurgtoolError(
            f'{path}: its tensors do not fit the {model.info.preset} network that it names'
        ) from error
    if model.info.traits.frozen_encoder:
        model.load_encoder(pretrained_encoder(model.info.traits))
    return model.eval()
