"""Detections as message fields, and classes as topic names."""

import re
from dataclasses import replace
from math import atan2, isnan, nan

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import TYPES
from skeletons import OPEN, frames, without

from surgtool_detector import SurgtoolError
from surgtool_detector.core.records import KEYPOINTS, Detection, only_tip
from surgtool_detector.data.bags.types import DETECTIONS_TYPE, typestore
from surgtool_detector.data.messages.detections import (
    array_topics,
    detections_message,
    keypoints_message,
    make_header,
    read_detections,
    stamp_ns,
    tips_message,
)
from surgtool_detector.data.messages.topics import topic_tokens

HEADER = make_header(12_000_000_034, 'eye', TYPES)
BUILDERS = detections_message, tips_message, keypoints_message
FOUND = [
    Detection('left', (10, 20, 50, 40), only_tip((48.5, 21)), 0.9, 'PSM2'),
    Detection('right', (60, 0, 61, 9), {}, 0.5, 'right'),
]


def test_the_bags_type_is_the_real_vision_msgs_one():
    assert typestore().hash_rihs01(DETECTIONS_TYPE) == (
        'RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968'
    )


def test_fields():
    first = detections_message(FOUND, HEADER, TYPES).detections[0]
    assert (stamp_ns(first.header), first.header.frame_id) == (12_000_000_034, 'eye')
    box, pose = first.bbox, first.results[0].pose
    assert (box.center.position.x, box.center.position.y, box.size_x, box.size_y) == (
        30,
        30,
        40,
        20,
    )
    assert np.isnan([pose.pose.position.x, pose.pose.position.z, *pose.covariance]).all()


def test_tips_are_boxes_of_size_0_and_only_where_known():
    (tip,) = read_detections(tips_message(FOUND, HEADER, TYPES))
    assert (tip.id, tip.box) == ('PSM2', (48.5, 21, 48.5, 21))


def test_a_tip_is_turned_to_the_direction_which_is_nan_without_a_hinge():
    found = [OPEN, without(OPEN, 'hinge'), without(OPEN, 'tip')]
    known, unknown = (d.bbox.center.theta for d in tips_message(found, HEADER, TYPES).detections)
    assert known == atan2(7, 45) and isnan(unknown)


def test_each_point_seen_is_a_box_two_sigma_wide_under_its_instruments_id():
    points = keypoints_message([without(OPEN, 'tip')], HEADER, TYPES).detections
    assert [(p.id, p.results[0].hypothesis.class_id) for p in points] == [
        ('left', name) for name in KEYPOINTS[1:]
    ]
    box = points[0].bbox
    assert (box.center.position.x, box.center.position.y, box.size_x, box.size_y) == (
        298,
        215,
        3,
        3,
    )


def test_the_tool_is_the_second_result_and_never_the_best():
    boxes = detections_message([replace(OPEN, score=0.01)], HEADER, TYPES)
    side, tool = (result.hypothesis for result in boxes.detections[0].results)
    assert (side.class_id, tool.class_id) == ('left', 'forceps') and tool.score < side.score
    tool.score = 0.005  # As from a detector that gives its second guess.
    assert read_detections(boxes)[0].tool == 'unknown'


def test_a_model_has_only_the_topics_that_it_can_fill():
    topics = [[t.split('/')[1] for t in array_topics(p)] for p in ((), ('hinge',), ('tip',))]
    assert topics == [
        ['detections'],
        ['detections', 'keypoints'],
        ['detections', 'tips', 'keypoints'],
    ]


def test_a_point_that_is_no_number_is_refused():
    boxes, tips, points = (build([OPEN], HEADER, TYPES) for build in BUILDERS)
    points.detections[2].bbox.center.position.x = nan
    with pytest.raises(SurgtoolError, match='has the box'):
        read_detections(boxes, tips, points)


def wire(array):
    return bytes(typestore().serialize_cdr(array, DETECTIONS_TYPE))


@settings(max_examples=40)
@given(frames)
def test_round_trip_through_the_wire_format(found):
    sent = (wire(build(found, HEADER, TYPES)) for build in BUILDERS)
    boxes, tips, points = (typestore().deserialize_cdr(data, DETECTIONS_TYPE) for data in sent)
    assert read_detections(boxes, tips, points) == read_detections(boxes, None, points) == found
    assert [d.tip for d in read_detections(boxes, tips)] == [d.tip for d in found]


@settings(max_examples=40)
@given(st.sampled_from(BUILDERS), st.lists(frames, min_size=2, max_size=4))
def test_a_recycled_array_keeps_nothing_of_earlier_frames(build, frames):
    array = None
    for stamp, found in enumerate(frames):
        header = make_header(stamp, 'eye', TYPES)
        array = build(found, header, TYPES, array)
        assert wire(array) == wire(build(found, header, TYPES))


def test_topic_tokens_keep_valid_names():
    names = ['left', 'needle driver', '=1+1', '<b>', 'a b', 'a_b', '鉗子']
    tokens = ['left', 'needle_driver', 'class_1_1', 'b', 'a_b_2', 'a_b', 'class']
    assert topic_tokens(names) == tokens


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text('aB2_ /é', max_size=4) | st.text(), unique=True, max_size=8))
def test_topic_tokens_are_valid_and_unique(names):
    tokens = topic_tokens(names)
    assert len(set(tokens)) == len(names)
    assert all(re.fullmatch('[A-Za-z](_?[A-Za-z0-9])*', token) for token in tokens)
