"""Which frames may be answered, on made-up times and pictures."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surgtool_detector.ros.node.freshness import Envelope, Freshness
from surgtool_detector.ros.node.health import EventCounter
from surgtool_detector.synthetic import Scene

EPOCH, PERIOD = 1.8e9, 1 / 30
SCENE = Scene(size=(160, 120))
offsets = st.sampled_from([0, 5, -5, 1000, EPOCH - 100])


def judge(publishers=1, max_age=0.25):
    return Freshness(EventCounter(), lambda: max_age, lambda: publishers)


def withheld(frames):
    """The indices of the (arrival, stamp) pairs, both from 0 on the node's clock, that fail."""
    freshness = judge()
    envelopes = (Envelope(now, stamp + EPOCH, now - stamp) for now, stamp in frames)
    return [index for index, each in enumerate(envelopes) if freshness.admit(each) is None]


def stream(count, stamp_of):
    return [(index * PERIOD, stamp_of(index)) for index in range(count)]


@pytest.mark.parametrize('phase', [1, 4])
def test_one_frame_in_five_that_is_stamped_2_s_early_is_withheld(phase):
    frames = stream(200, lambda i: i * PERIOD - 2 * (i % 5 == phase))
    assert withheld(frames) == list(range(phase, 200, 5))


@given(offsets, st.sets(st.integers(35, 100).map(lambda i: 2 * i)), st.floats(0.3, 2))
def test_on_any_clock_just_the_stragglers_are_withheld(offset, stragglers, lag):
    frames = stream(201, lambda i: i * PERIOD - offset - lag * (i in stragglers))
    assert withheld(frames) == sorted(stragglers)


def test_on_another_clock_a_straggler_passes_for_a_loop_at_most_once():
    frames = stream(200, lambda i: i * PERIOD - 1000 - 2 * (i % 5 == 4))
    assert withheld(frames) == list(range(9, 200, 5))


@given(st.integers(2, 90), st.integers(0, 89), st.sampled_from([0.1, 0.5, 0.9, 1, 6]))
def test_a_looping_bag_is_answered_in_full_at_any_speed_from_any_frame(length, start, speed):
    frames = [(i * PERIOD / speed, (i + start) % length * PERIOD - 1e6) for i in range(300)]
    assert withheld(frames) == []


def test_a_bag_that_loops_just_before_its_own_clock_does_is_answered_in_full():
    freshness = judge()
    for index in range(30, 200):
        stamp, clock = (1 + each % 60 * PERIOD for each in (index, index - 1))
        frame = Envelope(index * PERIOD, stamp, clock - stamp, sim_time=True)
        assert freshness.admit(frame) is not None


@pytest.mark.parametrize('stamp', [-EPOCH, 0, -1000])
def test_zero_and_constant_stamps_are_answered_in_full(stamp):
    assert withheld(stream(100, lambda _: stamp)) == []


def test_a_simulator_that_pauses_its_clock_is_answered():
    assert withheld(stream(150, lambda i: min(i, 90) * PERIOD + 10 - EPOCH)) == []


def test_a_live_camera_that_repeats_its_last_stamp_is_not():
    assert withheld(stream(200, lambda i: min(i, 60) * PERIOD)) == list(range(68, 200))


@given(offsets)
def test_a_backlog_is_withheld_until_it_is_worked_off(offset):
    frames = [
        (max(i * PERIOD, 5 + i * PERIOD / 3 if i >= 60 else 0), i * PERIOD) for i in range(300)
    ]
    late = [index for index, (now, stamp) in enumerate(frames) if now - stamp > 0.25]
    assert withheld([(now, stamp - offset) for now, stamp in frames]) == late


def test_a_clock_that_is_set_back_costs_a_second_and_one_wild_stamp_nothing():
    lost = withheld(stream(200, lambda i: i * PERIOD - 2 * (i >= 100)))
    assert lost in (list(range(100, 130)), list(range(100, 131)))
    assert withheld(stream(200, lambda i: i * PERIOD + 99 * (i == 100))) == []


@given(st.sampled_from([0, -7, 7]), st.lists(st.sampled_from([0, 0.1, 3]), max_size=90))
def test_time_in_the_middleware_counts_whatever_the_senders_clock(offset, waits):
    freshness = judge()
    for index, wait in enumerate([0] * 40 + waits):
        sent = freshness.admit(Envelope(index * PERIOD, since_sent=offset + wait))
        if index > 30 or not offset:
            assert sent == (None if wait > 1 else pytest.approx(index * PERIOD - wait, abs=0.01))


@settings(max_examples=40)
@given(st.sampled_from([None, 0, 3, 5000]), st.booleans(), st.randoms(use_true_random=False))
def test_of_two_cameras_one_is_followed_until_it_stops(lead, named, random):
    freshness, followed = judge(publishers=2), []
    for index in range(90):
        senders = [0, 1] if index < 45 else [1]
        if index:
            random.shuffle(senders)
        for sender in senders:
            sequence = None if lead is None else index + lead * sender
            sample = np.full(9, 100 * sender, np.uint8)
            frame = Envelope(index * PERIOD, 0, 0, 0, 0, sequence, str(sender) * named, sample)
            if freshness.admit(frame) is not None:
                followed.append(sender)
    assert followed[:45] == [0] * 45 and set(followed[45:]) == {1} and 13 < len(followed) - 45 < 18


def test_a_camera_that_restarts_alone_loses_no_frame():
    freshness = judge()
    frames = [Envelope(index * PERIOD, sequence=index % 10) for index in range(30)]
    assert None not in map(freshness.admit, frames)


def frozen(pictures, freshness=None):
    freshness = freshness or judge()
    return [i for i, rgb in enumerate(pictures) if freshness.is_frozen(rgb, i / 32)]


def noisy(sigma, count=10):
    noise = np.random.default_rng(0).normal(0, sigma, (count, 120, 160, 3))
    return list((SCENE.frame(0)[0] + noise).round().clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize('sigma', [0.5, 3, 8])
def test_a_noisy_camera_is_frozen_after_a_second_and_until_it_changes(sigma):
    live = noisy(sigma)
    assert frozen([*live, *[live[-1].copy()] * 40, *live]) == list(range(41, 50))
    assert frozen([*live, *[live[-1]] * 40], judge(max_age=math.inf)) == []


def test_a_reset_does_not_thaw_a_frozen_camera():
    live, freshness = noisy(2), judge()
    assert frozen([*live, *[live[-1]] * 40], freshness)
    freshness.reset()
    assert freshness.is_frozen(live[-1], 5)


@pytest.mark.parametrize('pan', [0, 0.2, 1, 4])
def test_a_noise_free_simulator_may_stand_still(pan):
    shifts = [np.array([[1, 0, pan * index], [0, 1, 0]], float) for index in range(20)]
    moving = [cv2.warpAffine(SCENE.frame(i)[0], m, (160, 120)) for i, m in enumerate(shifts)]
    assert frozen([*moving, *[moving[-1]] * 90]) == []
