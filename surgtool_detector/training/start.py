"""The model that a run starts from: a new one, or a trained one given the labels' classes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.engines.eager import EagerEngine
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.fast import ENCODER, FastCascade
from surgtool_detector.model.info import PRESETS, ModelInfo
from surgtool_detector.model.weights import build
from surgtool_detector.training.store import FrameStore

CLEAR = 0.95
"""With this share of its labels looking like one old class, a class is that one renamed."""


def new_model(info: ModelInfo, encoder: str) -> Cascade:
    """Return an untrained model. `encoder` is `pretrained`, `none` or a .safetensors file."""
    if info.preset != 'fast' or encoder == 'none':
        return build(info)
    return FastCascade(info, _pretrained_encoder(encoder))


def nearest_classes(
    old: Cascade, classes: Sequence[str], frames: FrameStore
) -> tuple[list[str], bool]:
    """Return, for each of `classes`, the class of `old` to start from, and whether all are clear.

    That is its namesake, or else the one whose heatmap is highest at its labels: `right` for PSM1.
    """
    known = old.info.classes
    votes = np.zeros((len(classes), len(known)))
    if not set(classes) <= set(known):
        engine = EagerEngine(old)
        for index in range(0, len(frames), -(-len(frames) // 100)):
            heatmaps = engine(frames.picture(index), 1.0)[1]
            for kind, *box in frames.rows[index][:, :5]:
                x1, y1, x2, y2 = (np.array(box) * (heatmaps.shape[:0:-1] * 2)).astype(int)
                heat = heatmaps[:, y1 : y2 + 1, x1 : x2 + 1].max((1, 2), initial=0)
                votes[int(kind), heat.argmax()] += heat.max()
    pairs = zip(classes, votes, strict=True)
    sources = [name if name in known else known[own.argmax()] for name, own in pairs]
    return sources, bool((votes.max(1) >= CLEAR * votes.sum(1)).all())


def with_classes(old: Cascade, info: ModelInfo, sources: Sequence[str]) -> Cascade:
    """Return a copy of `old` for `info`, each class's heatmap starting as that of its source."""
    if not PRESETS[old.info.preset].windowed and info.classes != old.info.classes:
        raise SurgtoolError(
            f'a {old.info.preset} model can be fine-tuned only on its own classes: '
            f'{", ".join(old.info.classes)}'
        )
    state = old.state_dict()
    count = len(old.info.classes)
    picked = [old.info.classes.index(name) for name in sources]
    for key in ('hourglass.head.weight', 'hourglass.head.bias'):
        state[key] = torch.cat([state[key][picked], state[key][count:]])
    model = build(replace(info, trained_on=(*old.info.trained_on, *info.trained_on)))
    model.load_state_dict(state)
    return model


def _pretrained_encoder(encoder: str) -> nn.Module:
    try:
        if encoder == 'pretrained':
            return timm.create_model(ENCODER, pretrained=True)
        net = timm.create_model(ENCODER)
        net.load_state_dict(load_file(Path(encoder)))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise SurgtoolError(
            f'cannot load the encoder timm/{ENCODER} ({str(error).splitlines()[0]}): give '
            'its model.safetensors from huggingface.co as --encoder FILE, or --encoder none'
        ) from error
    return net
