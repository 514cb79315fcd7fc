"""The Python interface, with the shipped model."""

import math

import cv2
import numpy as np
import pytest

from surgtool_detector import Detector, SurgtoolError
from surgtool_detector.synthetic import Scene

FRAME, LABELS = Scene().frame(0)


@pytest.fixture(scope='module')
def loaded():
    return Detector()


@pytest.fixture
def detector(loaded):
    loaded.reset()
    loaded.threshold = loaded.default_threshold
    return loaded


def assert_on_the_instruments(result, size, scale=(1, 1), shift=(0, 0)):
    found = {d.id: d for d in result.detections}
    assert sorted(found) == ['left', 'right']
    for label in LABELS:
        detection = found[label.id]
        assert detection.instrument == label.instrument
        assert math.dist(np.subtract(detection.tip, shift) / scale, label.tip) < 15
        heatmap = result.heatmaps[('left', 'right').index(label.instrument)]
        cell = np.unravel_index(heatmap.argmax(), heatmap.shape)[::-1]
        x, y = (np.add(cell, 0.5) / heatmap.shape[::-1]) * size
        x1, y1, x2, y2 = detection.box
        assert x1 < x < x2
        assert y1 < y < y2


@pytest.mark.parametrize('size', [(640, 480), (320, 240), (1920, 1080), (721, 577)])
def test_results_are_in_the_frames_own_pixels(detector, size):
    result = detector(cv2.resize(FRAME, size, interpolation=cv2.INTER_AREA))
    assert_on_the_instruments(result, size, scale=np.divide(size, (640, 480)))


def test_a_crop_searches_one_half_and_answers_for_the_whole(loaded):
    both = np.hstack([Scene(1).frame(0)[0], FRAME])
    result = Detector(loaded.predictor, crop=(640, 0, 640, 480))(both)
    assert_on_the_instruments(result, (1280, 480), shift=(640, 0))
    assert not result.heatmaps[:, :, :32].any()


def test_streams_that_share_a_predictor_do_not_affect_each_other(detector):
    other = Detector(detector.predictor, threshold=1, track=False)
    expected = detector(FRAME).detections
    assert other.predictor is detector.predictor and other(FRAME[::-1]).detections == []
    assert detector(FRAME).detections == expected != []


def test_views_and_read_only_frames_give_the_same_boxes(detector):
    expected = detector(FRAME).detections
    locked = FRAME.copy()
    locked.flags.writeable = False
    for frame in (FRAME[..., ::-1].copy()[..., ::-1], np.asfortranarray(FRAME), locked):
        assert detector(frame).detections == expected


@pytest.mark.parametrize('level', [0, 128, 255])
@pytest.mark.parametrize('shape', [(480, 640, 3), (1, 1, 3)])
def test_a_blank_frame_has_no_instrument(detector, level, shape):
    assert detector(np.full(shape, level, np.uint8)).detections == []


def test_the_threshold_only_cuts_the_list(detector):
    usual = detector(FRAME).detections
    detector.threshold = 0.01
    assert detector(FRAME).detections[: len(usual)] == usual
    detector.threshold = usual[0].score
    assert detector(FRAME).detections == usual[:1]


@pytest.mark.parametrize(
    ('frame', 'cause'),
    [
        (None, 'not NoneType'),
        (FRAME / 255, 'not float64'),
        (FRAME[..., 0], r'shape \(480, 640\)'),
        (FRAME[:0], 'shape'),
        (np.broadcast_to(FRAME[:1, :1], (10, 9000, 3)), 'the limit is 8192'),
    ],
)
def test_a_bad_frame_is_refused_and_the_next_is_answered(detector, frame, cause):
    with pytest.raises(SurgtoolError, match=cause):
        detector(frame)
    assert len(detector(FRAME).detections) == 2


@pytest.mark.parametrize(
    'settings',
    [{'threshold': 2}, {'threshold': math.nan}, {'crop': (0, 0, 0, 9)}, {'crop': (0, 0, 641, 9)}],
)
def test_a_bad_setting_is_named(loaded, settings):
    with pytest.raises(SurgtoolError, match=next(iter(settings))):
        Detector(loaded.predictor, **settings)(FRAME)
