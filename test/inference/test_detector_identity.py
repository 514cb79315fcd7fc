"""Ids from the whole detector, with the shipped model, on generated clips."""

import numpy as np
import pytest

from surgtool_detector import Detector
from surgtool_detector.synthetic import Scene, rolled

pytestmark = pytest.mark.slow

NEAR = 30
"""A detection is on an instrument if their boxes' corners are within this many pixels."""


@pytest.fixture(scope='module')
def loaded():
    return Detector(device='cpu')


@pytest.fixture
def detector(loaded):
    loaded.reset()
    loaded.threshold = loaded.default_threshold
    return loaded


def id_pairs(labels, detections):
    """The true id and the given id, for each instrument that was found."""
    return [
        (label.id, found.id)
        for label in labels
        for found in detections
        if np.abs(np.subtract(label.box, found.box)).max() < NEAR
    ]


def test_ids_hold_through_a_crossing_absences_and_a_third_instrument(detector):
    scene = Scene(instruments=('left', 'right', 'right_2'))
    pairs, labelled = [], 0
    for index in range(0, 510, 3):
        rgb, labels = scene.frame(index)
        pairs += id_pairs(labels, detector(rgb, index / scene.fps).detections)
        labelled += len(labels)
    assert len(pairs) > 0.85 * labelled
    assert len(set(pairs)) == 3  # Either right instrument may be the first.
    assert {given for _, given in pairs} == {'left', 'right', 'right_2'}
    assert ('left', 'left') in pairs


def test_a_steady_roll_to_upside_down_keeps_the_ids_until_a_reset(detector):
    scene, pairs = Scene(), []
    for index in range(61):
        rgb, labels = rolled(*scene.frame(index // 3), 3 * index)
        result = detector(rgb, index / 15)
        pairs += id_pairs(labels, result.detections)
    assert len(pairs) > 100
    assert set(pairs) == {('left', 'left'), ('right', 'right')}

    for label in labels:
        heatmap = result.heatmaps[detector.classes.index(label.instrument)]
        row, column = np.unravel_index(heatmap.argmax(), heatmap.shape)
        x1, y1, x2, y2 = label.box
        assert x1 < (column + 0.5) * 640 / heatmap.shape[1] < x2
        assert y1 < (row + 0.5) * 480 / heatmap.shape[0] < y2

    detector.reset()
    swapped = set(id_pairs(labels, detector(rgb).detections))
    assert swapped and swapped <= {('left', 'right'), ('right', 'left')}


@pytest.mark.parametrize(('gap', 'fog'), [(0.5, False), (1, False), (2, False), (4, True)])
def test_a_gap_in_a_roll_gives_no_arm_the_others_id(detector, gap, fog):
    scene, pairs = Scene(), []
    for index in range(round(10 * (2.5 + gap))):
        time = index / 10
        rgb, labels = rolled(*scene.frame(index // 3), 45 * max(0, time - 0.5))
        if not 1.3 < time < 1.3 + gap:
            pairs += id_pairs(labels, detector(rgb, time).detections)
        elif fog:
            detector(np.full_like(rgb, 180), time)
    assert set(pairs) == set(pairs[-10:]) == {('left', 'left'), ('right', 'right')}


def test_a_lower_threshold_changes_nothing_above_the_models_own(detector):
    scene, runs = Scene(1), []
    frames = [scene.frame(index)[0] for index in range(0, 90, 6)]
    for threshold in (detector.default_threshold, 0.01):
        detector.reset()
        detector.threshold = threshold
        found = [d for rgb in frames for d in detector(rgb).detections]
        runs.append([d for d in found if d.score >= detector.default_threshold])
    assert len(runs[0]) >= len(frames)
    assert [d.id for d in runs[0]] == [d.id for d in runs[1]]
    np.testing.assert_allclose([d.box for d in runs[0]], [d.box for d in runs[1]], atol=0.01)


def test_a_still_tip_jitters_by_under_half_a_pixel(detector):
    rgb, rng, tips = Scene().frame(0)[0], np.random.default_rng(0), []
    for _ in range(20):
        noisy = rgb + 3 * rng.standard_normal(rgb.shape, np.float32)
        found = {d.id: d.tip for d in detector(noisy.clip(0, 255).astype(np.uint8)).detections}
        tips.append([found['left'], found['right']])
    assert np.linalg.norm(np.std(tips, axis=0), axis=1).max() < 0.5
