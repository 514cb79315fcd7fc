"""Reading and writing video files."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.files import replacing
from surgtool_detector.core.records import Picture
from surgtool_detector.data.messages.images import check_size
from surgtool_detector.data.sources.base import Entry, Source

log = logging.getLogger(__name__)

# Each fault gets one line of ours, in place of a screenful from FFmpeg and OpenCV.
os.environ.setdefault('OPENCV_FFMPEG_LOGLEVEL', '-8')
if 'OPENCV_LOG_LEVEL' not in os.environ:
    getattr(cv2.utils, 'logging', cv2).setLogLevel(0)  # OpenCV 4.11 has it at the top level.

_HIGHEST_FPS = 1000
"""A container that states more is giving its clock's rate, not the camera's."""


class VideoSource(Source):
    """Any video that FFmpeg reads. It never seeks, because seeking misses frames in some."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._capture() as capture:
            if not capture.grab():
                raise SurgtoolError(f'{path}: {_unreadable(path)}')
            fps, count = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
        if 0 < fps < _HIGHEST_FPS:
            self.fps = fps
            self.count = int(count) if count > 0 else None

    @contextmanager
    def _capture(self) -> Iterator[cv2.VideoCapture]:
        # An absolute path, so that FFmpeg takes no name with a colon in it for a URL.
        capture = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        try:
            if capture.isOpened():
                with located(self.path):
                    sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
                    check_size(*(int(capture.get(side)) for side in sides))
            yield capture
        finally:
            capture.release()

    def _entries(self) -> Iterator[Entry]:
        read = 0
        with self._capture() as capture:
            while capture.grab():
                yield Entry(partial(_retrieve, capture), self._stamp(read))
                read += 1
        if self.count is None:
            self.cut_short = True
            log.warning(f'{self.path} states no length, so it may be cut short: read {read} frames')
        elif read < self.count:
            self.cut_short = True
            log.warning(
                f'{self.path} is cut short, damaged or uneven in rate: '
                f'read {read} of its {self.count} frames'
            )


@contextmanager
def video_writer(path: Path, fps: float) -> Iterator[Callable[[Picture], None]]:
    """Yield a function that adds a picture to an MPEG-4 video, which appears when the block ends.

    The video has the first picture's size, and later ones are stretched to it.
    """
    writer = cv2.VideoWriter()
    size, written = (0, 0), 0

    def write(rgb: Picture) -> None:
        nonlocal size, written
        if not writer.isOpened():
            size = (rgb.shape[1] + rgb.shape[1] % 2, rgb.shape[0] + rgb.shape[0] % 2)
            codec = cv2.VideoWriter.fourcc(*'mp4v')
            if not writer.open(str(scratch.absolute()), cv2.CAP_FFMPEG, codec, round(fps, 2), size):
                raise SurgtoolError(f'{path}: could not write a {size[0]}x{size[1]} video there')
        bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        writer.write(bgr if bgr.shape[1::-1] == size else cv2.resize(bgr, size))
        written += 1

    with replacing(path) as scratch:
        try:
            yield write
            if not writer.isOpened():
                raise SurgtoolError(f'{path}: there were no frames to write')
        finally:
            writer.release()
        # OpenCV's writer reports no failure, but a video that met one lacks its index.
        if cv2.VideoCapture(str(scratch.absolute())).get(cv2.CAP_PROP_FRAME_COUNT) <= 0:
            raise SurgtoolError(f'{path}: could not write its {written} frames; is the disk full?')


def _retrieve(capture: cv2.VideoCapture) -> Picture:
    good, bgr = capture.retrieve()
    if not good:
        raise SurgtoolError('the video data is damaged')
    return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)


def _unreadable(path: Path) -> str:
    """The likely reason why a file gives no frame."""
    if path.suffix == '.bag':
        return 'a ROS 1 bag; convert it with rosbags-convert'
    if path.suffix.lower() in ('.mp4', '.mov'):
        return 'not a readable video; if it was cut short, it lacks the index that MP4 writes last'
    return 'not a readable video, image or rosbag'
