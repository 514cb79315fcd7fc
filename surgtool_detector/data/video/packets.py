"""A video file's packets, and the signs in them that some are lost."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import av

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.data.messages.images import check_size
from surgtool_detector.data.video.probes import PROBES

# PyAV 17, the last for Python 3.10, would refuse a file whose title is not UTF-8.
_OPEN: dict[str, Any] = {'metadata_errors': 'ignore'} if av.__version__.startswith('17.') else {}
_TIGHTLY_PACKED = ('matroska', 'flv')
_MAX_OVERHEAD = 256
"""The most bytes between two packets of such a container, if it is intact."""
_MIN_READ = 0.9
"""The least share of an intact fragmented MP4 that lies before the end of its last packet."""
_END_TOLERANCE = 0.25
"""Seconds by which an intact file's packets may fall short of its stated length."""
_CLOCK_RESET = 0.25
"""Seconds. A longer step back in time starts a new clock."""
_UNSTATED_LENGTH = av.format.Flags.no_timestamps.value | av.format.Flags.ts_discont.value
_UNTIMED = ('avi', 'mxf', 'ogg')
"""Their packets have no stamps of their own, so only an index could tell how many are lost."""
_MIN_INDEXED = 0.9
"""The least share of an AVI's frames that its index covers, if it has one."""


class Demuxer:
    """One pass over the first video stream of an open file."""

    def __init__(self, container: Any, file: BinaryIO) -> None:
        self._container, self._file = container, file
        covers = av.stream.Disposition.attached_pic
        streams = [s for s in container.streams.video if not s.disposition & covers]
        if not streams or streams[0].codec_context is None:
            raise SurgtoolError('it holds no video that can be decoded')
        self.stream = streams[0]
        self.kind = container.format.name.partition(',')[0]
        """FFmpeg's name for the container. MP4 is `mov`."""
        self.duration = (container.duration or 0) / av.time_base
        """The seconds of its longest stream, or 0 if it states none."""
        if self.kind == 'avi' and self.stream.frames > container.size:
            self.duration = 0  # A recorder that cannot seek leaves a huge number as a placeholder.
        self.losses = 0
        """How often so far the demuxer has met bytes that it could not read."""
        self.is_raw = bool(container.format.flags & av.format.Flags.no_timestamps.value)
        """Whether it is a codec's bare stream, in which only the frames themselves are counted."""
        self.lost_count = False
        """Whether an unknown number of packets is lost so far."""
        self.cut_short = False
        """Whether the file ends before it says that it does. Known once it has been read."""
        self._seconds, self._bytes = 0.0, 0  # How far the packets of all streams have reached.

    def listed_frames(self, fps: float) -> int:
        """Return the number of frames that the file lists, or 0 if its kind lists none."""
        if self.kind == 'mov':  # A trimmed file keeps frames that are only there to be referred to.
            return sum(not entry.is_discard for entry in self.stream.index_entries)
        if self.kind == 'avi' and self.duration:
            return round(self.stream.frames * _tick(self.stream) * fps)
        return 0

    def packets(self) -> Iterator[Any]:
        """Yield the video's packets in the order of decoding, on a clock that never goes back."""
        count = shift = 0
        before = None
        for packet in self._all_packets():
            if packet.stream.index != self.stream.index:
                continue
            self.losses += packet.is_corrupt
            if packet.dts is not None:
                if self.kind == 'avi' and (lost := self._indexed_slot(packet) - packet.dts) > shift:
                    shift, self.losses = lost, self.losses + 1
                if before and (before.dts - packet.dts - shift) * _tick(packet) > _CLOCK_RESET:
                    shift = before.dts + (before.duration or 1) - packet.dts  # Files were joined.
                packet.dts += shift
                before = packet
            if packet.pts is not None:
                packet.pts += shift
            count += 1
            yield packet
        self.cut_short = self._ends_early(count, before.dts + 1 if before else 0)

    def _all_packets(self) -> Iterator[Any]:
        try:
            for packet in filter(lambda packet: packet.size, self._probed(self._container.demux())):
                if packet.pts is not None:
                    end = (packet.pts + (packet.duration or 0)) * _tick(packet)
                    self._seconds = max(self._seconds, end)
                if packet.pos is not None:
                    if self._bytes and self.kind in _TIGHTLY_PACKED:
                        self.losses += packet.pos - self._bytes > _MAX_OVERHEAD
                    self._bytes = max(self._bytes, packet.pos) + packet.size
                yield packet
        except av.FFmpegError:
            self.losses += 1

    def _probed(self, packets: Iterator[Any]) -> Iterator[Any]:
        """Pass all packets on, and count the losses that only the file's bytes show."""
        probe, before = None if self._is_indexed_avi() else PROBES.get(self.kind), None
        for packet in packets:
            if probe and packet.stream.index == self.stream.index and packet.pos is not None:
                is_later = before is not None and before.pos <= packet.pos
                if is_later and probe(self._read, before, packet):
                    self.losses, self.lost_count = self.losses + 1, self.kind in _UNTIMED
                before = packet
            yield packet

    def _is_indexed_avi(self) -> bool:
        entries = self.stream.index_entries
        if self.kind != 'avi' or not len(entries):
            return False
        return 0 < _MIN_INDEXED * self.stream.frames <= entries[len(entries) - 1].timestamp + 1

    def _read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(end - start)

    def _indexed_slot(self, packet: Any) -> int:
        """AVI has no stamps: FFmpeg counts the frames it finds, but the index counts them all."""
        entries = self.stream.index_entries
        place = bisect_right(entries, packet.pos or 0, key=lambda entry: entry.pos)
        return entries[place - 1].timestamp if place else 0

    def _ends_early(self, packets: int, slots: int) -> bool:
        stream = self.stream
        if self.kind == 'mov' and not stream.frames:
            return self._bytes < _MIN_READ * self._container.size - _MAX_OVERHEAD
        if self.kind == 'mov':
            return packets < len(stream.index_entries)
        if self.kind == 'avi':
            missing = (stream.frames - slots) * _tick(stream)
            return not stream.frames or missing > (0 if self.losses else _END_TOLERANCE)
        if self._container.format.flags & _UNSTATED_LENGTH:
            return False
        if not self.duration:
            return self.kind == 'matroska'  # Its recorder never closed it.
        return self.duration - self._seconds > _END_TOLERANCE


@contextmanager
def open_video(path: Path) -> Iterator[Demuxer]:
    """Yield the file's demuxer, or raise an error that names the likely fault."""
    try:
        # An absolute path, so that FFmpeg takes no name with a colon in it for a URL.
        container = av.open(str(path.absolute()), **_OPEN)
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, PermissionError) else unreadable(path)
        raise SurgtoolError(f'{path}: {cause}') from error
    with container, path.open('rb') as file:
        with located(path):
            demuxer = Demuxer(container, file)
            codec = demuxer.stream.codec_context
            if codec.width or codec.height:
                check_size(codec.width, codec.height)
        try:
            yield demuxer
        except av.FFmpegError as error:
            raise SurgtoolError(f'{path}: cannot be decoded: {error.strerror}') from error


def unreadable(path: Path) -> str:
    """Return the likely reason why a file gives no frame."""
    if path.suffix == '.bag':
        return 'a ROS 1 bag; convert it with rosbags-convert'
    if path.suffix.lower() in ('.mp4', '.mov'):
        return 'not a readable video; if it was cut short, it lacks the index that MP4 writes last'
    return 'not a readable video, image or rosbag'


def _tick(timed: Any) -> float:
    return float(timed.time_base)
