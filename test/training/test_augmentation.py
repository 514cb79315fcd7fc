"""Whatever is done to a training picture, its labels stay on their instruments."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from surgtool_detector import Detection, SurgtoolError
from surgtool_detector.evaluation.negatives import bare_crop
from surgtool_detector.model.info import PRESETS, ModelInfo
from surgtool_detector.training import warp
from surgtool_detector.training.samples import Samples, evened
from surgtool_detector.training.settings import mirror_pairs
from surgtool_detector.training.store import FrameStore, label_rows
from surgtool_detector.training.team import Team

quick = settings(max_examples=40, deadline=None, derandomize=True)
SIZE = (512, 384)


@quick
@given(st.integers(0, 10**6), st.sampled_from([None, 0, 1]))
def test_boxes_and_tips_follow_the_pixels(seed, flip):
    picture = np.zeros((480, 854, 3), np.uint8)
    cv2.ellipse(picture, (400, 250), (50, 30), 0, 0, 360, (255, 0, 0), -1)
    picture[238:246, 420:428, 1] = 255
    label = Detection('left', (350, 220, 451, 281), (424, 242))
    rows = label_rows([label], ['left'], picture)
    view = warp.random_view(np.random.default_rng(seed), rows, SIZE, zoom=0.5)
    view = view if flip is None else warp.flipped(view, flip)
    warped, (row,) = warp.warp_picture(picture, view, SIZE), warp.warp_rows(rows, view)
    x, y, width, height = cv2.boundingRect((warped[..., 0] > 127).astype(np.uint8))
    assert row[1:5] * (SIZE * 2) == pytest.approx([x, y, x + width, y + height], abs=2)
    spot = cv2.moments(warped[..., 1])
    centre = spot['m10'] / spot['m00'] + 0.5, spot['m01'] / spot['m00'] + 0.5
    assert row[5:] * SIZE == pytest.approx(centre, abs=0.2)


def samples_of(folder, classes, mirror):
    """Every frame has its first class on the left, with the tip at its box's right side."""
    store, picture = FrameStore(folder), np.full((120, 160, 3), 90, np.uint8)
    for _ in range(3):
        label = Detection(classes[0], (60, 50, 100, 70), (98, 60))
        store.append(picture, label_rows([label], classes, picture))
    pairs = mirror_pairs(classes, mirror)
    info = ModelInfo('fast', classes, *PRESETS['fast'].sizes, mirrored=pairs or ())
    return Samples(
        info, store, FrameStore(folder), FrameStore(folder), 0, pairs is not None, 1, 0, 9
    )


@pytest.mark.parametrize(
    ('classes', 'mirror', 'expected'),
    [
        (('left', 'right'), [], {(0, True), (1, False)}),
        (('left', 'right'), ['none'], {(0, True)}),
        (('PSM1', 'PSM2'), [], {(0, True)}),
        (('PSM1', 'PSM2'), ['PSM1=PSM2'], {(0, True), (1, False)}),
        (('hook', 'scissors'), ['same'], {(0, True), (0, False)}),
    ],
)
def test_a_mirror_swaps_only_what_it_may(tmp_path, classes, mirror, expected):
    samples = samples_of(tmp_path, classes, mirror)
    rows = [samples[number][1][0] for number in range(20)]
    assert {(r[0], r[5] > (r[1] + r[3]) / 2) for r in rows if np.isfinite(r[5])} == expected


def test_a_mirror_of_unknown_classes_is_refused():
    with pytest.raises(SurgtoolError, match='PSM1, PSM2'):
        mirror_pairs(('PSM1', 'PSM2'), ['PSM1=PSM3'])


def test_a_short_recording_counts_for_more_but_not_without_limit():
    assert evened('aab') == pytest.approx([0.75, 0.75, 1.5])
    weights = evened('a' * 99 + 'b')
    assert weights.mean() == pytest.approx(1)
    assert weights[-1] / weights[0] < 4


def test_a_sample_depends_on_its_number_alone(tmp_path):
    samples = samples_of(tmp_path, ('left', 'right'), [])
    first = samples[7][0]
    assert not np.array_equal(samples[8][0], first)
    ((in_a_worker, _),) = samples.batches([[7]], Team(torch.device('cpu')), workers=1)
    np.testing.assert_array_equal(in_a_worker[0], first)


@quick
@given(
    st.lists(st.tuples(st.integers(0, 600), st.integers(0, 440), st.integers(5, 200)), max_size=3)
)
def test_a_bare_crop_touches_no_box(squares):
    picture = np.zeros((480, 640, 3), np.uint8)
    for x, y, side in squares:
        picture[y : y + side, x : x + side] = 255
    crop = bare_crop(picture, [Detection('a', (x, y, x + s, y + s)) for x, y, s in squares])
    assert crop is not None or len(squares) > 1
    assert crop is None or not crop.any()
