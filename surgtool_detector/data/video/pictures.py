"""From decoded frames to upright, progressive RGB pictures."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, groupby
from typing import Any

import av
import cv2
import numpy as np
from av.filter import Graph
from av.video.reformatter import VideoReformatter

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Picture
from surgtool_detector.data.video.decoder import Decoded

_PARITIES = {2: 'tff', 3: 'bff', 4: 'tff', 5: 'bff'}
"""The earlier field, by FFmpeg's `AVFieldOrder`."""


def deinterlaced(frames: Iterable[Decoded], stream: Any) -> Iterator[Decoded]:
    """Yield each frame, and for an interlaced one the whole picture at its first field's moment.

    A frame is interlaced if its codec or its container says so.
    """
    stated = _PARITIES.get(getattr(stream.codec_context, 'field_order', 0))

    def layout(each: Decoded) -> tuple[str | None, int, int, str]:
        frame = each.frame
        parity = 'auto' if frame.interlaced_frame else stated
        return parity, frame.width, frame.height, frame.format.name

    for (parity, width, height, pixels), run in groupby(frames, layout):
        if parity is None:
            yield from run
            continue
        graph = Graph()
        graph.link_nodes(
            graph.add_buffer(width=width, height=height, format=pixels, time_base=Fraction(1)),
            graph.add('bwdif', f'mode=send_frame:parity={parity}'),
            graph.add('buffersink'),
        ).configure()
        yield from _filtered(graph, run)


def _filtered(graph: Any, frames: Iterable[Decoded]) -> Iterator[Decoded]:
    """Pass frames through a filter that gives one for each, one frame late."""
    waiting: deque[Decoded] = deque()
    for each in chain(frames, [None]):
        if each:
            each.frame.pts = each.number
            waiting.append(each)
        graph.push(each and each.frame)
        if len(waiting) > 1 or not each:
            yield waiting.popleft()._replace(frame=graph.pull())


class RgbConverter:
    """Gives a video's frames the size of its first, turned and mirrored as a player shows them."""

    def __init__(self, first: Any) -> None:
        self._size = first.width, first.height
        self._reformatter = VideoReformatter()
        matrix = first.side_data.get('DISPLAYMATRIX')
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        self.transposes = abs(b) > abs(a)
        across, down = (c, b) if self.transposes else (a, d)
        self._flips = [code for code, factor in ((1, across), (0, down)) if factor < 0]

    def __call__(self, frame: Any) -> Picture:
        try:
            rgb: Any = self._reformatter.reformat(frame, *self._size, 'rgb24').to_ndarray()
        except av.FFmpegError as error:
            raise SurgtoolError(f'its {frame.format.name} pixels cannot be made RGB') from error
        if self.transposes:
            rgb = cv2.transpose(rgb)
        for code in self._flips:
            rgb = cv2.flip(rgb, code)
        return np.ascontiguousarray(rgb)
