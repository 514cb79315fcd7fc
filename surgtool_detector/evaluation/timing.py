"""How long the detector takes on this machine."""

import itertools
import time
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from surgtool_detector.core.records import Picture
from surgtool_detector.synthetic import Scene

SIZES = {'640x480': (640, 480), '720p': (1280, 720), '1080p': (1920, 1080)}
WARM_UP_FRAMES = 5


def sample_frames(size: tuple[int, int], count: int = 8) -> list[Picture]:
    """A short clip with two instruments in it, which loops without a jump."""
    scene = Scene()
    frames = [np.asarray(cv2.resize(scene.frame(i)[0], size), np.uint8) for i in range(count)]
    return frames + frames[-2:0:-1]


def time_calls(
    detect: Callable[[Picture], object], frames: Sequence[Picture], seconds: float
) -> list[float]:
    """Milliseconds for each call, one after the other, for about `seconds` after a warm-up."""
    looped = itertools.cycle(frames)
    for frame in itertools.islice(looped, WARM_UP_FRAMES):
        detect(frame)
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        began = time.perf_counter()
        detect(next(looped))
        times.append(1e3 * (time.perf_counter() - began))
    return times
