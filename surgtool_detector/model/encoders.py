"""Pretrained encoders: downloaded from Hugging Face on first use, or read from a user's copy."""

import os
from pathlib import Path

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.files import checksum
from surgtool_detector.model.presets import Preset

VARIABLE = 'SURGTOOL_ENCODER'
"""The environment variable that names a copy of the frozen encoder's file."""
_FILE = 'model.safetensors'


def pretrained_encoder(preset: Preset, copy: str | None = None) -> nn.Module:
    """Return the preset's timm model, with the weights in `copy` if there is one."""
    repository, frozen = f'timm/{preset.encoder}', preset.frozen_encoder
    cure = f'set {VARIABLE} to its path' if frozen else 'give it as --encoder FILE'
    copy = copy or (os.environ.get(VARIABLE) if frozen else None)
    net = timm.create_model(str(preset.encoder))
    try:
        cached = None if copy else try_to_load_from_cache(repository, _FILE)
        found = copy or (cached if isinstance(cached, str) else hf_hub_download(repository, _FILE))
        path = Path(found).expanduser()
        # The weights file lacks these tensors, and any others would give wrong points in silence.
        if frozen and checksum(path) != frozen:
            raise OSError(f'{path} is another file')
        net.load_state_dict(load_file(path))
    except Exception as error:  # The download raises its HTTP library's own errors too.
        known = copy or isinstance(error, SafetensorError)
        cause = str(error).partition('\n')[0] if known else f'no download: {type(error).__name__}'
        raise SurgtoolError(
            f'cannot load the encoder ({cause}): get {_FILE} from '
            f'https://huggingface.co/{repository} and {cure}'
        ) from error
    return net
