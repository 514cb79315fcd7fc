"""A video file."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from statistics import median

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.data.messages.images import check_size
from surgtool_detector.data.sources.base import DEFAULT_FPS, Entry, Source, stamp_at
from surgtool_detector.data.video.decoder import Decoder
from surgtool_detector.data.video.packets import open_video, unreadable
from surgtool_detector.data.video.pictures import RgbConverter, deinterlaced

log = logging.getLogger(__name__)

_HIGHEST_FPS = 1000
"""A container that states more is giving its clock's rate, not the camera's."""
_FRAMES_FOR_RATE = 6
_RATE_TOLERANCE = 0.1
"""The share by which a stated rate may differ from that of the first frames."""


class VideoSource(Source):
    """Any video that FFmpeg reads. It never seeks, because seeking misses frames in some."""

    has_one_size = True

    def __init__(self, path: Path) -> None:
        self.path = path
        with open_video(path) as demuxer:
            stream = demuxer.stream
            stated = [float(rate or 0) for rate in (stream.average_rate, stream.guessed_rate)]
            stated = [rate for rate in stated if 0 < rate < _HIGHEST_FPS]
            period = 1 / (stated[-1] if stated else DEFAULT_FPS)
            first = list(islice(Decoder(demuxer, period).frames(), _FRAMES_FOR_RATE))
            if not first:
                raise SurgtoolError(f'{path}: {unreadable(path)}')
            with located(path):
                check_size(first[0].frame.width, first[0].frame.height)
            steps = [after.seconds - before.seconds for before, after in pairwise(first)]
            self.fps = _usual_rate(1 / median(steps or [period]), stated)
            self._listed = demuxer.listed_frames(self.fps)
            self.count = self._listed or round(demuxer.duration * self.fps) or None
            self._converter = partial(RgbConverter, first[0].frame)
            aspect = float(stream.sample_aspect_ratio or 1)
            self.pixel_aspect = 1 / aspect if self._converter().transposes else aspect

    def _entries(self) -> Iterator[Entry]:
        to_rgb, read, last = self._converter(), 0, -1
        with open_video(self.path) as demuxer:
            decoder = Decoder(demuxer, 1 / self.fps)
            for number, seconds, frame in deinterlaced(decoder.frames(), demuxer.stream):
                lost, read, last = number - last - 1, read + 1, number
                self.unsure_from = decoder.unsure_from
                yield Entry(partial(to_rgb, frame), stamp_at(seconds), lost_before=lost)
        self.cut_short = demuxer.cut_short
        if self.unsure_from is not None:
            log.warning(
                f'{self.path} is damaged near frame {self.unsure_from}, and its format does not '
                f'tell how many frames are lost: read {read}, and from there on their numbers and '
                'times may be too low'
            )
        elif self.cut_short:
            share = f'{read} of its {self.count}' if (self.count or 0) > read else read
            log.warning(f'{self.path} is cut short or was never closed: read {share} frames')
        elif decoder.damaged_from is None:
            self.count = last + 1
        else:
            self.count = max(self._listed, last + 1)
            log.warning(
                f'{self.path} is damaged near frame {decoder.damaged_from}: read {read} of its '
                f'{self.count} frames, and those from there to the next keyframe may be smeared'
            )


def _usual_rate(measured: float, stated: list[float]) -> float:
    """Return the stated rate, which is the more exact, unless pauses or fields distort it."""
    fitting = [rate for rate in stated if abs(rate / measured - 1) < _RATE_TOLERANCE]
    return fitting[-1] if fitting else min(measured, _HIGHEST_FPS)
