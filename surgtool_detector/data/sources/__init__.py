"""Videos, images, folders of images and rosbags, all read as a stream of frames."""

from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.data.bags.reader import is_bag
from surgtool_detector.data.sources.bag import BagSource
from surgtool_detector.data.sources.base import Frame, Source
from surgtool_detector.data.sources.stills import StillsSource, is_image
from surgtool_detector.data.sources.video import VideoSource, video_writer

__all__ = ['Frame', 'Source', 'open_source', 'video_writer']


def open_source(path: Path, topic: str | None = None, stream: bool = False) -> Source:
    """The source at `path`.

    `topic` picks among a bag's image topics, and `stream` says that a folder's images are
    consecutive frames. Other sources ignore them.
    """
    path = Path(path)
    if not path.exists():
        raise SurgtoolError(f'{path}: no such file or folder')
    if is_bag(path):
        return BagSource(path, topic)
    if path.is_dir() or is_image(path):
        return StillsSource(path, stream)
    return VideoSource(path)
