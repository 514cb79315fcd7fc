"""Generated scenes: their labels are exact, and they show what they promise."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surgtool_detector import SurgtoolError
from surgtool_detector.synthetic import (
    Placed,
    Pose,
    Scene,
    draw_console,
    draw_instruments,
    random_appearance,
    random_still,
)

quick = settings(max_examples=25, deadline=None, derandomize=True)
seeds = st.integers(0, 2**32)
sizes = st.tuples(st.integers(32, 240), st.integers(32, 240))
GREEN = (0, 255, 0)
LOOK = random_appearance(np.random.default_rng(0), 'needle_driver', worn=False)


def on_green(*placed):
    """Draw on a ground that no instrument resembles; return what they cover, and the labels."""
    rgb = np.full((240, 320, 3), GREEN, np.uint8)
    labels = draw_instruments(rgb, placed, shadow=0)
    return rgb[..., 1].astype(int) - rgb[..., 2] < 128, labels


def test_a_frame_depends_only_on_its_seed_and_index():
    scene = Scene(3, (160, 120))
    scene.frame(200)
    rgb, labels = scene.frame(7)
    again, same_labels = Scene(3, (160, 120)).frame(7)
    assert np.array_equal(rgb, again)
    assert labels == same_labels
    assert not np.array_equal(rgb, Scene(4, (160, 120)).frame(7)[0])


@pytest.mark.parametrize('size', [(640, 480), (854, 480), (240, 320)])
@pytest.mark.parametrize('seed', range(3))
def test_the_first_frame_shows_every_instrument(seed, size):
    rgb, labels = Scene(seed, size, ('left', 'right', 'right_2')).frame(0)
    assert rgb.shape == (size[1], size[0], 3)
    assert [(d.id, d.instrument) for d in labels] == [
        ('left', 'left'),
        ('right', 'right'),
        ('right_2', 'right'),
    ]


def test_instruments_cross_and_each_leaves_and_returns():
    scene = Scene(size=(160, 120), instruments=('left', 'right', 'right_2'))
    frames = [{d.id: d for d in scene.frame(i)[1]} for i in range(0, 481, 20)]
    assert any(len(f) == 3 and f['left'].tip[0] > f['right'].tip[0] + 30 for f in frames)
    for name in scene.instruments:
        assert any(name not in frame for frame in frames)
        assert name in frames[-1]


@pytest.mark.parametrize('instruments', [('middle',), ('left', 'left')])
def test_an_unknown_or_repeated_instrument_is_refused(instruments):
    with pytest.raises(SurgtoolError, match='at most once'):
        Scene(instruments=instruments)


@quick
@given(st.floats(-np.pi, np.pi), st.floats(-0.8, 0.8), st.floats(-0.5, 0.5))
def test_closed_jaws_end_on_the_tip(heading, pitch, yaw):
    covered, (label,) = on_green(Placed(LOOK, Pose((160, 120), heading, 30, pitch, yaw), 'left'))
    y, x = np.nonzero(covered)
    from_tip = (x + 0.5 - 160 + 1j * (y + 0.5 - 120)) * np.exp(-1j * (heading + pitch + yaw))
    assert label.tip == (160, 120)
    assert np.abs(from_tip).min() < 2
    assert from_tip.real[np.abs(from_tip) < 15].max() < 1


def test_the_box_fits_the_metal_and_leaves_out_the_shaft():
    covered, (label,) = on_green(Placed(LOOK, Pose((250, 120), 0, 30, 0.6, opening=0.8), 'left'))
    x1, y1, x2, y2 = map(int, label.box)
    y, x = np.nonzero(covered[:, x1 + 2 :])
    assert (y.min(), x1 + 3 + x.max(), y.max() + 1) == pytest.approx((y1, x2, y2), abs=1)
    assert covered[:, 0].any()
    assert x1 > 150


def test_an_instrument_that_is_hidden_or_out_of_view_has_no_label():
    under = Placed(LOOK, Pose((150, 120), 0, 20), 'left', 'under')
    over = Placed(LOOK, Pose((-200, 120), np.pi, 40), 'right', 'over')
    assert [label.id for label in on_green(over, under)[1]] == ['under']
    covered, labels = on_green(under, over)
    assert covered[120].all()
    assert labels == []


@quick
@given(seeds, sizes)
def test_a_still_of_any_size_has_its_labels_inside_it(seed, size):
    rgb, labels = random_still(np.random.default_rng(seed), size)
    assert (rgb.shape, rgb.dtype) == ((size[1], size[0], 3), np.uint8)
    assert len(labels) <= 3
    for label in labels:
        x1, y1, x2, y2 = label.box
        assert 0 <= x1 < x2 <= size[0]
        assert 0 <= y1 < y2 <= size[1]


def test_a_stills_class_is_the_side_that_its_shaft_comes_from():
    rng, ground = np.random.default_rng(0), np.full((120, 160, 3), GREEN, np.uint8)
    leads = []
    for _ in range(40):
        for label in random_still(rng, background=ground)[1]:
            if label.tip:
                lead = label.tip[0] - (label.box[0] + label.box[2]) / 2
                leads.append(lead if label.instrument == 'left' else -lead)
    assert np.mean(np.array(leads) > 0) > 0.8  # The rest have wrists bent back.
    assert (ground == GREEN).all()


@quick
@given(seeds, sizes)
def test_the_console_draws_in_place_and_leaves_most_of_the_view(seed, size):
    rgb = np.full((size[1], size[0] + size[1], 3), GREEN, np.uint8)
    draw_console(rgb, np.random.default_rng(seed))
    assert 0 < (rgb != GREEN).any(axis=2).mean() < 0.5
