"""A track's tool type, on made-up detections."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from streams import SCISSORS, Stream, tools_shown


@given(st.lists(st.sampled_from(['needle_driver', 'scissors', 'unknown']), max_size=60))
def test_a_tool_type_that_is_given_half_the_time_holds(others):
    flickering = [tool for other in others for tool in ('forceps', other)]
    assert set(tools_shown(Stream(), flickering)) <= {'forceps'}


@pytest.mark.parametrize('fps', [5, 30])
@pytest.mark.parametrize(('new', 'seconds'), [('scissors', 2), ('unknown', 3.7)])
def test_a_lasting_change_of_tool_type_is_followed(fps, new, seconds):
    shown = list(tools_shown(Stream(fps=fps), ['forceps'] * 8 * fps + [new] * 5 * fps))
    assert shown.index(new) / fps == pytest.approx(8 + seconds, abs=0.25)
    assert set(shown[shown.index(new) :]) == {new}


def test_a_tool_that_comes_in_anew_has_its_own_type_at_once():
    stream = Stream()
    stream.show(replace(SCISSORS, tool='forceps'), seconds=5)
    stream.show(seconds=1)
    assert list(tools_shown(stream, ['needle_driver'])) == ['needle_driver']


def test_a_weakly_seen_instrument_borrows_its_tool_type_and_casts_no_vote():
    stream = Stream()
    stream.show(SCISSORS, seconds=0.1)
    assert set(tools_shown(stream, ['forceps'] * 15, score=0.1)) == {'scissors'}
    assert list(tools_shown(stream, ['forceps'])) == ['scissors']
