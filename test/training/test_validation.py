"""Validation scores what a user of the model would get."""

import numpy as np
import pytest
from recordings import write_image

from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.model.info import DEFAULT_WEIGHTS
from surgtool_detector.model.weights import load_model
from surgtool_detector.synthetic import Scene
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.validation import Validator


def figures(folder, border, crop=None):
    frames = []
    for seed in range(2):
        rgb, labels = Scene(seed).frame(0)
        path = write_image(folder / f'{seed}.png', np.pad(rgb, ((0, 0), (border, border), (0, 0))))
        moved = tuple(each.transformed(lambda x, y: (x + border, y)) for each in labels)
        frames.append(LabelledFrame(path, 0, moved))
    return Validator(TrainConfig([], folder, crop=crop), frames)(load_model(DEFAULT_WEIGHTS))


@pytest.mark.parametrize('crop', [None, (200, 0, 640, 480)])
def test_black_borders_change_no_figure(tmp_path, crop):
    plain, bordered = figures(tmp_path, 0), figures(tmp_path, 200, crop)
    assert plain['recall'] == 1
    for name in ('ap', 'tip_error'):
        assert bordered[name] == pytest.approx(plain[name], abs=0.01)
