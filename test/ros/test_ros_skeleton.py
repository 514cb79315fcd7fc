"""The skeleton on the node's topics, over rclpy."""

import math

import pytest
from ros_bench import BLANK, node_in_thread, reference, scene_frame
from vision_msgs.msg import Detection2DArray

from surgtool_detector.data.messages.detections import read_detections

pytestmark = pytest.mark.slow

RGB, LABELS = scene_frame()


@pytest.fixture(scope='module')
def answers():
    """Gives the boxes, tips and keypoints that answer a picture."""
    with node_in_thread(weights='default') as bench:
        inboxes = [bench.inbox(Detection2DArray, f'instruments/{t}') for t in ('tips', 'keypoints')]
        yield lambda rgb: bench.connect(*inboxes, picture=rgb)


def test_the_topics_carry_the_models_skeleton(answers):
    boxes, tips, keypoints = answers(RGB)
    expected = {d.instrument: d for d in reference()(RGB).detections}
    found = read_detections(boxes, keypoints=keypoints)
    assert {d.id for d in found} == expected.keys() == {'left', 'right'}
    names = {each.results[0].hypothesis.class_id for each in keypoints.detections}
    assert names == set(reference().info.keypoints)
    for each, message in zip(found, boxes.detections, strict=True):
        assert message.results[1].hypothesis.class_id == each.tool == expected[each.id].tool
        assert each.keypoints.keys() == expected[each.id].keypoints.keys()
        for name, point in each.keypoints.items():
            assert point == pytest.approx(expected[each.id].keypoints[name], abs=0.01)
            assert point.sigma > 0
    directions = {each.id: each.bbox.center.theta for each in tips.detections}
    expected = {d.id: math.nan if d.direction is None else d.direction for d in found}
    assert directions == pytest.approx(expected, nan_ok=True)
    assert all(each.header == boxes.header for each in (keypoints, *keypoints.detections))
    assert all(math.isnan(each.results[0].pose.pose.position.z) for each in keypoints.detections)


def test_a_tip_outside_the_picture_is_left_out_and_its_box_is_not(answers):
    if 'hinge' not in reference().info.keypoints:
        pytest.skip('the default model has no skeleton, so it always gives a tip')
    (label,) = (each for each in LABELS if each.id == 'left')
    edge = round(label.tip[0]) - 25
    cut = RGB[:, [max(0, column) for column in range(edge - 640, edge)]]
    boxes, tips, keypoints = answers(cut)
    (left,) = (d for d in read_detections(boxes, keypoints=keypoints) if d.instrument == 'left')
    assert left.tip is None and 'wrist' in left.keypoints
    assert left.id not in [each.id for each in tips.detections]


def test_a_blank_frame_leaves_no_point_of_the_frame_before(answers):
    assert all(array.detections for array in answers(RGB))
    assert not any(array.detections for array in answers(BLANK))
