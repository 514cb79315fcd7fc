"""Marks land where the detections and heatmaps are."""

from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from skeletons import OPEN, frames, without

from surgtool_detector.core.drawing import PALETTE, annotate, red_channel_view
from surgtool_detector.core.records import Detection, only_tip
from surgtool_detector.core.tags import TagLayout


def test_box_and_tip_have_their_class_colour_on_a_copy():
    rgb = np.zeros((480, 640, 3), np.uint8)
    rgb.flags.writeable = False
    picture = annotate(
        rgb, [Detection('b', (100, 200, 300, 400), only_tip((250, 350)))], classes=('a', 'b')
    )
    assert tuple(picture[350, 250]) == PALETTE[1]
    assert np.allclose(picture[300, 100], PALETTE[1], atol=30)
    assert not picture[300, 200].any()


def test_a_heatmap_spans_the_whole_frame_whatever_its_shape():
    heatmaps = np.zeros((2, 16, 16), np.float32)
    heatmaps[1, 4, 12] = 1
    glow = annotate(np.zeros((160, 480, 3), np.uint8), [], heatmaps).sum(axis=2, dtype=float)
    rows, columns = np.indices(glow.shape) + 0.5
    centre = [np.average(axis, weights=glow) for axis in (columns, rows)]
    assert np.allclose(centre, (375, 45), atol=0.1)


def test_only_bones_between_seen_points_are_drawn_and_a_labels_are_white():
    blank, on_jaw1, on_jaw2 = np.zeros((480, 640, 3), np.uint8), (221, 274), (241, 271)
    picture = annotate(blank, [without(OPEN, 'jaw2')])
    assert tuple(picture[on_jaw1]) == PALETTE[0] and not picture[on_jaw2].any()
    assert annotate(blank, [], labels=[OPEN])[on_jaw2].min() == 255


def test_a_tag_keeps_off_the_shaft_that_enters_above_the_box():
    x, y = TagLayout((640, 480), [OPEN]).place((90, 20), OPEN.box)
    assert y + 20 <= 200 and x > 215
    alone = replace(OPEN, keypoints={})
    assert TagLayout((640, 480), [alone]).place((90, 20), alone.box) == (200, 180)


@settings(max_examples=50)
@given(frames)
def test_tags_stay_in_the_picture_and_off_boxes_points_and_each_other(found):
    layout = TagLayout((640, 480), found)
    taken = [d.box for d in found] + [
        (x, y, x, y) for d in found for x, y, _ in d.keypoints.values()
    ]
    for each in found:
        x, y = layout.place((150, 21), each.box)
        assert 0 <= x <= 640 - 150 and 0 <= y <= 480 - 21
        assert not any(
            x < x2 and x1 < x + 150 and y < y2 and y1 < y + 21 for x1, y1, x2, y2 in taken
        )
        taken.append((x, y, x + 150, y + 21))


def test_a_picture_too_small_for_a_tag_is_still_drawn():
    for shape in ((1, 1, 3), (2, 900, 3), (30, 20, 3)):
        assert annotate(np.zeros(shape, np.uint8), [Detection('left', (0, 0, 20, 30))]).any()


def test_red_channel_view():
    view = red_channel_view(np.full((8, 8, 3), 9, np.uint8), np.ones((2, 2), np.float32))
    assert (view == (255, 9, 9)).all()
