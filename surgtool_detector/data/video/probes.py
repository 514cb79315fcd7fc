"""Damage that FFmpeg's demuxers pass over in silence, found in the file's own bytes.

A probe is shown each two video packets that follow each other, and says whether any may be lost
between them. None may object to an intact file, even one that pauses.
"""

import re
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

Read: TypeAlias = Callable[[int, int], bytes]
"""Gives the file's bytes from a start to an end."""
Probe: TypeAlias = Callable[[Read, Any, Any], bool]

_RIFF_HEADER = 8
_KLV_KEY, _KLV_PREFIX = 16, b'\x06\x0e\x2b\x34'
_TS_LAYOUTS = (188, 0), (192, 0), (192, 4), (204, 0)
"""The size of a transport packet, and the place of its sync byte."""
_ASF_REACH = 1 << 17
"""Bytes. A frame's header lies within this of where FFmpeg places it."""
_OGG_HEADER = 27
_MIRRORED = bytes(int(f'{byte:08b}'[::-1], 2) for byte in range(256))
_ZEROS = bytes(8)


def broken_riff(read: Read, before: Any, after: Any) -> bool:
    """AVI's chunks follow each other, each with a name in ASCII and its size."""
    place, end = before.pos - _RIFF_HEADER, after.pos - _RIFF_HEADER
    while place < end:
        header = read(place, place + _RIFF_HEADER)
        if not re.match(rb'[\w ]{4}', header):
            return place > before.pos  # Or else it was no chunk to begin with, as with DV.
        size = 4 if header[:4] in (b'RIFF', b'LIST') else int.from_bytes(header[4:], 'little')
        place += _RIFF_HEADER + size + size % 2
    return place > end


def broken_klv(read: Read, before: Any, after: Any) -> bool:
    """MXF's items follow each other, each with a key and its size in BER."""
    place = before.pos
    while place < after.pos:
        header = read(place, place + _KLV_KEY + 9)
        if not header.startswith(_KLV_PREFIX):
            return place > before.pos  # Or else one item holds the whole clip.
        first, rest = header[_KLV_KEY], header[_KLV_KEY + 1 :]
        digits = max(0, first - 0x80)
        place += _KLV_KEY + 1 + digits + (int.from_bytes(rest[:digits], 'big') if digits else first)
    return False


def lost_sync(read: Read, before: Any, after: Any) -> bool:
    """Each of a transport stream's packets has the same sync byte."""
    between = read(before.pos, after.pos)
    return all(between[at::size].strip(b'\x47') for size, at in _TS_LAYOUTS)


def skipped_object(read: Read, before: Any, after: Any) -> bool:
    """ASF numbers each stream's frames, modulo 256. They are looked up where the time jumps."""
    if before.dts is None or after.dts is None:
        return False
    if (after.dts - before.dts) * after.time_base * (after.stream.guessed_rate or 1000) < 1.5:
        return False
    between = read(before.pos, after.pos + _ASF_REACH)

    def numbers(packet: Any) -> list[int]:
        # The stream with its keyframe bit, the number, an offset of 0, a length, the frame's size.
        streams = re.escape(bytes([packet.stream.id, packet.stream.id | 0x80]))
        size = re.escape(packet.size.to_bytes(4, 'little'))
        found = re.findall(b'[%b](.)\0\0\0\0.%b' % (streams, size), between, re.DOTALL)
        return [each[0] for each in found]

    steps = {(second - first) % 256 for first in numbers(before) for second in numbers(after)}
    return bool(steps) and 1 not in steps


def zeroed(_read: Read, _before: Any, after: Any) -> bool:
    """In a raw MPEG stream, a run of zeros can only lead to a start code."""
    data = bytes(after)
    return _ZEROS in data and re.search(_ZEROS + rb'[^\x00\x01]', data) is not None


def bad_page(read: Read, before: Any, after: Any) -> bool:
    """Ogg's pages have checksums."""
    pages = read(before.pos, after.pos)
    while pages:
        if not pages.startswith(b'OggS') or len(pages) <= _OGG_HEADER:
            return True
        body = _OGG_HEADER + pages[_OGG_HEADER - 1]
        end = body + sum(pages[_OGG_HEADER:body])
        page, pages = pages[:end].translate(_MIRRORED), pages[end:]
        # It is zlib's checksum with the bits in the other order, and with none inverted.
        found = zlib.crc32(page[:22] + bytes(4) + page[26:], 0xFFFFFFFF) ^ 0xFFFFFFFF
        if found.to_bytes(4, 'big') != page[22:26]:
            return True
    return False


PROBES: dict[str, Probe] = {
    'asf': skipped_object,
    'avi': broken_riff,
    'mpegts': lost_sync,
    'mxf': broken_klv,
    'ogg': bad_page,
    **dict.fromkeys(('h264', 'hevc', 'm4v', 'mpegvideo'), zeroed),
}
"""By FFmpeg's name for the container."""
