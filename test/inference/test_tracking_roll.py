"""The roll gauge, and turning pictures and boxes by quarter turns."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surgtool_detector import Detection
from surgtool_detector.core.records import only_tip
from surgtool_detector.inference.tracking import RollEstimator
from surgtool_detector.inference.upright import (
    detection_turned_back,
    heatmaps_turned_back,
    turn,
)
from surgtool_detector.synthetic import Scene, rolled

SCENE = Scene(size=(200, 150))


def rolled_gauge(degrees, step=2):
    gauge = RollEstimator()
    for index, angle in enumerate([*np.arange(0, degrees, np.copysign(step, degrees))]):
        gauge.update(rolled(*SCENE.frame(index), angle)[0])
    view = rolled(*SCENE.frame(index), degrees)[0]
    return gauge, view, hold(gauge, view, 0.3)


def hold(gauge, view, seconds):
    return [gauge.update(view) for _ in range(round(30 * seconds))][-1]


@pytest.mark.parametrize(('degrees', 'turns'), [(30, 0), (80, 1), (-80, 3), (180, 2), (360, 0)])
@pytest.mark.slow
def test_a_steady_roll_is_followed_and_kept(degrees, turns):
    gauge, view, reached = rolled_gauge(degrees)
    assert gauge.degrees == pytest.approx(degrees, rel=0.05)
    assert reached == hold(gauge, view, 10) == turns


def test_the_rim_of_a_round_picture_does_not_hide_its_roll():
    gauge, smooth = RollEstimator(), cv2.GaussianBlur(SCENE.frame(0)[0], (0, 0), 2) // 2 + 80
    circle = cv2.circle(np.zeros((150, 200, 1), np.uint8), (100, 75), 74, 1, cv2.FILLED)
    for degrees in range(91):
        gauge.update(rolled(smooth, [], degrees)[0] * circle)
    assert gauge.degrees == pytest.approx(90, abs=15)


def test_moving_instruments_are_no_roll():
    gauge = RollEstimator()
    for index in range(0, 360, 3):
        gauge.update(SCENE.frame(index)[0], index / 30)
        assert abs(gauge.degrees) < 3


OTHER_VIEW = Scene(5, (120, 160)).frame(0)[0]


def test_after_a_cut_an_upright_picture_is_still_upright_and_a_rolled_one_is_lost():
    for degrees, lost in ((4, False), (90, True)):
        gauge, view, turns = rolled_gauge(degrees)
        hold(gauge, OTHER_VIEW, 2)
        assert gauge.lost == lost
        assert hold(gauge, view, 0.5) == turns and not gauge.lost


@pytest.mark.parametrize(('before', 'after'), [(90, 90), (90, 200), (4, 170), (4, -70)])
def test_a_view_is_found_again_after_fog_however_it_has_turned(before, after):
    gauge, view, _ = rolled_gauge(before)
    hold(gauge, np.full_like(view, 180), 4)
    hold(gauge, rolled(*SCENE.frame(50), after)[0], 0.2)
    assert gauge.degrees == pytest.approx(after, abs=8) and not gauge.lost


def test_frames_that_stop_during_a_roll_and_return_to_an_unknown_view_lose_it():
    gauge = RollEstimator()
    for index in range(15):
        gauge.update(rolled(*SCENE.frame(0), 1.5 * index)[0], index / 30)
    gauge.update(OTHER_VIEW, 2.5)
    assert gauge.lost


def test_a_roll_that_is_held_for_eight_minutes_is_not_forgotten():
    gauge, view, _ = rolled_gauge(46)
    for second in range(480):
        gauge.update(view, second)
    assert gauge.degrees == pytest.approx(46, abs=4)


def test_noise_and_tiny_pictures_are_no_roll():
    gauge, rng = RollEstimator(), np.random.default_rng(0)
    for index in range(60):
        shape = [(1, 1, 3), (120, 160, 3), (120, 160, 3)][index % 3]
        assert gauge.update(rng.integers(0, 256, shape, np.uint8), index) == 0


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 3), st.integers(0, 10), st.integers(0, 5), st.integers(1, 4))
def test_what_is_found_in_a_turned_picture_maps_back(turns, column, row, side):
    x, y, side = 2 * column, 2 * row, 2 * side  # Even, so that halving a side blurs nothing.
    rgb = np.zeros((20, 40, 3), np.uint8)
    rgb[y : y + side, x : x + 2 * side] = 255
    turned = turn(rgb, turns, (40, 20))[..., 0]
    left, top, width, height = cv2.boundingRect((turned > 127).astype(np.uint8))
    box = 7 + left, 3 + top, 7 + left + width, 3 + top + height
    found = Detection('left', box, only_tip((box[0] + width / 2, box[1] + height / 2)))

    back = detection_turned_back(found, turns, (7, 3, 40, 20))
    assert back.box == pytest.approx((7 + x, 3 + y, 7 + x + 2 * side, 3 + y + side))
    assert back.tip == pytest.approx((7 + x + side, 3 + y + side / 2))
    (heatmap,) = heatmaps_turned_back(turned[None].astype(np.float32), turns)
    assert np.array_equal(heatmap > 127, rgb[..., 0] > 0)
