"""Pairing frames by stamp."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgtool_detector.inference.stereo.pairing import Pairer

MS = 1_000_000


def run(arrivals):
    """Feed (eye, stamp in ms, item) and return the pairs."""
    pairer, pairs = Pairer(), []
    for eye, stamp, item in arrivals:
        pairs += (pairer.add_left if eye == 'left' else pairer.add_right)(round(stamp * MS), item)
    return pairs + pairer.give_up()


@pytest.mark.parametrize('period', [33.3, 16.7])
def test_a_dropped_right_frame_leaves_its_left_one_unpaired_and_shifts_nothing(period):
    arrivals = [
        (eye, n * period + skew, n)
        for n in range(6)
        for eye, skew in (('left', 0), ('right', 3))
        if (eye, n) != ('right', 3)
    ]
    assert run(arrivals) == [(0, 0), (1, 1), (2, 2), (3, None), (4, 4), (5, 5)]


@given(
    period=st.sampled_from([16.7, 33.3, 40.0]),
    skew=st.floats(-0.45, 0.45),
    lag=st.floats(-5, 5),
    dropped=st.sets(st.tuples(st.sampled_from(['left', 'right']), st.integers(4, 29)), max_size=4),
)
def test_whichever_eye_lags_each_left_frame_gets_its_own_partner(period, skew, lag, dropped):
    timed = [
        (n + delay, eye, (n + offset) * period, n)
        for n in range(30)
        for eye, offset, delay in (('left', 0, 0), ('right', skew, lag))
        if (eye, n) not in dropped
    ]
    assert run(each[1:] for each in sorted(timed)) == [
        (n, None if ('right', n) in dropped else n) for n in range(30) if ('left', n) not in dropped
    ]


@given(st.lists(st.tuples(st.sampled_from(['left', 'right']), st.integers(0, 200)), max_size=60))
def test_under_any_stamps_left_frames_come_out_once_and_no_pair_is_far_apart(arrivals):
    pairs = run((eye, stamp, n) for n, (eye, stamp) in enumerate(arrivals))
    assert [left for left, _ in pairs] == [
        n for n, (eye, _) in enumerate(arrivals) if eye == 'left'
    ]
    made = [(left, right) for left, right in pairs if right is not None]
    assert len({right for _, right in made}) == len(made)
    assert all(abs(arrivals[left][1] - arrivals[right][1]) <= 20 for left, right in made)


@pytest.mark.parametrize('eyes', [('left', 'right'), ('right', 'left')])
def test_pairs_go_on_when_a_bag_loops(eyes):
    arrivals = [(eye, n % 4 * 33, n) for n in range(12) for eye in eyes]
    assert run(arrivals) == [(n, n) for n in range(12)]


def test_stamps_that_stand_still_pair_nothing():
    arrivals = [(eye, 0, n) for n in range(4) for eye in ('left', 'right')]
    assert run(arrivals)[1:] == [(1, None), (2, None), (3, None)]
