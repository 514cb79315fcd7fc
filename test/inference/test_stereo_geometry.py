"""Calibrations, rays and triangulation, against OpenCV's projection and sums done on paper."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stereo_pairs import calibrations, scene

from surgtool_detector import Detection, Keypoint, SurgtoolError
from surgtool_detector.inference.stereo.calibration import (
    Calibration,
    are_rectified,
    info_topic,
    make_rig,
)
from surgtool_detector.inference.stereo.matching import DetectionRays, Match
from surgtool_detector.inference.stereo.triangulation import triangulate

EYE = (1.0, 0, 0, 0, 1, 0, 0, 0, 1)
PLAIN = Calibration(
    (640, 480),
    'plumb_bob',
    (),
    (500, 0, 319.5, 0, 500, 239.5, 0, 0, 1),
    EYE,
    (500, 0, 319.5, 0, 0, 500, 239.5, 0, 0, 0, 1, 0),
)
LENSES = {
    'plumb_bob': (-0.28, 0.11, 0.001, -0.002, 0.01),
    'rational_polynomial': (0.2, 0.05, 0.001, -0.002, 0.01, 0.45, 0.02, 0.01),
    'equidistant': (-0.05, 0.01, 0.0, 0.0),
}
points = st.tuples(st.floats(-0.35, 0.35), st.floats(-0.25, 0.25), st.floats(0.05, 0.15)).map(
    lambda p: np.array([p[0], p[1], 1]) * p[2]
)


def moved(calibration, tx):
    return replace(calibration, p=(*calibration.p[:3], tx, *calibration.p[4:]))


def position(rig, left, right, slope=(0, 0), drift=0.0, sigma=5.0):
    """Triangulate two pixels."""
    (a,), (b,) = rig.left.rays([left]), rig.right.rays([right])
    detection = Detection('left', (0, 0, 60, 80), {'tip': Keypoint(*left, sigma)})
    seen = DetectionRays(detection, {'tip': tuple(a)}, tuple(a), 0.0, 0.2)
    found = Match(seen, seen, np.array([a[0] - b[0], *slope]), 1e-7 * np.eye(3), a[1] - b[1], 1.0)
    return triangulate(rig, found, 'tip', drift)


def test_25_pixels_of_disparity_at_the_centre_are_10_cm_straight_ahead():
    rig = make_rig(PLAIN, moved(PLAIN, -2.5))
    assert position(rig, (320, 240), (295, 240)).xyz == pytest.approx((0, 0, 0.1), abs=1e-9)
    assert position(rig, (295, 240), (320, 240)) is None
    assert position(rig, (320, 240), (319.5, 240)) is None


@given(points, st.sampled_from(list(LENSES)), st.booleans(), st.booleans())
def test_a_projected_point_comes_back_in_the_left_cameras_frame(point, model, rectified, binned):
    eyes = [replace(each, model=model, d=LENSES[model]) for each in calibrations()]
    upright, pixels = np.reshape(eyes[0].r, (3, 3)) @ point, []
    for eye in eyes:
        k, r, p = (np.reshape(each, (3, -1)) for each in (eye.k, eye.r, eye.p))
        u, v, w = p @ (*upright, 1)
        own = r.T @ np.linalg.solve(p[:, :3], (u, v, w))
        lens = cv2.fisheye if model == 'equidistant' else cv2
        raw = lens.projectPoints(own[None, None], np.zeros(3), np.zeros(3), k, np.array(eye.d))[0]
        pixels.append(np.add((u / w, v / w) if rectified else raw.ravel(), 0.5))
    if binned:
        roi = (0, 0, 0, 0) if rectified else (40, 20, 560, 440)
        eyes = [replace(each, binning=(2, 2), roi=roi) for each in eyes]
        pixels = [(each - roi[:2]) / 2 for each in pixels]
    rig = make_rig(*eyes, rectified)
    assert rig.left.size == ((640, 480) if not binned else (320, 240) if rectified else (280, 220))
    assert position(rig, *pixels).xyz == pytest.approx(point, abs=2e-5)


@pytest.mark.parametrize('sigma', [1, 4])
def test_across_the_line_of_sight_the_error_is_the_keypoints_sigma(sigma):
    found = position(make_rig(PLAIN, moved(PLAIN, -2.5)), (320, 240), (295, 240), sigma=sigma)
    # At 10 cm, a pixel is 0.2 mm.
    assert np.diag(found.covariance)[:2] == pytest.approx([(0.0002 * sigma) ** 2] * 2)


def test_the_covariance_grows_with_depth_slant_skew_and_a_poor_calibration():
    rig = make_rig(PLAIN, moved(PLAIN, -2.5))

    def depth_variance(right=(295, 240), **options):
        return position(rig, (320, 240), right, **options).covariance[2][2]

    base = depth_variance()
    assert depth_variance((307.5, 240)) == pytest.approx(16 * base)
    # One pixel of 25 is 4 mm of 100.
    assert depth_variance(drift=1 / 500) - base == pytest.approx(0.004**2)
    assert depth_variance((295, 241)) - base == pytest.approx(0.004**2)
    assert depth_variance(slope=(0.05, 0)) > base


@pytest.mark.parametrize(
    ('left', 'right', 'words'),
    [
        (replace(PLAIN, k=(0,) * 9), moved(PLAIN, -2.5), 'left calibration: K or P is all zeros'),
        (PLAIN, PLAIN, 'no baseline'),
        (moved(PLAIN, -2.5), PLAIN, 'swapped'),
        (PLAIN, moved(PLAIN, 2.5), 'swapped'),
        (PLAIN, moved(PLAIN, -2500), '5 m apart'),
        (PLAIN, moved(PLAIN, np.nan), 'not finite'),
        (PLAIN, replace(PLAIN, p=(*PLAIN.p[:7], -2.5, 0, 0, 1, 0)), 'above the other'),
        (replace(PLAIN, r=(0,) * 9), PLAIN, 'R is not a rotation'),
        (replace(PLAIN, k=(500, 0, 0, 0, 500, 0, 320, 240, 1)), PLAIN, 'row by row'),
        (PLAIN, replace(PLAIN, model='omni'), "right calibration: the distortion model 'omni'"),
        (replace(PLAIN, d=(0.1, 0.2)), PLAIN, '2 coefficients'),
    ],
)
def test_a_calibration_that_cannot_give_metres_is_refused(left, right, words):
    with pytest.raises(SurgtoolError, match=words):
        make_rig(left, right)


def test_calibration_files_are_read_also_as_windows_saves_them(tmp_path):
    left, right = scene().write_calibrations(tmp_path)
    right.write_text(right.read_text(), encoding='utf-8-sig', newline='\r\n')
    assert [Calibration.from_file(each) for each in (left, right)] == calibrations()


@pytest.mark.parametrize(
    ('old', 'new', 'words'),
    [
        ('projection_matrix', 'P', 'no projection_matrix'),
        ('image_width: 640', 'image_width: wide', 'image_width holds something that is not a'),
        ('image_width: 640', 'image_width: nan', 'not finite'),
        ('601.', '601,', 'camera_matrix has 1[01] numbers, not 9'),
        ('[-0.28,', '[-0,28,', 'distortion_coefficients has 6 numbers, not 5'),
        ('image_width', '[', 'not YAML'),
    ],
)
def test_a_broken_calibration_file_is_named_with_the_cause(tmp_path, old, new, words):
    path, _ = scene().write_calibrations(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SurgtoolError, match=f'left.yaml.*{words}'):
        Calibration.from_file(path)


def test_a_topics_name_gives_its_camera_info_and_whether_it_is_rectified():
    assert info_topic('/rig/left/image_raw/compressed') == '/rig/left/camera_info'
    assert are_rectified('/left/image_rect_color', '/right/image_rect/compressed')
    assert not are_rectified('/direct/left/image_raw', '/rectum/right/image_raw')
    with pytest.raises(SurgtoolError, match='only one of'):
        are_rectified('/left/image_rect', '/right/image_raw')


def test_a_pair_that_was_calibrated_from_the_right_eye_has_the_same_baseline():
    usual = make_rig(PLAIN, moved(PLAIN, -2.5))
    assert make_rig(moved(PLAIN, 2.5), PLAIN).baseline == usual.baseline > 0
