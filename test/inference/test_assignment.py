"""The tracker's assignment, against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linear_sum_assignment

from surgtool_detector.inference.tracking.assignment import assign

SIDES = st.integers(0, 8)


@given(arrays(float, st.tuples(SIDES, SIDES), elements=st.floats(0, 4), fill=st.nothing()))
def test_pairs_share_no_row_or_column_and_save_as_much_as_any(costs):
    pairs, savings = assign(costs.tolist(), 2.0), np.maximum(2 - costs, 0)
    assert pairs == sorted(pairs) and all(cost == costs[i, j] < 2 for cost, i, j in pairs)
    assert len({i for _, i, _ in pairs}) == len({j for *_, j in pairs}) == len(pairs)
    most = savings[linear_sum_assignment(savings, maximize=True)].sum()
    assert sum(2 - cost for cost, _, _ in pairs) == pytest.approx(most, abs=1e-9)
