"""The pictures that a run leaves: its curves, and a batch as the model saw it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from surgtool_detector.core.drawing import annotate
from surgtool_detector.core.files import replacing
from surgtool_detector.training.dataset import TrainingSet


def save_batch(dataset: TrainingSet, path: Path) -> None:
    """Draw the first 16 samples with their labels."""
    samples, info = map(dataset.__getitem__, range(16)), dataset.info
    tiles = [annotate(rgb, t.detections(info.classes, info.input_size)) for rgb, t in samples]
    sheet = np.vstack([np.hstack(tiles[start : start + 4]) for start in range(0, 16, 4)])
    with replacing(path) as scratch:
        scratch.write_bytes(cv2.imencode(path.suffix, sheet[..., ::-1])[1].tobytes())


def save_curves(history: Sequence[dict[str, Any]], path: Path) -> None:
    """Plot the losses and the validation figures against the epoch."""
    from matplotlib.figure import Figure  # Training steps alone need no such library.

    figure = Figure(figsize=(11, 4), layout='constrained')
    panels = zip(figure.subplots(1, 2), ('losses', 'validation'), strict=True)
    for axes, kind in panels:
        names = dict.fromkeys(name for entry in history for name in entry[kind])
        for name in (name for name in names if name not in ('tip_error', 'threshold')):
            points = [(e['epoch'], e[kind][name]) for e in history if name in e[kind]]
            axes.plot(*zip(*points, strict=True), marker='.', label=name)
        axes.set(xlabel='epoch', title=kind, yscale='log' if kind == 'losses' else 'linear')
        axes.grid(alpha=0.3)
        if names:
            axes.legend()
    with replacing(path) as scratch:
        figure.savefig(scratch)
