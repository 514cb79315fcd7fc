"""The model that a run starts from: a new one, or a trained one given the labels' classes."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.encoders import pretrained_encoder
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.weights import build
from surgtool_detector.training.store import FrameStore

AGREEMENT = 0.95
"""With this share of its labels looking like one old class, a class is that one renamed."""
MIN_HEAT = 1.5
"""The heat that must speak for it too: that of two or three instruments, clearly found."""
FRAMES_PER_CLASS = 40
_POINT_HEADS = ('part_head', 'box_net.keypoint_head')


def new_model(info: ModelInfo, encoder: str) -> Cascade:
    """Return an untrained model. `encoder` is `pretrained`, `none` or a .safetensors file."""
    model = build(info)
    if info.traits.frozen_encoder and encoder == 'none':
        raise SurgtoolError(
            f'the {info.preset} preset never trains its encoder: drop --encoder none'
        )
    if info.traits.encoder and encoder != 'none':
        model.load_encoder(
            pretrained_encoder(info.traits, None if encoder == 'pretrained' else encoder)
        )
    return model


def nearest_classes(
    base: Cascade, classes: Sequence[str], frames: FrameStore
) -> tuple[list[str], bool]:
    """Return, for each of `classes`, the class of `base` to start from, and whether all are clear.

    That is its namesake, or else the one whose heatmap is highest at its labels: `right` for PSM1.
    """
    known = base.info.classes
    votes = np.zeros((len(classes), len(known)))
    for label in (index for index, name in enumerate(classes) if name not in known):
        showing = [index for index, each in enumerate(frames.targets) if label in each.labels]
        for index in showing[:: len(showing) // FRAMES_PER_CLASS + 1]:
            heatmaps, own = (
                Predictor(base)(frames.picture(index), 1.0).heatmaps,
                frames.targets[index],
            )
            for box in own.boxes[own.labels == label]:
                x1, y1, x2, y2 = (box * (heatmaps.shape[:0:-1] * 2)).astype(int)
                heat = heatmaps[:, y1 : y2 + 1, x1 : x2 + 1].max((1, 2), initial=0)
                votes[label, heat.argmax()] += heat.max()
    pairs = list(zip(classes, votes, strict=True))
    sources = [name if name in known else known[own.argmax()] for name, own in pairs]
    clear = (
        name in known or own.max() >= max(MIN_HEAT, AGREEMENT * own.sum()) for name, own in pairs
    )
    return sources, all(clear)


def transfer(base: Cascade, info: ModelInfo, sources: Sequence[str], encoder: str) -> Cascade:
    """Return a copy of `base` for `info`, each class's heatmap starting as that of its source.

    For another preset or width, it keeps what the two networks share.
    """
    known = base.info.classes
    if not info.traits.windowed and info.classes != known:
        raise SurgtoolError(
            f'a {info.preset} model can be fine-tuned only on its own classes: {", ".join(known)}'
        )
    state = base.own_state()
    for kind in ('weight', 'bias'):
        head = state[f'hourglass.head.{kind}']
        state[f'hourglass.head.{kind}'] = head[
            [*map(known.index, sources), *range(len(known), len(head))]
        ]
    frozen = info.traits.frozen_encoder
    model = new_model(info, encoder if frozen else 'none')
    own = model.own_state()
    if info.traits.network != base.info.traits.network:
        state = {name: tensor for name, tensor in state.items() if '_net.' in name}
    with torch.no_grad():
        for name in sorted(own.keys() & state.keys()):
            if name.rpartition('.')[0] in _POINT_HEADS:
                _copy_points(own[name], info, state[name], base.info)
            else:
                _grow(own[name], state[name])
    return model


def _copy_points(new: Tensor, info: ModelInfo, old: Tensor, base: ModelInfo) -> None:
    """Copy the rows of each point that both heads have."""
    rows, known = new.chunk(len(info.keypoints) or 1), old.chunk(len(base.keypoints) or 1)
    for name in set(info.keypoints) & set(base.keypoints):
        _grow(rows[info.keypoints.index(name)], known[base.keypoints.index(name)])


def _grow(new: Tensor, old: Tensor) -> None:
    """Copy `old` into the corner of `new`. Its outputs all but ignore inputs that are added."""
    corner = tuple(slice(min(sides)) for sides in zip(new.shape, old.shape, strict=True))
    if new.ndim > 1:
        new[corner[0]] *= 0.1
    new[corner] = old[corner]
