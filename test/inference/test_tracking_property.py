"""No id on the wrong instrument, whatever happens."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from theatre import PORTS, Theatre

scenes = st.fixed_dictionaries(
    {
        'arms': st.sets(st.sampled_from(sorted(PORTS))),
        'seconds': st.sampled_from([0.1, 0.3, 0.6, 1, 3]),
        'spin': st.sampled_from([0, 0, 45, -45]),
        'oriented': st.sampled_from([True, True, True, False]),
        'drop': st.sampled_from([0, 0, 0.5, 1]),
        'misses': st.sampled_from([0, 0.2]),
        'alarms': st.sampled_from([0, 0.1]),
    }
)


def play(seed, script):
    theatre = Theatre(seed)
    theatre.run(2)
    for scene in map(dict, script):
        theatre.in_view = scene.pop('arms')
        theatre.run(**scene)
    return theatre


def check(seed, script):
    theatre = play(seed, script)
    theatre.in_view = {'a', 'b'}
    theatre.run(1.5)
    assert {name: arms for name, arms in theatre.arms_of.items() if len(arms) > 1} == {}
    assert theatre.latest == {'a': 'left', 'b': 'right'}


@settings(max_examples=150)
@given(st.integers(0, 999), st.lists(scenes, max_size=8))
def test_an_id_never_names_two_arms_and_comes_back_to_its_own(seed, script):
    check(seed, script)


@pytest.mark.parametrize(
    ('seed', 'script'),
    [
        (6, [{'arms': set('abc'), 'seconds': 3, 'spin': -45, 'oriented': False}]),
        (88, [{'arms': set('a'), 'seconds': 3, 'spin': -45, 'oriented': False}]),
        (
            173,
            [
                {'arms': set('a'), 'seconds': 3, 'spin': 45, 'oriented': False, 'misses': 0.2},
                {'arms': set('ab'), 'seconds': 0.3, 'oriented': False},
            ],
        ),
        (
            255,
            [
                {'arms': set(), 'seconds': 1, 'spin': 45, 'drop': 1},
                {'arms': set('abc'), 'seconds': 0.6, 'spin': -45, 'oriented': False},
                {'arms': set('abc'), 'seconds': 0.1},
            ],
        ),
        (
            189,
            [
                {'arms': set('bc'), 'seconds': 0.1},
                {'arms': set('ac'), 'seconds': 1, 'drop': 1},
                {'arms': set('abc'), 'seconds': 3, 'oriented': False},
            ],
        ),
    ],
)
def test_scripts_that_once_failed(seed, script):
    check(seed, script)
