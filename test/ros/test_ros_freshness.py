"""Stale, frozen and foreign frames, over rclpy."""

import itertools
import signal
import time

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from ros_bench import node_in_process, scene_frame, values
from std_srvs.srv import Trigger

from surgtool_detector.ros.tools.player import Player

pytestmark = pytest.mark.slow

RGB, _ = scene_frame()
SECOND = 10**9


@pytest.fixture(scope='module')
def running():
    # Generous, so that a busy machine makes no frame late.
    with node_in_process(max_age=1.5) as bench:
        bench.connect()
        yield bench


@pytest.fixture
def bench(running):
    assert running.call(Trigger, 'instruments/reset').success
    running.boxes.take_all()
    return running


def answered(bench):
    return [boxes.header.frame_id for boxes, _ in bench.boxes.take_all()]


def test_frames_that_queued_while_the_process_was_stopped_are_withheld(bench):
    bench.detect(RGB, 0)
    bench.program.process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(5):
            bench.send(RGB, 0)
        time.sleep(2)
    finally:
        bench.program.process.send_signal(signal.SIGCONT)
    assert bench.status('image', lambda status: 'in the middleware' in status.message)
    assert not answered(bench) and bench.detect(RGB, 0)


def test_a_frame_with_an_older_stamp_than_its_neighbours_is_withheld(bench):
    assert bench.detect(RGB) and bench.detect(RGB)
    bench.send(RGB, time.time_ns() - 2 * SECOND)
    assert bench.status('image', lambda status: 'older than usual' in status.message)
    assert not answered(bench) and bench.detect(RGB)


def test_stamps_that_are_all_old_are_answered_and_their_offset_reported(bench):
    def send():
        assert bench.detect(RGB, time.time_ns() - 5 * SECOND)

    status = bench.status('image', lambda status: "behind the node's" in status.message, send)
    assert status.level == DiagnosticStatus.WARN
    assert float(values(status)['stamp_offset_s']) == pytest.approx(5, abs=0.5)


def test_a_looping_bag_and_zero_stamps_are_answered_in_full(bench):
    for seconds in (102, 104, 100, 102, 104, 100, 102, 0, 0):
        assert bench.detect(RGB, seconds * SECOND)


def test_a_frozen_camera_gets_silence_and_an_error_until_it_changes(bench):
    rng = np.random.default_rng(0)
    live = [RGB // 8 * 8 + rng.integers(0, 6, RGB.shape, np.uint8) for _ in range(6)]
    assert all(map(bench.detect, live))
    status = bench.status('image', lambda s: 'frozen' in s.message, lambda: bench.send(live[-1]))
    assert status.level == DiagnosticStatus.ERROR
    assert bench.answer(bench.send(live[-1]), timeout=0.3) is None
    assert bench.detect(live[0])


def test_a_still_scene_without_noise_is_answered_in_full(bench):
    assert all(bench.detect(scene_frame(index)[0]) for index in range(8))
    until = time.monotonic() + 1.3
    while time.monotonic() < until:
        assert bench.detect(RGB)
        time.sleep(0.1)


def test_of_two_cameras_one_is_followed_and_the_other_reported(bench):
    other = Player(bench.node, bench.topic)
    frames = itertools.cycle([(bench.camera, RGB, 'one'), (other, RGB[::-1], 'other')])

    def send():
        camera, rgb, frame_id = next(frames)
        camera.send(camera.message(rgb), frame_id)

    try:
        bench.status('image', lambda status: 'two cameras' in status.message, send)
        answered(bench)
        bench.status('image', lambda status: 'two cameras' in status.message, send)
        assert len(set(answered(bench))) == 1
    finally:
        bench.node.destroy_publisher(other.publisher)
