"""The `fast` network, and the geometry around it."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from surgtool_detector.core import geometry
from surgtool_detector.model import ops
from surgtool_detector.model.cascade import stretch, to_float
from surgtool_detector.model.info import DEFAULT_WEIGHTS
from surgtool_detector.model.records import Candidates
from surgtool_detector.model.weights import load_model
from surgtool_detector.synthetic import Scene

quick = settings(max_examples=30, deadline=None, derandomize=True)


@pytest.fixture(scope='module')
def model():
    return load_model(DEFAULT_WEIGHTS).requires_grad_(False)


def test_the_shipped_model_is_small_and_says_what_it_is(model):
    assert DEFAULT_WEIGHTS.stat().st_size < 10_000_000
    assert model.info.classes == ('left', 'right')
    assert model.info.mirrored == (('left', 'right'),)
    assert 'jigsaws/train.csv' in model.info.trained_on


def test_peaks_are_suppressed_within_a_class_only():
    heat = torch.zeros(1, 2, 48, 64)
    heat[0, 0, 10, 10], heat[0, 0, 10, 11], heat[0, 0, 30, 40] = 0.9, 0.8, 0.5
    heat[0, 1, 10, 11] = 0.7
    centres = ops.cell_centres(heat)
    scores, classes, boxes = ops.find_peaks(heat, torch.cat([centres - 0.1, centres + 0.1])[None])
    assert scores[0, :4].square().tolist() == pytest.approx([0.9, 0.7, 0.5, 0])
    assert classes[0, :3].tolist() == [0, 1, 0]
    x, y = 40.5 / 64, 30.5 / 48
    assert boxes[0, 2].tolist() == pytest.approx([x - 0.1, y - 0.1, x + 0.1, y + 0.1])


def located(model):
    image = stretch(to_float(torch.from_numpy(Scene().frame(0)[0])[None]), model.info.input_size)
    small = stretch(image, model.info.hourglass_size)
    return (image, small), *model.locate(small)


def test_a_prediction_does_not_depend_on_later_candidates_nor_beat_its_bound(model):
    images, maps, candidates = located(model)
    whole = model.refine(*images, maps, candidates)
    first = model.refine(*images, maps, Candidates(*(field[:2] for field in candidates)))
    torch.testing.assert_close(first.named(), {n: v[:2] for n, v in whole.named().items()})
    assert (whole.scores <= candidates.scores).all()


def test_a_second_peak_on_one_instrument_scores_nothing(model):
    images, maps, candidates = located(model)
    twice = Candidates(*(field[[0, 0]] for field in candidates))
    found = model.refine(*images, maps, twice._replace(scores=torch.tensor([0.9, 0.8])))
    scores = model.suppress(found.scores, found.labels, found.boxes)
    assert scores[0] > 0.3
    assert scores[1] == 0


@quick
@given(st.integers(1, 900), st.integers(1, 700))
def test_opencv_and_torch_resize_alike(width, height):
    frame = np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    ours = torch.from_numpy(geometry.resize(frame, (128, 96)))
    theirs = stretch(to_float(torch.from_numpy(frame)[None]), (128, 96))
    assert (to_float(ours[None]) - theirs).abs().max() <= 1


@quick
@given(st.integers(0, 300), st.integers(0, 200), st.integers(40, 340), st.integers(40, 280))
def test_a_crops_heatmap_lands_where_its_pixels_do(x, y, width, height):
    region = (x, y, width, height)
    maps = np.zeros((1, 48, 64), np.float32)
    maps[0, 12:24, 16:32] = 1
    whole = geometry.spread(maps, region, (640, 480))[0]
    rows, columns = np.indices(whole.shape) + 0.5
    centre = [10 * np.average(axis, weights=whole) for axis in (columns, rows)]
    assert centre == pytest.approx([x + 0.375 * width, y + 0.375 * height], abs=10)
