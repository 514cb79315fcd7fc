"""The model that a run starts from: a new one, or a trained one given the labels' classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import timm
from safetensors import SafetensorError
from safetensors.torch import load_file

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.weights import build
from surgtool_detector.training.store import FrameStore

AGREEMENT = 0.95
"""With this share of its labels looking like one old class, a class is that one renamed."""


def new_model(info: ModelInfo, encoder: str) -> Cascade:
    """Return an untrained model. `encoder` is `pretrained`, `none` or a .safetensors file."""
    model, name = build(info), info.traits.encoder
    if name and encoder != 'none':
        try:
            net = timm.create_model(name, pretrained=encoder == 'pretrained')
            if encoder != 'pretrained':
                net.load_state_dict(load_file(Path(encoder)))
        except (OSError, RuntimeError, SafetensorError) as error:
            raise SurgtoolError(
                f'cannot load the encoder timm/{name} ({str(error).splitlines()[0]}): give '
                'its model.safetensors from huggingface.co as --encoder FILE, or --encoder none'
            ) from error
        model.load_encoder(net)
    return model


def nearest_classes(
    base: Cascade, classes: Sequence[str], frames: FrameStore
) -> tuple[list[str], bool]:
    """Return, for each of `classes`, the class of `base` to start from, and whether all are clear.

    That is its namesake, or else the one whose heatmap is highest at its labels: `right` for PSM1.
    """
    known = base.info.classes
    votes = np.zeros((len(classes), len(known)))
    if not set(classes) <= set(known):
        for index in range(0, len(frames), -(-len(frames) // 100)):
            heatmaps = Predictor(base)(frames.picture(index), 1.0).heatmaps
            for label, box in zip(
                frames.targets[index].labels, frames.targets[index].boxes, strict=True
            ):
                x1, y1, x2, y2 = (box * (heatmaps.shape[:0:-1] * 2)).astype(int)
                heat = heatmaps[:, y1 : y2 + 1, x1 : x2 + 1].max((1, 2), initial=0)
                votes[label, heat.argmax()] += heat.max()
    pairs = zip(classes, votes, strict=True)
    sources = [name if name in known else known[own.argmax()] for name, own in pairs]
    return sources, bool((votes.max(1) >= AGREEMENT * votes.sum(1)).all())


def transfer(base: Cascade, info: ModelInfo, sources: Sequence[str]) -> Cascade:
    """Return a copy of `base` for `info`, each class's heatmap starting as that of its source."""
    known = base.info.classes
    if not info.traits.windowed and info.classes != known:
        raise SurgtoolError(
            f'a {info.preset} model can be fine-tuned only on its own classes: {", ".join(known)}'
        )
    model, state = build(info), base.state_dict()
    for key in ('hourglass.head.weight', 'hourglass.head.bias'):
        state[key] = state[key][[*map(known.index, sources), *range(len(known), len(state[key]))]]
    model.load_state_dict(state)
    return model
