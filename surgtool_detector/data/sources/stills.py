"""An image, or a folder of them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Picture
from surgtool_detector.data.messages.images import BitDepth, decode_file
from surgtool_detector.data.paths import files_in
from surgtool_detector.data.sources.base import Entry, Source, stamp_at

IMAGE_SUFFIXES = frozenset(
    ('.jpg', '.jpeg', '.png', '.bmp', '.tif', '.tiff', '.webp', '.ppm', '.pgm')
)
_QUARTER_TURNS = (5, 6, 7, 8)
"""The EXIF orientations that swap width and height."""


class StillsSource(Source):
    """Images in natural order of their names."""

    def __init__(self, path: Path, is_stream: bool = False) -> None:
        self.path, self.is_stream = path, is_stream
        self.files = files_in(path, IMAGE_SUFFIXES) if path.is_dir() else [path]
        if not self.files:
            raise SurgtoolError(f'{path}: the folder holds no images and no rosbag')
        self.count = len(self.files)

    def _entries(self) -> Iterator[Entry]:
        depth = BitDepth() if self.is_stream else None
        for index, file in enumerate(self.files):
            yield Entry(partial(self._read, file, depth), stamp_at(index / self.fps))

    def _read(self, file: Path, depth: BitDepth | None) -> Picture:
        try:
            bgr = decode_file(np.fromfile(file, np.uint8), depth=depth)
        except (SurgtoolError, OSError) as error:
            raise SurgtoolError(f'{file.name}: {error}') from error
        return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)


def is_image(path: Path) -> bool:
    """Whether `path` is named like an image file."""
    return path.suffix.lower() in IMAGE_SUFFIXES


def recording_of(source: Path) -> Path:
    """What a source counts towards: itself, or for a lone image its folder."""
    return source.parent if is_image(source) else source


def image_size(path: Path) -> tuple[int, int]:
    """The width and height that an image has once decoded, from its header alone."""
    try:
        with Image.open(path) as image:
            # PNG's own method would decode the pixels, in search of a late EXIF block.
            exif = Image.Image.getexif(image)
            width, height = image.size
            if image.format == 'TIFF':  # Pillow turns this format's size itself, in some versions.
                width, height = exif[ExifTags.Base.ImageWidth], exif[ExifTags.Base.ImageLength]
            turned = exif.get(ExifTags.Base.Orientation) in _QUARTER_TURNS
    except (OSError, Image.DecompressionBombError) as error:
        raise SurgtoolError(f'{path}: not a readable image') from error
    return (height, width) if turned else (width, height)
