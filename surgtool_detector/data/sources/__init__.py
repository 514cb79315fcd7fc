"""Videos, images, folders of images and rosbags, all read as a stream of frames.

PyAV and rosbags are imported on first use, so images can be read where they are not installed.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region
from surgtool_detector.data.bags.files import is_bag
from surgtool_detector.data.sources.base import Frame, Source
from surgtool_detector.data.sources.stills import StillsSource, is_image

__all__ = ['Frame', 'Source', 'check_crop', 'open_source', 'video_writer']


def open_source(
    path: Path, topic: str | None = None, stream: bool = False, crop: Region | None = None
) -> Source:
    """The source at `path`.

    `topic` picks among a bag's image topics, and `stream` says that a folder's images are
    consecutive frames. Other sources ignore them. With `crop`, each picture is only that part.
    """
    source = _open(Path(path), topic, stream)
    source.crop = crop
    return source


def _open(path: Path, topic: str | None, stream: bool) -> Source:
    if not path.exists():
        raise SurgtoolError(f'{path}: no such file or folder')
    if is_bag(path):
        from surgtool_detector.data.sources.bag import BagSource

        return BagSource(path, topic)
    if path.is_dir() or is_image(path):
        return StillsSource(path, stream)
    from surgtool_detector.data.sources.video import VideoSource

    return VideoSource(path)


def check_crop(path: Path, topic: str | None, crop: Region | None) -> None:
    """Refuse a crop that does not fit a source's first frame. A node would only stay silent."""
    if crop:
        next(open_source(path, topic, crop=crop).frames(), None)


def video_writer(
    path: Path, fps: float, pixel_aspect: float = 1.0
) -> AbstractContextManager[Callable[..., None]]:
    """Yield `write(rgb, stamp_ns=0)` for an MP4 video, which appears when the block ends.

    The video has the first picture's size, and later ones are stretched to it. Pictures without
    stamps follow each other at `fps`.
    """
    from surgtool_detector.data.video.writer import mp4_writer

    return mp4_writer(path, fps, pixel_aspect)
