"""Detections as message fields, and classes as topic names."""

import re

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import TYPES

from surgtool_detector.core.records import Detection, Position, only_tip
from surgtool_detector.data.bags.types import DETECTIONS_TYPE, typestore
from surgtool_detector.data.messages.detections import (
    detections_message,
    make_header,
    read_detections,
    stamp_ns,
    tips_message,
)
from surgtool_detector.data.messages.topics import topic_tokens

HEADER = make_header(12_000_000_034, 'eye', TYPES)
FOUND = [
    Detection('left', (10, 20, 50, 40), only_tip((48.5, 21)), 0.9, 'PSM2'),
    Detection('right', (60, 0, 61, 9), {}, 0.5, 'right'),
]
MEASURED = Detection(
    'left', (1, 2, 3, 4), positions={'tip': Position((0.0, 0.1, 0.2), ((1.0,) * 3,) * 3)}
)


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


def test_round_trip_through_the_wire_format():
    store = typestore()
    wire = [
        store.serialize_cdr(build(FOUND, HEADER, TYPES), DETECTIONS_TYPE)
        for build in (detections_message, tips_message)
    ]
    assert (
        read_detections(*(store.deserialize_cdr(data, DETECTIONS_TYPE) for data in wire)) == FOUND
    )


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.lists(st.sampled_from([*FOUND, MEASURED]), max_size=3), min_size=2, max_size=5))
def test_a_recycled_array_keeps_nothing_of_earlier_frames(frames):
    array = None
    for stamp, found in enumerate(frames):
        header = make_header(stamp, 'eye', TYPES)
        array = detections_message(found, header, TYPES, array)
        fresh = detections_message(found, header, TYPES)
        wire = [bytes(typestore().serialize_cdr(each, DETECTIONS_TYPE)) for each in (array, fresh)]
        assert wire[0] == wire[1]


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
