"""A point is published only if it was seen, and the points of one instrument agree."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from surgtool_detector.core.records import KEYPOINTS
from surgtool_detector.inference.decoding import to_detections
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.records import Predictions
from surgtool_detector.model.visibility import seen_points

INFO = ModelInfo('fast', ('left',), (512, 384), (256, 192), keypoints=KEYPOINTS, max_sigma=0.02)
REGION = (10, 20, 400, 100)


def decoded(places, sigmas, chances):
    fields = [np.array([each], float) for each in (places, sigmas, chances)]
    seen = seen_points(*map(torch.from_numpy, fields), INFO).numpy()
    found = Predictions(np.ones(1), np.zeros(1, int), np.array([[0, 0, 1, 1]]), *fields, seen)
    return to_detections(found, INFO, REGION, 0.5)[0].keypoints


def test_a_plain_instrument_has_all_its_points_in_pixels():
    places = [(0.8, 0.5), (0.8, 0.4), (0.8, 0.6), (0.6, 0.5), (0.2, 0.5), (-0.2, 0.9)]
    points = decoded(places, [0.01] * 6, [0.9] * 6)
    assert list(points) == list(KEYPOINTS)
    assert points['tip'] == pytest.approx((330, 70, 2))
    assert points['shaft'][:2] == pytest.approx((10, 90))  # Slid along the shaft to the edge.


@given(st.integers(0, 10**6))
def test_no_point_is_outside_hidden_or_unsure(seed):
    rng = np.random.default_rng(seed)
    places, sigmas = rng.uniform(-0.1, 1.1, (6, 2)), rng.uniform(0, 0.03, 6) * [1, 1, 1, 2, 2, 2]
    chances = rng.uniform(0.35, 1, 6)
    points = decoded(places, sigmas, chances)
    for name, (x, y, _) in points.items():
        assert chances[KEYPOINTS.index(name)] >= 0.5
        assert min(x - 10, y - 20, 410 - x, 120 - y) >= -1e-6
    assert ('tip' in points) == ('jaw1' in points and 'jaw2' in points)
    assert 'tip' not in points or sigmas[0] <= INFO.max_sigma
    assert 'shaft' not in points or 'wrist' in points
