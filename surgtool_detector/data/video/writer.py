"""Writing pictures as H.264 in MP4, which browsers and players open."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.video.reformatter import Colorspace, VideoReformatter

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.files import replacing
from surgtool_detector.core.records import Picture
from surgtool_detector.data.messages.detections import NANOSECONDS

_TICKS = 90_000
"""In a second."""
_LONGEST_PAUSE = 60
"""Seconds. A longer step between two stamps is taken for a change of clock."""


class VideoEncoder:
    """The video stream of an open container. It takes the first picture's size."""

    def __init__(self, container: Any, fps: float, pixel_aspect: float) -> None:
        self._container, self._fps = container, fps
        self._stream = container.add_stream(
            'libx264',
            Fraction(fps).limit_denominator(1001),
            options={'preset': 'superfast', 'crf': '18'},
        )
        codec = self._stream.codec_context
        codec.time_base, codec.thread_type = Fraction(1, _TICKS), 'AUTO'
        codec.sample_aspect_ratio = Fraction(pixel_aspect).limit_denominator(1000)
        codec.colorspace = Colorspace.ITU601  # Untagged, players would guess by the size.
        self._reformatter = VideoReformatter()
        self._seconds, self._stamp_ns = 0.0, 0
        self.written = 0

    def write(self, rgb: Picture, stamp_ns: int = 0) -> None:
        """Add a picture. It follows the one before as their stamps say, or else by one period."""
        codec = self._stream.codec_context
        if self.written:
            step = (stamp_ns - self._stamp_ns) / NANOSECONDS
            self._seconds += step if 2 / _TICKS < step < _LONGEST_PAUSE else 1 / self._fps
        else:
            codec.width, codec.height = (side + side % 2 for side in rgb.shape[1::-1])
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(rgb, 'rgb24'),
            codec.width,
            codec.height,
            'yuv420p',
            dst_colorspace=Colorspace.ITU601,
        )
        frame.pts, frame.time_base = round(self._seconds * _TICKS), Fraction(1, _TICKS)
        self._container.mux(self._stream.encode(frame))
        self._stamp_ns, self.written = stamp_ns, self.written + 1

    def flush(self) -> None:
        """Write the frames that the encoder still holds."""
        self._container.mux(self._stream.encode(None))


@contextmanager
def mp4_writer(path: Path, fps: float, pixel_aspect: float) -> Iterator[Callable[..., None]]:
    """Yield `VideoEncoder.write` for a file that appears when the block ends."""
    try:
        with replacing(path) as scratch, av.open(str(scratch.absolute()), 'w', 'mp4') as container:
            encoder = VideoEncoder(container, fps, pixel_aspect)
            yield encoder.write
            if not encoder.written:
                raise SurgtoolError(f'{path}: there were no frames to write')
            encoder.flush()
    except av.FFmpegError as error:
        raise SurgtoolError(f'{path}: could not write the video: {error.strerror}') from error
