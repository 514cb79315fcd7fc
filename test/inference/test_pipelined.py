"""`PipelinedDetector` is `Detector` in all but its timing."""

import threading
from dataclasses import replace

import cv2
import pytest

from surgtool_detector import Detector, SurgtoolError
from surgtool_detector.data.sources import Frame
from surgtool_detector.inference import pipelined
from surgtool_detector.inference.offline import detect
from surgtool_detector.synthetic import Scene


@pytest.fixture(scope='module')
def detector():
    return pipelined.PipelinedDetector(device='cpu')


@pytest.fixture(scope='module')
def frames():
    """A roll past a quarter turn, and then a new stream inside borders."""
    rgb = Scene().frame(10)[0]
    turns = (cv2.getRotationMatrix2D((320, 240), -4 * index, 1) for index in range(20))
    pictures = [cv2.warpAffine(rgb, turn, (640, 480), borderMode=4) for turn in turns]
    pictures += [cv2.copyMakeBorder(rgb, 0, 0, 100, 100, cv2.BORDER_CONSTANT)] * 4
    return [Frame(i, each, i * 10**8, 'camera', i % 20 > 0) for i, each in enumerate(pictures)]


@pytest.mark.slow
def test_it_gives_the_results_of_a_plain_detector(detector, frames, monkeypatch):
    plain = Detector(detector.predictor)
    expected = [(detect(plain, f).detections, plain.region, plain.turns) for f in frames]
    assert {turns for *_, turns in expected} == {0, 1} and expected[-1][1] == (100, 0, 640, 480)
    monkeypatch.setattr(pipelined, 'SECOND_MODEL_AFTER', 1)
    for _ in range(2):  # While the second model loads, and with it.
        found = [
            (r.detections, detector.region, detector.turns) for _, r in detector.stream(frames)
        ]
        assert found == expected


@pytest.mark.slow
def test_a_fault_comes_in_its_turn_and_leaves_no_thread(detector, frames):
    threads, seen = set(threading.enumerate()), []
    with pytest.raises(SurgtoolError, match='must be an H x W x 3'):
        for frame, _ in detector.stream([*frames[:3], replace(frames[3], rgb=None), *frames[4:]]):
            seen.append(frame.index)
    assert seen == [0, 1, 2] and set(threading.enumerate()) <= threads
