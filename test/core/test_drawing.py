"""Marks land where the detections and heatmaps are."""

import numpy as np

from surgtool_detector.core.drawing import PALETTE, annotate, red_channel_view
from surgtool_detector.core.records import Detection, only_tip


def test_box_and_tip_have_their_class_colour_on_a_copy():
    rgb = np.zeros((480, 640, 3), np.uint8)
    rgb.flags.writeable = False
    picture = annotate(
        rgb, [Detection('b', (100, 200, 300, 400), only_tip((250, 350)))], classes=('a', 'b')
    )
    assert tuple(picture[300, 100]) == tuple(picture[350, 250]) == PALETTE[1]
    assert not picture[300, 200].any()


def test_a_heatmap_spans_the_whole_frame_whatever_its_shape():
    heatmaps = np.zeros((2, 16, 16), np.float32)
    heatmaps[1, 4, 12] = 1
    glow = annotate(np.zeros((160, 480, 3), np.uint8), [], heatmaps).sum(axis=2, dtype=float)
    rows, columns = np.indices(glow.shape) + 0.5
    centre = [np.average(axis, weights=glow) for axis in (columns, rows)]
    assert np.allclose(centre, (375, 45), atol=0.1)


def test_a_caption_stays_inside_the_picture():
    picture = annotate(np.zeros((120, 160, 3), np.uint8), [Detection('left', (150, 0, 160, 5))])
    assert tuple(picture[1, 120]) == PALETTE[0]


def test_red_channel_view():
    view = red_channel_view(np.full((8, 8, 3), 9, np.uint8), np.ones((2, 2), np.float32))
    assert (view == (255, 9, 9)).all()
