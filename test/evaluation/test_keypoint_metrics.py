"""The skeleton's metrics, on cases worked out on paper."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from surgtool_detector.core.records import KEYPOINTS, Detection, Keypoint, LabelledFrame
from surgtool_detector.evaluation.metrics import score

CAUSES = ('found', 'duplicates', 'wrong_class', 'on_other', 'false_positives')


def at(x=0, name='left', score=1.0, tool='unknown', hidden=(), **points):
    keypoints = {point: Keypoint(*place) for point, place in points.items()}
    box = (x, 0, x + 100, 100)
    return Detection(name, box, keypoints, score, tool=tool, hidden=frozenset(hidden))


def scored(*frames, widths=None):
    """Each frame is its labels and its detections. A hit is within 10 px, or 15 for a hinge."""
    truth = [LabelledFrame(Path('a.avi'), i, tuple(each[0])) for i, each in enumerate(frames)]
    metrics = score(truth, [each[1] for each in frames], 0.5, widths or [400] * len(frames))
    return json.loads(json.dumps(metrics, allow_nan=False))


def test_tips_are_hit_off_withheld_missed_or_made_up():
    label, hidden = at(tip=(0, 0)), at(hidden=['tip'])
    metrics = scored(
        ([label], [at(tip=(6, 8))]),
        ([label], [at(tip=(0, 20))]),
        ([label], [at()]),
        ([label], [at(300, tip=(0, 0))]),
        ([hidden], [at(tip=(0, 0))]),
        ([hidden], [at()]),
        ([hidden], []),
        ([at()], [at(tip=(0, 0))]),
    )
    tip = metrics['keypoints']['tip']
    assert (metrics['found'], metrics['labels']) == (6, 8)
    assert (tip['labelled'], tip['published'], tip['hits'], tip['off']) == (4, 2, 1, 1)
    assert (tip['hit_rate'], tip['off_rate']) == (0.25, 0.5)
    assert (tip['hidden'], tip['made_up'], tip['made_up_rate']) == (2, 1, 0.5)
    assert (tip['error'], tip['error_p95']) == (15, approx(19.5))


def test_a_hit_depends_on_the_point_and_on_each_frames_width():
    frame = [at(tip=(0, 0), hinge=(0, 0))], [at(tip=(12, 0), hinge=(12, 0))]
    points = scored(frame, frame, frame, widths=[300, 400, 500])['keypoints']
    assert (points['tip']['hits'], points['hinge']['hits']) == (1, 2)


def test_without_widths_there_are_errors_but_no_hits():
    truth, found = [LabelledFrame(Path('a'), 0, (at(tip=(0, 0)),))], [[at(tip=(3, 4))]]
    tip = score(truth, found, 0.5)['keypoints']['tip']
    assert (tip['hits'], tip['off_rate'], tip['error']) == (None, None, 5)
    with pytest.raises(ValueError, match='but 2 widths'):
        score(truth, found, 0.5, [1, 2])


@pytest.mark.parametrize(
    ('detections', 'counts'),
    [
        ([at(53)], (1, 0, 0, 0, 0)),  # IoU 47 / 153
        ([at(54)], (0, 0, 0, 0, 1)),  # IoU 46 / 154
        ([at(score=0.4)], (0, 0, 0, 0, 0)),
        ([at(), at(10)], (1, 1, 0, 0, 0)),
        ([at(name='right')], (0, 0, 1, 0, 0)),
        ([at(300)], (0, 0, 0, 1, 0)),
        ([at(300, 'other')], (0, 0, 0, 0, 0)),
    ],
)
def test_each_detection_has_one_outcome_and_other_is_no_arm(detections, counts):
    metrics = scored(([at(), at(300, 'Other')], detections))
    assert tuple(metrics[cause] for cause in CAUSES) == counts
    assert metrics['labels'] == 1 and 'Other' not in metrics['classes']


def test_jaws_are_taken_in_the_order_that_fits():
    points = scored(
        ([at(jaw1=(0, 0), jaw2=(50, 0))], [at(jaw1=(50, 3), jaw2=(0, 1))]),
        ([at(jaw1=(0, 0), hidden=['jaw2'])], [at(jaw2=(0, 1))]),
        ([at(jaw1=(0, 0), hidden=['jaw2'])], [at(jaw1=(40, 0), jaw2=(0, 1))]),
    )['keypoints']
    assert (points['jaw1']['hits'], points['jaw1']['error_p95']) == (3, 1)
    assert (points['jaw2']['error'], points['jaw2']['made_up']) == (3, 1)


def test_the_shaft_counts_only_by_its_direction_from_the_wrist():
    label = at(wrist=(0, 0), shaft=(-10, 10))
    metrics = scored(([label], [at(wrist=(5, 5), shaft=(-95, -95, 1))]))
    assert metrics['keypoints']['shaft']['error'] == approx(90)
    assert metrics['keypoints']['shaft']['hits'] is metrics['sigma_coverage'] is None


def test_sigmas_region_has_a_radius_of_2_146():
    label = at(tip=(0, 0), hinge=(0, 0), wrist=(0, 0))
    metrics = scored(([label], [at(tip=(21.4, 0, 10), hinge=(21.5, 0, 10), wrist=(1, 0))]))
    coverage = [metrics['keypoints'][name]['sigma_coverage'] for name in ('tip', 'hinge', 'wrist')]
    assert (metrics['sigma_coverage'], coverage) == (0.5, [1, 0, None])


def test_tool_types_of_those_found():
    pairs = [('forceps',) * 2, ('forceps', 'scissors'), ('sealer', 'unknown'), ('unknown',) * 2]
    frames = [([at(tool=label)], [at(tool=found)]) for label, found in pairs]
    metrics = scored(*frames, ([at(tool='forceps')], []))
    assert (metrics['tools_right'], metrics['tools_judged']) == (2, 3)
    by_tool = {name: (own['found'], own['tool_accuracy']) for name, own in metrics['tools'].items()}
    assert by_tool == {'forceps': (2, 0.5), 'sealer': (1, 1), 'unknown': (1, None)}
    assert scored(frames[2])['tool_accuracy'] is None  # This detector names no types.


PLACES = st.builds(Keypoint, st.integers(0, 30), st.integers(0, 30))
INSTRUMENTS = st.builds(
    replace,
    st.builds(at, st.sampled_from([0, 40, 80, 300]), st.sampled_from(['left', 'right', 'other'])),
    keypoints=st.dictionaries(st.sampled_from(KEYPOINTS), PLACES),
)


@settings(max_examples=40)
@given(st.lists(INSTRUMENTS, max_size=4), st.lists(INSTRUMENTS, max_size=4))
def test_the_counts_add_up_whatever_the_order_of_the_jaws(labels, detections):
    metrics = scored((labels, detections))
    assert sum(metrics[cause] for cause in CAUSES) == metrics['detections']
    tip = metrics['keypoints']['tip']
    assert tip['hits'] + tip['off'] == tip['published'] <= min(tip['labelled'], metrics['found'])
    swap = {'jaw1': 'jaw2', 'jaw2': 'jaw1'}
    swapped = [
        replace(each, keypoints={swap.get(name, name): p for name, p in each.keypoints.items()})
        for each in detections
    ]

    def jaw_errors(of):
        jaws = [of['keypoints'][name] for name in swap]
        return sum(jaw['error_count'] for jaw in jaws)

    assert jaw_errors(scored((labels, swapped))) == jaw_errors(metrics)
