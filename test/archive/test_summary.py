"""The measures of motion, on detections whose true motion is known."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surgtool_detector.archive.motion import sparc
from surgtool_detector.archive.smoothing import simplify, smooth
from surgtool_detector.archive.summary import Summary
from surgtool_detector.archive.uncertain import UncertainFrames
from surgtool_detector.core.records import Detection, Keypoint, Position
from surgtool_detector.data.sources import Frame

RGB = np.zeros((480, 640, 3), np.uint8)
TIMES = np.arange(600) / 30
LOOPS = np.column_stack([320 + 150 * np.sin(1.3 * TIMES), 240 + 90 * np.sin(2.1 * TIMES)])
STILL = np.full_like(LOOPS, 200)


def length(points):
    return np.linalg.norm(np.diff(points, axis=0), axis=1).sum()


def frame_at(index, seconds):
    return Frame(index, RGB, round(seconds * 1e9), 'camera', index > 0)


def seen(points, score=0.9, **fields):
    points = {name: Keypoint(*point) for name, point in points.items()}
    return [Detection('left', (0, 0, 9, 9), points, score, 'left', **fields)]


def tips(points, sigma=2.0, outliers=0.02):
    rng = np.random.default_rng(0)
    noise = rng.normal(0, sigma, points.shape)
    noise += (rng.random((len(points), 1)) < outliers) * rng.normal(0, 30, points.shape)
    return [seen({'tip': (*point, sigma)}) for point in points + noise]


def summed_up(frames, times=None, stereo=False, **source):
    source = {'fps': 30, 'is_stream': True, 'pixel_aspect': 1} | source
    summary = Summary(SimpleNamespace(**source), stereo)
    for index, detections in enumerate(frames):
        summary.add(frame_at(index, index / 30 if times is None else times[index]), detections)
    summary.finish()
    return summary


def row_of(*arguments, **options):
    (row,) = summed_up(*arguments, **options).rows('a')
    return row


@pytest.mark.parametrize('sigma', [0, 1, 3, 5])
def test_noise_and_outliers_are_no_motion(sigma):
    moving, still = (row_of(tips(p, sigma, 0.02 if sigma else 0)) for p in (LOOPS, STILL))
    assert moving['path_length'] == pytest.approx(length(LOOPS), rel=0.04)
    assert moving['mean_speed'] == pytest.approx(length(LOOPS) / 20, rel=0.04)
    assert still['path_length'] < 0.02 * moving['path_length']
    assert moving['idle_time'] < 1 and still['idle_time'] > 19 and still['time_in_view'] == 20


def test_a_point_counts_by_its_sigma():
    frames = tips(STILL, outliers=0)
    frames[300:306] = [seen({'tip': (240, 200, 30)})] * 6
    assert row_of(frames)['path_length'] == 0


def test_a_pause_between_two_movements_is_idle_time():
    points = np.concatenate([LOOPS[:150], np.tile(LOOPS[150], (300, 1)), LOOPS[150:300]])
    assert row_of(tips(points))['idle_time'] == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize('missing', [[], seen({})])
def test_a_gap_stays_a_gap(missing):
    row = row_of([*tips(STILL[:90]), *[missing] * 30, *tips(STILL[:90] + 200)])
    assert row['path_length'] == 0 and row['time_in_view'] == (7 if missing else 6)
    assert row['time_measured'] == pytest.approx(6, abs=0.1)


@pytest.mark.parametrize('second', [TIMES[:90] + 60, TIMES[:90]])
def test_nothing_moves_while_the_recording_pauses_or_loops(second):
    row = row_of([*tips(STILL[:90]), *tips(STILL[:90] + 200)], [*TIMES[:90], *second])
    assert (row['path_length'], row['time_in_view']) == (0, 6)


def test_stamps_that_stick_go_by_the_rate():
    assert row_of(tips(LOOPS), np.zeros(600)) == row_of(tips(LOOPS))


def test_lengths_are_in_square_pixels():
    row = row_of(tips(LOOPS / (4 / 3, 1), 1), pixel_aspect=4 / 3)
    assert row['path_length'] == pytest.approx(length(LOOPS), rel=0.02)


def test_stereo_gives_millimetres_and_forgives_the_noise_of_depth():
    true = np.column_stack([LOOPS / 10_000, 0.08 + 0.01 * np.sin(TIMES)])
    sigmas = np.array([1e-4, 1e-4, 1e-3])
    noisy = true + np.random.default_rng(0).normal(0, sigmas, true.shape)
    frames = [seen({}, positions={'tip': Position(p, np.diag(sigmas**2))}) for p in noisy]
    row = row_of(frames, stereo=True)
    assert row['unit'] == 'mm' and row['path_length'] == pytest.approx(1e3 * length(true), rel=0.05)


def test_jaws_close_as_often_as_they_truly_do():
    rng = np.random.default_rng(0)

    def jaws(opening):
        ends = 50 * np.array([[math.cos(a), math.sin(a)] for a in (opening / 2, -opening / 2)])
        one, other = ends + rng.normal(0, 1.5, (2, 2))
        return seen({'hinge': (0, 0, 2), 'jaw1': (*one, 2), 'jaw2': (*other, 2)})

    assert row_of(map(jaws, 0.7 * np.maximum(0, np.sin(TIMES * math.pi / 2))))['jaw_closures'] == 5
    for steady in (0, 0.26, 0.7):
        assert row_of(jaws(steady) for _ in TIMES)['jaw_closures'] == 0
    assert row_of(tips(STILL))['jaw_closures'] is None


def test_a_halting_movement_is_less_smooth():
    # The value that the method's authors give for this profile.
    assert sparc(np.exp(-5 * np.arange(-1, 1, 0.01) ** 2), 100) == pytest.approx(-1.414, abs=0.01)
    share = np.linspace(0, 1, 90)
    one, halting = (share - np.sin(n * math.tau * share) / (n * math.tau) for n in (1, 4))
    rows = [row_of(tips(np.outer(each, (400, 100)), 1)) for each in (one, halting)]
    assert rows[0]['smoothness'] > rows[1]['smoothness'] + 0.3


def test_stills_have_no_motion_and_an_empty_recording_has_a_row():
    row = row_of(tips(LOOPS[:5]), is_stream=False)
    assert (row['frames'], row['path_length'], row['time_in_view']) == (5, None, None)
    assert (row := row_of([[]] * 30))['id'] is None and row['duration'] == 1


def test_a_long_run_keeps_its_length_and_a_bounded_trace():
    angles = np.arange(20_000) / 30
    points = 100 * np.column_stack([np.cos(angles), np.sin(angles)])
    summary = summed_up(tips(points, 1))
    assert summary.rows('a')[0]['path_length'] == pytest.approx(length(points), rel=0.01)
    assert sum(map(len, summary.tracks['left'].tip.trace)) < 4100


STEPS = st.lists(st.floats(0.002, 0.25), min_size=1, max_size=60)


@given(STEPS, st.floats(-500, 500), st.floats(0.01, 30))
def test_smoothing_keeps_a_still_point_and_simplifying_keeps_even_motion(steps, value, sigma):
    times, sigmas = np.cumsum(steps), np.full((len(steps), 1), sigma)
    assert np.allclose(smooth(times, sigmas * 0 + value, sigmas), value, atol=1e-3)
    assert set(simplify(times, value * times[:, None], sigmas)) == {0, len(times) - 1}


@given(STEPS, st.integers(0, 99))
def test_a_simplified_path_stays_within_its_tolerance(steps, seed):
    times, values = np.cumsum(steps), np.random.default_rng(seed).normal(0, 2, (len(steps), 1))
    kept = simplify(times, values, np.ones_like(values))
    assert np.abs(np.interp(times, times[kept], values[kept, 0]) - values[:, 0]).max() <= 1 + 1e-9


def test_the_least_certain_frames_are_apart_in_time():
    uncertain = UncertainFrames(0.5, has_tips=True)
    odd = {100: seen({'tip': (0, 0, 12)}), 101: seen({'tip': (0, 0, 11)}), 200: seen({}), 300: []}
    for index in range(600):
        found = odd.get(index, seen({'tip': (0, 0, 1)}))
        uncertain.add(frame_at(index, index / 30), found, index / 30)
    assert len(uncertain.moments) == 6
    assert [(each.frame.index, each.reasons[0]) for each in uncertain.moments[:3]] == [
        (301, 'left is new'),
        (200, 'the tip of left is not seen'),
        (100, 'the tip of left has a sigma of 12 px'),
    ]
