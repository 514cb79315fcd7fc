"""Kernels rounded for int8."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from surgtool_detector.engines.cpu_weights import rounded


@given(st.integers(0, 10**6), st.integers(1, 200), st.sampled_from([1, 3, 5]))
def test_each_weight_moves_under_a_step_and_an_outputs_sum_under_half_of_one(seed, inputs, side):
    kernels = np.random.default_rng(seed).uniform(-60, 60, (4, inputs, side, side))
    whole = rounded(kernels)
    assert np.array_equal(whole, whole.round())
    assert np.abs(whole - kernels).max() < 1
    assert np.abs((whole - kernels).sum((1, 2, 3))).max() <= 0.5
    assert np.abs((whole - kernels).sum((2, 3))).mean() < 0.5
