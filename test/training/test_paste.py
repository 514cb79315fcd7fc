"""An instrument that is cut out and pasted keeps its labels on its own pixels."""

import cmath
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surgtool_detector import Detection, SurgtoolError
from surgtool_detector.core.records import Keypoint
from surgtool_detector.training.augment.cutouts import OPENINGS, cutouts_of, read_mask
from surgtool_detector.training.augment.joints import MAX_BEND, bend_wrist
from surgtool_detector.training.augment.occlusion import bury_layer
from surgtool_detector.training.augment.paste import paste_instruments
from surgtool_detector.training.targets import NO_TARGETS

POINTS = {
    'tip': (340, 230),
    'jaw1': (345, 210),
    'jaw2': (335, 250),
    'hinge': (260, 210),
    'wrist': (180, 190),
    'shaft': (20, 150),
}
LABEL = Detection('left', (175, 175, 357, 262), {n: Keypoint(*p) for n, p in POINTS.items()})
SHUT = replace(
    LABEL, keypoints=LABEL.keypoints | dict.fromkeys(['jaw1', 'jaw2'], Keypoint(340, 230))
)


def drawn(jaws=('jaw1', 'jaw2')):
    mask = np.zeros((480, 640), np.uint8)
    cv2.line(mask, (-20, 140), POINTS['hinge'], 1, 30)
    for jaw in jaws:
        cv2.line(mask, POINTS['hinge'], POINTS[jaw], 1, 24)
    return 200 * mask[..., None].repeat(3, 2), mask


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_pasted_points_lie_on_the_instrument_and_its_side_follows_the_shaft(seed):
    rng, blank = np.random.default_rng(seed), np.zeros((384, 512, 3), np.uint8)
    cutouts = cutouts_of(*drawn(), LABEL, rng) + cutouts_of(*drawn(['tip']), SHUT, rng)
    assert len(cutouts) == 3 * OPENINGS + 4  # The shut jaws come opened too, and both bent.
    picture, targets = paste_instruments(blank, NO_TARGETS, cutouts, [0, 1], rng)
    lit = cv2.dilate(picture.max(2), np.ones((5, 5), np.uint8))
    for each in targets.detections(['left', 'right'], (512, 384)):
        points = each.keypoints
        for name in points.keys() & {'jaw1', 'jaw2', 'hinge'}:
            assert lit[int(points[name].y), int(points[name].x)] > 0
        assert ('tip' in points) == ({'jaw1', 'jaw2'} <= set(points))
        if {'shaft', 'wrist'} <= set(points):
            assert (points['shaft'].x < points['wrist'].x) == (each.instrument == 'left')


@settings(max_examples=20)
@given(st.integers(0, 10**6))
def test_a_bent_wrist_stays_in_one_piece_with_its_points_on_it_and_in_its_box(seed):
    picture, mask = drawn()
    picture, mask, label = bend_wrist(picture, mask > 0, LABEL, np.random.default_rng(seed))
    assert cv2.connectedComponents(mask.astype(np.uint8))[0] == 2
    x1, y1, x2, y2 = label.box
    for name in ('jaw1', 'jaw2', 'hinge', 'wrist'):
        x, y, _ = label.keypoints[name]
        assert mask[int(y), int(x)]
        assert picture[int(y), int(x), 0] == 200
        assert x1 <= x <= x2
        assert y1 <= y <= y2
    tip, wrist, shaft = (complex(*label.keypoints[n][:2]) for n in ('tip', 'wrist', 'shaft'))
    assert abs(cmath.phase((tip - wrist) / (wrist - shaft))) < MAX_BEND


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_a_buried_instrument_fades_exactly_where_it_is_said_to_be_hidden(seed):
    picture, mask = drawn()
    layer, points = np.dstack([picture, 255 * mask]), np.array([*POINTS.values()], float)
    hidden = bury_layer(picture, layer, points, 180, np.random.default_rng(seed))
    assert hidden.any()
    assert np.array_equal(layer[..., 3] > 127, (mask > 0) & ~hidden)


def test_a_mask_that_lacks_a_jaw_gives_no_cutout():
    assert cutouts_of(*drawn(['jaw1']), LABEL, np.random.default_rng(0)) == []


def test_a_mask_of_another_size_is_refused(tmp_path):
    picture, mask = drawn()
    assert read_mask(tmp_path, tmp_path / 'a.jpg', picture) is None
    cv2.imwrite(str(tmp_path / 'a.png'), mask[:100])
    with pytest.raises(SurgtoolError, match='same size'):
        read_mask(tmp_path, tmp_path / 'a.jpg', picture)
