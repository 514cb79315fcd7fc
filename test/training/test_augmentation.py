"""Whatever is done to a training picture, its labels stay on their instruments."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from surgtool_detector import Detection, SurgtoolError
from surgtool_detector.core.records import LabelledFrame, only_tip
from surgtool_detector.evaluation.negatives import bare_crop
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.training.augment import geometric
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.dataset import TrainingSet
from surgtool_detector.training.distributed import World
from surgtool_detector.training.recipes import Recipe
from surgtool_detector.training.sources import Sources, balanced_weights
from surgtool_detector.training.splits import Splits
from surgtool_detector.training.targets import Targets

quick = settings(max_examples=40, deadline=None, derandomize=True)
SIZE = (512, 384)


@quick
@given(st.integers(0, 10**6), st.sampled_from([None, 0, 1]))
def test_boxes_and_tips_follow_the_pixels(seed, flip):
    picture = np.zeros((480, 854, 3), np.uint8)
    cv2.ellipse(picture, (400, 250), (50, 30), 0, 0, 360, (255, 0, 0), -1)
    picture[238:246, 420:428, 1] = 255
    label = Detection('left', (350, 220, 451, 281), only_tip((424, 242)))
    targets = Targets.of([label], ['left'], (854, 480))
    view = geometric.random_view(np.random.default_rng(seed), targets, SIZE, 0.5)
    view = view if flip is None else geometric.flipped(view, flip)
    warped, moved = (
        geometric.warp_picture(picture, view, SIZE),
        geometric.warp_targets(targets, view),
    )
    assume(len(moved.boxes) and 0 < moved.boxes.min() <= moved.boxes.max() < 1)
    x, y, width, height = cv2.boundingRect((warped[..., 0] > 127).astype(np.uint8))
    assert moved.boxes[0] * (SIZE * 2) == pytest.approx([x, y, x + width, y + height], abs=3)
    spot = cv2.moments(warped[..., 1])
    centre = spot['m10'] / spot['m00'] + 0.5, spot['m01'] / spot['m00'] + 0.5
    assert moved.keypoints[0, 0] * SIZE == pytest.approx(centre, abs=0.3)


def samples_of(folder, classes, mirror):
    """Every frame has its first class on the left, with the tip at its box's right side."""
    cv2.imwrite(str(folder / '0.png'), np.full((120, 160, 3), 90, np.uint8))
    label = Detection(classes[0], (60, 50, 100, 70), only_tip((98, 60)))
    splits = Splits([LabelledFrame(folder / '0.png', 0, (label,))], [], [], [], {})
    config = TrainConfig([], folder, mirror=mirror, epochs=[30], workers=1)
    info = ModelInfo('fast', classes, SIZE, (256, 192), mirrored=config.mirror_pairs(classes))
    recipe = Recipe([], 0, augmentation_strength=1)
    return TrainingSet(config, info, recipe, Sources(config, splits, classes))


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
    shown = [d for number in range(20) for d in samples[number][1].detections(classes, SIZE)]
    seen = {
        (classes.index(d.instrument), 2 * d.tip[0] > d.box[0] + d.box[2]) for d in shown if d.tip
    }
    assert seen == expected


def test_a_mirror_of_unknown_classes_is_refused():
    with pytest.raises(SurgtoolError, match='PSM1, PSM2'):
        TrainConfig([], None, mirror=['PSM1=PSM3']).mirror_pairs(('PSM1', 'PSM2'))


def test_a_short_recording_counts_for_more_but_not_without_limit():
    assert balanced_weights('aab') == pytest.approx([0.75, 0.75, 1.5])
    weights = balanced_weights('a' * 99 + 'b')
    assert weights.mean() == pytest.approx(1)
    assert weights[-1] / weights[0] <= 6.25


def test_a_sample_depends_on_its_number_alone(tmp_path):
    samples = samples_of(tmp_path, ('left', 'right'), [])
    first = samples[7][0]
    assert not np.array_equal(samples[8][0], first)
    ((in_a_worker, _),) = samples.batches([[7]], World(torch.device('cpu')))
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
