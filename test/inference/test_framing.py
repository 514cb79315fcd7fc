"""Finding the picture inside borders, and one eye of a pair."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stereo_pairs import pair

from surgtool_detector import Detector
from surgtool_detector.inference.framing import Framing
from surgtool_detector.inference.framing.stream import CONFIRM, LOOK_EVERY
from surgtool_detector.synthetic import Scene

RGB, _ = Scene().frame(0)
WHOLE = 0, 0, 640, 480
PAIR = np.hstack(pair()[:2])


def bordered(rgb, x=320, y=120, size=(1280, 720), black=0):
    frame = np.full((size[1], size[0], 3), black, np.uint8)
    frame[y : y + rgb.shape[0], x : x + rgb.shape[1]] = rgb
    return frame


def found(rgb):
    return Framing().update(rgb)


@settings(max_examples=25)
@given(st.integers(30, 610), st.integers(20, 220), st.sampled_from([0, 16]))
def test_a_picture_inside_borders_is_found_to_the_pixel(x, y, black):
    assert found(bordered(RGB // 2 + 60, x, y, black=black)) == (x, y, 640, 480)


def test_text_and_noise_in_a_border_are_no_picture():
    frame = bordered(RGB, black=12) + np.random.default_rng(0).integers(0, 5, (720, 1280, 1))
    frame = frame.clip(0, 255).astype(np.uint8)
    cv2.putText(frame, 'Scope 0 deg', (20, 60), cv2.FONT_HERSHEY_SIMPLEX, 1, (255,) * 3, 2)
    assert found(frame) == (320, 120, 640, 480)


@pytest.mark.parametrize('radius', [240, 300])
def test_a_round_picture_gives_its_bounding_box(radius):
    circle = cv2.circle(np.zeros((480, 854, 1), np.uint8), (427, 240), radius, 1, cv2.FILLED)
    region = found(bordered(RGB, 107, 0, (854, 480)) * circle)
    assert region == pytest.approx((427 - radius, 0, 2 * radius, 480), abs=12)


def test_a_dark_scene_is_no_border():
    y, x = np.ogrid[-240:240, -320:320]
    spotlight = np.exp(-(x**2 + y**2) / 2 / 100**2)[..., None]
    on_black = np.zeros_like(RGB)
    for start in ((0, 300), (640, 330)):
        cv2.line(on_black, start, (320, 240), (200,) * 3, 60)
    for rgb in (RGB // 10, (RGB * spotlight).astype(np.uint8), on_black, 0 * RGB):
        assert found(rgb) == WHOLE


def test_the_left_eye_of_a_pair_is_found_at_full_width_squeezed_and_in_borders(caplog):
    assert found(PAIR) == WHOLE and 'using the left eye' in caplog.text
    assert found(cv2.resize(PAIR, (1920, 1080))) == (0, 0, 960, 1080)
    assert found(np.hstack([bordered(eye) for eye in pair()[:2]])) == (320, 120, 640, 480)
    assert found(bordered(PAIR, 320, 300, (1920, 1080))) == (320, 300, 640, 480)


def test_a_symmetric_scene_and_a_grid_are_no_pair():
    y, x = np.ogrid[:480, :640]
    grid = np.dstack([60 + 150 * ((x // 20 + y // 20) % 2)] * 3).astype(np.uint8)
    assert found(np.hstack([RGB[:, :320], RGB[:, 319::-1]])) == found(grid) == WHOLE


def test_the_region_holds_through_darkness_and_a_flash_and_follows_a_lasting_change():
    framing, lit = Framing(), bordered(RGB)
    half_dark = (lit * np.linspace(-1, 1, 1280).clip(0)[:, None]).astype(np.uint8)
    whole = cv2.resize(RGB, (1280, 720))
    assert framing.update(0 * lit) == (0, 0, 1280, 720)
    frames = [lit, *[half_dark] * 40, *[0 * lit] * 20, *[whole] * (CONFIRM - 1), lit]
    assert set(map(framing.update, frames)) == {(320, 120, 640, 480)}
    assert [framing.update(whole) for _ in range(LOOK_EVERY + CONFIRM)][-1] == (0, 0, 1280, 720)


def test_a_stream_that_turns_into_a_pair_and_back_is_followed():
    framing, single = Framing(), cv2.resize(RGB, PAIR.shape[1::-1])
    for rgb, width in ((single, 1280), (PAIR, 640), (single, 1280)):
        assert [framing.update(rgb) for _ in range(LOOK_EVERY + CONFIRM)][-1][2] == width


@settings(max_examples=40)
@given(
    st.integers(1, 300), st.integers(1, 300), st.lists(st.integers(0, 300), min_size=4, max_size=4)
)
def test_any_frame_gets_a_region_inside_it(width, height, corners):
    rgb = np.zeros((height, width, 3), np.uint8)
    x, y, across, down = found(cv2.rectangle(rgb, corners[:2], corners[2:], (99,) * 3, cv2.FILLED))
    assert 0 <= x < x + across <= width and 0 <= y < y + down <= height


def test_the_detector_gives_the_plain_result_unless_crop_overrules_it():
    detector = Detector(track=False)
    plain = np.array([d.box for d in detector(RGB).detections])
    assert len(plain) == 2
    inside = [d.box for d in detector(bordered(RGB)).detections]
    assert inside == pytest.approx(plain + np.tile((320, 120), 2), abs=0.01)
    assert [d.box for d in detector(np.hstack([RGB, RGB])).detections] == pytest.approx(plain)
    cropped = Detector(detector.predictor, crop=(0, 0, 1280, 720))
    cropped(bordered(RGB))
    assert cropped.region == (0, 0, 1280, 720)
