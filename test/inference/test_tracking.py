"""Ids, on made-up detections."""

import math
import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from streams import LEFT, RIGHT, SCISSORS, THIRD, Stream, at
from theatre import CONFIDENT, REGION, instrument

from surgtool_detector import Detection
from surgtool_detector.inference.tracking import Tracker
from surgtool_detector.synthetic import Scene


def as_class(detection, instrument, **changes):
    return replace(detection, instrument=instrument, **changes)


@pytest.fixture
def stream():
    """Left and right have been in view for two seconds."""
    stream = Stream()
    assert stream.show(LEFT, RIGHT, seconds=2) == ['left', 'right']
    return stream


def test_an_instrument_keeps_its_id_through_a_minutes_absence(stream):
    stream.show(RIGHT, seconds=60)
    assert stream.show(at('left', 60, 60), RIGHT) == ['left', 'right']


def test_nothing_is_coasted(stream):
    stream.show()
    assert stream.last == []


@pytest.mark.parametrize('fps', [5, 30])
def test_ids_hold_while_boxes_pass_through_each_other(fps):
    stream = Stream(fps=fps)
    for x in range(150, 490, 150 // fps):
        assert stream.show(at('left', x, 240), at('right', 640 - x, 241)) == ['left', 'right']


def test_two_of_one_class_are_told_apart_by_their_motion():
    stream = Stream()
    for i in range(60):
        down = at('right', 400, 60 + 6 * i, 0.8 - 0.1 * (i % 2))
        assert stream.show(down, at('right', 440, 420 - 6 * i, 0.75)) == ['right', 'right_2']


def test_after_an_absence_they_are_told_apart_by_where_they_come_in(stream):
    assert stream.show(RIGHT, THIRD, seconds=3) == ['right', 'right_2']
    stream.show(seconds=60)
    assert stream.show(THIRD, seconds=5) == ['right_2']
    assert stream.show(THIRD, RIGHT) == ['right_2', 'right']


def test_an_ambiguous_return_gets_a_new_id_until_the_other_shows(stream):
    stream.show(RIGHT, THIRD, seconds=12)
    stream.show(seconds=5)
    between = at('right', 560, 235)
    assert stream.show(between) == [None]
    assert stream.show(between, seconds=2) == ['right_3']
    assert stream.show(between, THIRD, seconds=0.3) == ['right', 'right_2']


def test_an_instrument_that_stays_in_view_never_inherits_an_absent_ones_id(stream):
    stream.show(LEFT, RIGHT, THIRD, seconds=1.2)
    assert stream.show(LEFT, THIRD, seconds=120) == ['left', 'right_2']
    assert stream.show(LEFT, RIGHT, THIRD) == ['left', 'right', 'right_2']


def test_a_flicker_leaves_no_second_identity(stream):
    for _ in range(20):
        stream.show(RIGHT, THIRD, seconds=0.1)
        stream.show(RIGHT, seconds=1)
    stream.show(seconds=2)
    assert stream.show(THIRD) == ['right']


def test_a_single_wrong_side_is_overruled(stream):
    assert stream.show(as_class(LEFT, 'right'), RIGHT) == ['left', 'right']
    assert stream.show(as_class(LEFT, 'right'), as_class(RIGHT, 'left')) == ['left', 'right']
    assert all(d.instrument == d.id for d in stream.last)


def test_a_wrong_side_on_return_is_withheld(stream):
    stream.show(RIGHT, seconds=5)
    assert stream.show(as_class(LEFT, 'right'), RIGHT) == [None, 'right']
    assert stream.show(LEFT, RIGHT) == ['left', 'right']


def test_an_arm_that_comes_in_where_the_other_left_never_bears_its_id(stream):
    stream.show(seconds=20)
    assert [stream.show(as_class(LEFT, 'right')) for _ in range(2)] == [[None], ['right']]


@pytest.mark.parametrize(('score', 'seconds'), [(0.45, 0.1), (0.54, 3)])
def test_a_still_instrument_keeps_its_id_from_a_brighter_newcomer(score, seconds):
    stream, retractor = Stream(), replace(RIGHT, score=score)
    stream.show(retractor, seconds=5)
    assert stream.show(retractor, THIRD, seconds=seconds)[0] == 'right'


def test_a_wrong_first_guess_is_not_locked_in():
    stream = Stream()
    stream.show(as_class(LEFT, 'right'), as_class(RIGHT, 'left'))
    assert stream.show(LEFT, RIGHT) == ['left', 'right']


def test_steady_contradiction_changes_the_class_but_gives_no_arm_the_others_id(stream):
    swapped = as_class(LEFT, 'right'), as_class(RIGHT, 'left')
    assert stream.show(*swapped, seconds=2) == ['right_2', 'left_2']
    assert stream.show(LEFT, RIGHT, seconds=1) == ['left', 'right']


def test_touching_instruments_that_both_flip_keep_their_ids():
    stream, left, right = Stream(), at('left', 280, 240), at('right', 350, 240)
    stream.show(left, right, seconds=1)
    assert stream.show(as_class(left, 'right'), as_class(right, 'left')) == ['left', 'right']


def test_touching_instruments_that_change_places_unseen_are_soon_put_right():
    stream, left, right = Stream(), at('left', 300, 240), at('right', 340, 250)
    stream.show(left, right, seconds=1)
    swapped = as_class(right, 'left'), as_class(left, 'right')
    assert stream.show(*swapped, seconds=0.1) == ['left', 'right']


def test_a_long_misreading_leaves_no_further_instrument_behind(stream):
    assert stream.show(LEFT, as_class(RIGHT, 'left'), seconds=3) == ['left', 'left_2']
    assert stream.show(LEFT, RIGHT, seconds=1) == ['left', 'right']
    stream.show(seconds=2)
    assert stream.show(at('left', 350, 350)) == ['left']


@pytest.mark.parametrize('instrument', ['left', 'right'])
@pytest.mark.parametrize('shift', [2, 25])
def test_a_duplicate_is_dropped(stream, instrument, shift):
    double = as_class(at('left', 150 + shift, 300), instrument, score=0.9)
    stream.show(LEFT, double, RIGHT)
    assert sorted(d.id for d in stream.last) == ['left', 'right']


def test_a_false_alarm_elsewhere_does_not_take_a_missed_instruments_id(stream):
    assert stream.show(LEFT, THIRD, seconds=0.15) == ['left', None]
    assert stream.show(LEFT, THIRD, RIGHT, seconds=0.4) == ['left', 'right_2', 'right']


def test_junk_that_came_first_gives_the_id_up():
    stream, junk = Stream(), replace(THIRD, score=0.45)
    stream.show(junk, seconds=3)
    assert stream.show(junk, RIGHT, seconds=3) == ['right_2', 'right']


def test_a_faint_third_instrument_that_moved_in_is_no_junk(stream):
    for x in range(620, 500, -4):
        faint = at('right', x, 70, 0.45)
        stream.show(RIGHT, faint)
    assert stream.show(faint, seconds=5) == ['right_2']


def test_a_weakly_seen_instrument_borrows_its_id(stream):
    weak, junk = replace(RIGHT, score=0.1), replace(THIRD, score=0.2)
    assert stream.show(LEFT, junk, weak) == ['left', 'right_2', 'right']
    assert Stream().show(replace(LEFT, score=0.02), weak) == ['left', 'right']


def test_after_a_cut_the_first_frame_has_the_plain_ids(stream):
    assert stream.show(at('left', 400, 100), at('right', 200, 100)) == ['left', 'right']


def test_a_change_of_resolution_moves_nothing(stream):
    stream.show(RIGHT, THIRD, seconds=1)
    doubled = [Detection('right', tuple(2 * v for v in d.box)) for d in (THIRD, RIGHT)]
    named = stream.tracker.update(doubled, (0, 0, 1280, 960), stream.time + 0.03)
    assert {d.box: d.id for d in named} == {doubled[0].box: 'right_2', doubled[1].box: 'right'}


def test_each_arm_has_its_own_id_back_after_six_seconds_of_false_alarms(stream):
    rng = random.Random(0)
    for _ in range(6):
        places = [(rng.uniform(50, 590), rng.uniform(30, 450)) for _ in range(4)]
        stream.show(*(at(rng.choice(['left', 'right']), *p) for p in places), seconds=1)
    assert stream.show(at('left', 200, 280), at('right', 500, 380), seconds=1) == ['left', 'right']


@pytest.mark.parametrize('seconds', [0.2, 5])
@pytest.mark.parametrize(
    ('other', 'together'),
    [
        (instrument('right', 450 + 150j, 1, tool='scissors'), True),
        (instrument('right', 450 + 150j, 1, tool='forceps'), False),
        (instrument('right', 450 + 150j, 1 - 3j, tool='scissors'), False),
    ],
)
def test_a_missed_instruments_id_stays_its_own(other, together, seconds):
    stream = Stream()
    stream.show(SCISSORS, seconds=2)
    stream.show(SCISSORS, *[other] * together, seconds=0.1)
    assert {stream.show(other)[0] for _ in range(round(30 * seconds))} <= {None, 'right_2'}
    assert stream.show(SCISSORS, other, seconds=0.5) == ['right', 'right_2']


def test_another_tool_that_comes_in_where_the_first_left_gets_a_new_id():
    stream = Stream()
    stream.show(SCISSORS, seconds=2)
    stream.show(seconds=10)
    assert stream.show(replace(SCISSORS, tool='needle_driver'), seconds=1) == ['right_2']


def test_an_instrument_that_jumps_keeps_its_id(stream):
    jumping = [at('right', 560 - 150 * (index % 3), 400 - 70 * (index % 5)) for index in range(60)]
    assert {stream.show(LEFT, each)[1] for each in jumping} <= {None, 'right'}


def test_a_stream_of_one_frame_a_second_has_lasting_ids():
    stream = Stream(fps=1)
    assert stream.show(RIGHT, seconds=5) == ['right']
    assert stream.show(RIGHT, THIRD, seconds=5) == ['right', 'right_2']
    assert stream.show(THIRD, seconds=5) == ['right_2']


def test_low_score_instruments_are_tracked_too():
    stream = Stream()
    for one, other in [(0.36, 0.35), (0.35, 0.36)] * 10:
        found = replace(RIGHT, score=one), replace(THIRD, score=other)
        assert stream.show(*found) == ['right', 'right_2']


def test_while_the_way_up_is_unknown_ids_follow_the_instruments(stream):
    swapped = as_class(LEFT, 'right'), as_class(RIGHT, 'left')
    assert stream.show(*swapped, seconds=3, roll=None) == ['left', 'right']
    stream.show(seconds=1, roll=None)
    assert stream.show(*swapped, seconds=1, roll=None) == ['right_2', 'left_2']


def test_a_shaft_that_stays_as_it_was_vouches_for_its_id():
    stream, upright = Stream(), instrument('right', 330 + 200j, 0.1 + 1j)
    stream.show(upright, seconds=3)
    assert stream.show(as_class(upright, 'left'), seconds=3) == ['right']


def test_reset_forgets(stream):
    stream.show(RIGHT, THIRD, seconds=1)
    stream.tracker.reset()
    assert stream.show(THIRD) == ['right']


def test_an_id_never_clashes_with_another_class():
    stream = Stream(('hook', 'hook_2'))
    found = as_class(THIRD, 'hook'), as_class(RIGHT, 'hook'), as_class(LEFT, 'hook_2')
    assert stream.show(*found) == ['hook', 'hook_3', 'hook_2']


@pytest.mark.parametrize('seed', range(2))
def test_ids_hold_on_a_clip_with_crossings_absences_and_a_third_instrument(seed):
    scene = Scene(seed, (160, 120), ('left', 'right', 'right_2'))
    tracker = Tracker(('left', 'right'), CONFIDENT)
    for index in range(0, 510, 3):
        labels = scene.frame(index)[1]
        found = [replace(label, id='') for label in labels]
        assert set(tracker.update(found, (0, 0, *scene.size), index / scene.fps)) == set(labels)


detections = st.builds(
    at,
    st.sampled_from(['left', 'right']),
    st.sampled_from([100, 105, 130, 180, 400, 560]),
    st.sampled_from([70, 90, 400]),
    st.sampled_from([0.01, 0.2, CONFIDENT, 0.5, 0.9]),
) | st.just(Detection('left', (5, 5, 5, 5), {}, 0.7))
stamps = st.none() | st.sampled_from([0.0, math.nan, math.inf]) | st.floats(0, 3)
frames = st.tuples(st.lists(detections, max_size=8), stamps, st.sampled_from([1, 1, 15]))


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.lists(frames, max_size=15))
def test_any_stream_gets_unique_bounded_ids_that_weak_detections_do_not_affect(frames):
    everything, only_sure = Stream().tracker, Stream().tracker
    for found, stamp, repeats in frames:
        for _ in range(repeats):
            named = everything.update(found, REGION, stamp)
            sure = only_sure.update([d for d in found if d.score >= CONFIDENT], REGION, stamp)
            assert [d for d in named if d.score >= CONFIDENT] == sure
            assert len({d.id for d in named}) == len(named)
            assert [d.score for d in named] == sorted((d.score for d in named), reverse=True)
            assert {(d.box, d.tip, d.score) for d in named} <= {
                (d.box, d.tip, d.score) for d in found
            }
            for d in named:
                instrument, _, number = d.id.partition('_')
                assert instrument == d.instrument
                assert int(number or 1) < 99
