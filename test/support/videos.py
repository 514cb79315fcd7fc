"""Videos in the codecs and containers that endoscopes, capture cards and editors write."""

import os
from fractions import Fraction

import av
import numpy as np

_BITS = 10
_OPTIONS = {
    'libx264': {'preset': 'veryfast', 'crf': '12'},
    'libsvtav1': {'preset': '11', 'crf': '12'},
}
_INTERLACED = '+ildct+ilme'


def encode(
    path,
    pictures,
    codec='libx264',
    *,
    fps=25,
    pixels='yuv420p',
    slots=None,
    first_field=None,
    options=None,
    prepare=lambda stream: None,
    sound=0,
):
    """`slots` gives each picture's time in periods, and `sound` a sound track's seconds."""
    options = _OPTIONS.get(codec, {}) | (options or {})
    if first_field:
        options |= {'flags': _INTERLACED, 'field_order': {'tff': 'tt', 'bff': 'bb'}[first_field]}
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), 'w') as container:
        stream = container.add_stream(codec, fps, options=options)
        context = stream.codec_context
        context.height, context.width = pictures[0].shape[:2]
        context.pix_fmt, context.time_base = pixels, Fraction(1, fps)
        if codec.startswith(('mpeg', 'wmv')):
            context.qmin = context.qmax = 2
        prepare(stream)
        audio = container.add_stream('mp2', 48_000) if sound else None
        graph = av.filter.Graph()
        graph.link_nodes(
            graph.add_buffer(
                width=context.width,
                height=context.height,
                format='rgb24',
                time_base=Fraction(1, fps),
            ),
            graph.add('setfield', first_field or 'prog'),
            graph.add('scale', f'interl={int(bool(first_field))}'),
            graph.add('format', pixels),
            graph.add('buffersink'),
        ).configure()
        for slot, rgb in zip(slots or range(len(pictures)), pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(rgb, 'rgb24')
            frame.pts = slot
            graph.push(frame)
            container.mux(stream.encode(graph.pull()))
        container.mux(stream.encode(None))
        if audio:
            frame = av.AudioFrame.from_ndarray(np.zeros((1, 96_000 * sound), np.int16))
            frame.sample_rate, frame.pts = 48_000, 0
            container.mux([*audio.encode(frame), *audio.encode(None)])
    # As root, SVT-AV1 leaves its caller at real-time priority, where threads starve each other.
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return path


def trim(source, path, seconds):
    """Copy a video from `seconds` on, as `ffmpeg -ss SECONDS -i SOURCE -c copy` does."""
    with av.open(str(source)) as whole, av.open(str(path), 'w') as part:
        stream = whole.streams.video[0]
        copy, start = part.add_stream_from_template(stream), round(seconds / stream.time_base)
        whole.seek(start, stream=stream)
        for packet in whole.demux(stream):
            if packet.size:
                packet.pts, packet.dts, packet.stream = packet.pts - start, packet.dts - start, copy
                part.mux(packet)
    return path


def zero(path, share, size=4096):
    """Overwrite a block with zeros, as a bad sector does."""
    with path.open('r+b') as file:
        file.seek(int(path.stat().st_size * share))
        file.write(bytes(size))
    return path


def numbered(index):
    """A small noisy picture whose top shows `index` in binary."""
    rgb = np.random.default_rng(index).integers(100, 130, (48, 16 * _BITS, 3), np.uint8)
    rgb[:16] = np.repeat(255 * (index >> np.arange(_BITS) & 1), 16)[:, None]
    return rgb


def number_in(rgb):
    return int((rgb[8, 8::16, 1] > 128) @ (1 << np.arange(_BITS)))
