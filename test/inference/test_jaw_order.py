"""The tracker passes the skeleton on, and names a jaw that is seen alone."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st
from skeletons import OPEN, frames, moved, without

from surgtool_detector.inference.tracking import Tracker

OTHER = {'jaw1': 'jaw2', 'jaw2': 'jaw1'}


def stream():
    tracker = Tracker(('left', 'right'), 0.4)
    return lambda *found: tracker.update(found, (0, 0, 640, 480))


def misnamed(detection):
    return replace(
        detection, keypoints={OTHER.get(n, n): p for n, p in detection.keypoints.items()}
    )


@given(frames)
def test_the_tracker_changes_nothing_but_the_id(found):
    named = stream()(*found)
    assert bool(named) == bool(found)
    assert all(replace(each, id='') in [replace(d, id='') for d in found] for each in named)


@given(
    st.lists(st.tuples(st.sampled_from(list(OTHER)), st.booleans()), min_size=1, max_size=12),
    st.sets(st.sampled_from(['hinge', 'wrist'])),
    st.integers(-25, 25),
)
def test_a_lone_jaw_keeps_its_name_whatever_the_model_calls_it(views, unseen, speed):
    show = stream()
    show(OPEN)
    for step, (hidden, wrong) in enumerate(views, 1):
        truth = moved(without(OPEN, 'tip', hidden, *unseen), 0, speed * step)
        assert show(misnamed(truth) if wrong else truth) == [truth]


def test_a_jaw_that_was_never_seen_with_the_other_keeps_its_first_name():
    show, one, other = stream(), without(OPEN, 'jaw2'), without(OPEN, 'jaw1')
    assert [show(each) for each in (one, misnamed(one), other)] == [[one], [one], [other]]


def test_two_jaws_keep_the_models_order():
    show = stream()
    assert show(OPEN) + show(misnamed(OPEN)) == [OPEN, misnamed(OPEN)]


def test_a_low_score_detection_is_ordered_and_leaves_no_trace():
    show, lone = stream(), without(OPEN, 'jaw2')
    show(OPEN)
    assert show(replace(misnamed(lone), score=0.1)) == [replace(lone, score=0.1)]
    show(replace(misnamed(OPEN), score=0.1))
    assert show(lone) == [lone]
