"""Matching on generated pairs, from labels with errors put in, so that no model plays a part."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skeletons import without
from stereo_pairs import calibrations, pair

from surgtool_detector import Detection, Keypoint
from surgtool_detector.core.records import KEYPOINTS, REGION_95, only_tip
from surgtool_detector.inference.stereo import matching
from surgtool_detector.inference.stereo.calibration import make_rig
from surgtool_detector.inference.stereo.matching import Match, match
from surgtool_detector.inference.stereo.triangulation import triangulate

RIG = make_rig(*calibrations(), rectified=True)
LEFT, RIGHT, TIPS = pair(rectified=True)
BOXES = {'left': (-2.1, -0.2, 0.2, 1.5), 'right': (0, -0.1, 2.4, 1.0)}
"""From the tip, in shaft diameters."""


def seen(name, eye, off=(0, 0)):
    """A detection at the exact tip plus `off`, with a box along the wrist and jaws."""
    u, v, w = np.reshape(calibrations()[eye].p, (3, 4)) @ (*RIG.to_camera.T @ TIPS[name], 1)
    x, y, shaft = u / w + 0.5 + off[0], v / w + 0.5 + off[1], 0.008 * RIG.left.focal / w
    box = np.multiply(BOXES[name], shaft) + np.tile((x, y), 2)
    return Detection(name, tuple(box), only_tip((x, y)))


def outcome(right=RIGHT, lefts=None, rights=None):
    lefts = lefts or [seen('left', 0)]
    return match(RIG, (LEFT, right), lefts, [seen('left', 1)] if rights is None else rights)


@settings(max_examples=30)
@given(st.sampled_from(list(TIPS)), st.tuples(st.floats(-8, 8), st.floats(-8, 8)))
def test_the_pictures_mend_the_right_eyes_tip(name, off):
    (found,) = outcome(lefts=[seen(name, 0)], rights=[seen(name, 1, off)])
    assert triangulate(RIG, found, 'tip').xyz == pytest.approx(TIPS[name], abs=0.002)


@pytest.mark.parametrize('shift', [20.0, 20.3, 20.5, 20.8])
def test_a_shift_is_found_to_a_fraction_of_a_pixel_in_a_dimmer_eye(shift):
    right = cv2.warpAffine(LEFT, np.array([[1, 0, -shift], [0, 1, 0]]), (640, 480)) // 2
    (found,) = outcome(right, rights=[seen('left', 0, (-17, 2))])
    assert found.disparity(found.left.points['tip'])[0] * RIG.left.focal == pytest.approx(
        shift, abs=0.15
    )


def skeleton(shift=0.0):
    """The left instrument, with points in a row along its box."""
    tip = seen('left', 0, (-shift, 0))
    (x, y), (x1, _, _, y2) = tip.tip, tip.box
    shares = {'tip': 0, 'jaw1': 0.05, 'hinge': 0.45, 'wrist': 0.9, 'shaft': 1.3}
    points = {n: Keypoint(x + s * (x1 - x), y + s * (y2 - y), 1) for n, s in shares.items()}
    return replace(tip, keypoints=points)


@settings(max_examples=30)
@given(*[st.sets(st.sampled_from(['tip', 'jaw1', 'hinge', 'wrist']))] * 2)
def test_every_point_that_the_left_eye_sees_is_measured_whichever_are_hidden(unseen, unseen_too):
    right = cv2.warpAffine(LEFT, np.array([[1.0, 0, -30], [0, 1, 0]]), (640, 480))
    left = without(skeleton(), *unseen)
    (found,) = outcome(right, [left], [without(skeleton(30), *unseen_too)])
    assert found.left.points.keys() == left.keypoints.keys()
    depth = RIG.baseline * RIG.left.focal / 30
    for name, point in left.keypoints.items():
        placed = triangulate(RIG, found, name)
        error = placed.xyz - RIG.to_camera @ (*RIG.left.rays([point[:2]])[0], 1) * depth
        assert np.linalg.norm(error) < 0.002
        assert error @ np.linalg.solve(placed.covariance, error) < REGION_95


def test_what_does_not_fit_is_given_its_reason():
    left = seen('left', 0)
    assert outcome(rights=[]) == outcome(rights=[seen('right', 1)]) == [matching.ONE_EYE]
    assert (
        outcome(lefts=[replace(left, keypoints={}), replace(left, keypoints=only_tip((0, 200)))])
        == [matching.NO_TIP] * 2
    )
    assert outcome(rights=[seen('left', 1, (0, 90))]) == [matching.OFF_LINE]
    assert outcome(np.roll(RIGHT, 5, axis=0)) == [matching.OFF_LINE]
    assert outcome(np.zeros_like(RIGHT)) == [matching.UNLIKE]


def test_a_false_detection_in_the_right_eye_matches_nothing():
    without = pair(hidden=('left',), rectified=True).right
    for x in range(-200, 400, 10):
        (found,) = outcome(without, rights=[seen('left', 1, (x, 0))])
        assert not isinstance(found, Match)


def test_twins_on_one_row_get_no_position():
    def twinned(rgb):
        return np.hstack([rgb[:, :320]] * 2)

    lefts, rights = ([seen('left', eye), seen('left', eye, (320, 0))] for eye in (0, 1))
    pictures = twinned(LEFT), twinned(RIGHT)
    assert match(RIG, pictures, lefts[:1], rights) == [matching.AMBIGUOUS]
    assert match(RIG, pictures, lefts, rights[:1]) == [matching.AMBIGUOUS] * 2


@settings(max_examples=50)
@given(
    st.lists(st.floats(0, 480), min_size=6, max_size=6),
    st.floats(-30, 30),
    st.sampled_from(KEYPOINTS),
)
def test_any_box_gives_a_reason_or_a_sound_position(numbers, shift, name):
    x, y, width, height, *tip = numbers
    left = Detection('left', (x, y, x + width, y + height), {name: Keypoint(*tip, 2)})
    (found,) = outcome(
        lefts=[left], rights=[replace(left, keypoints=only_tip((tip[0] + shift, tip[1])))]
    )
    placed = triangulate(RIG, found, name) if isinstance(found, Match) else None
    assert placed is None or np.linalg.eigvalsh(placed.covariance).min() > 0


def test_an_instrument_whose_class_flips_in_one_eye_is_matched_by_geometry():
    flipped = [replace(seen('left', 1), instrument='right'), seen('right', 1)]
    found = outcome(lefts=[seen(name, 0) for name in TIPS], rights=flipped)
    for name, each in zip(TIPS, found, strict=True):
        assert triangulate(RIG, each, 'tip').xyz == pytest.approx(TIPS[name], abs=0.002)
