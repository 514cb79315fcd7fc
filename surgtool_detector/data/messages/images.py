"""`sensor_msgs/Image` and `CompressedImage` to RGB pictures."""

from io import BytesIO
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import MAX_SIDE, Picture


class _Layout(NamedTuple):
    """How an encoding with one plane stores a pixel, and OpenCV's way from there to RGB."""

    channels: int
    sample_bytes: int
    conversion: int | None


_FAMILIES = {
    'rgb': (3, None),
    'bgr': (3, cv2.COLOR_BGR2RGB),
    'rgba': (4, cv2.COLOR_RGBA2RGB),
    'bgra': (4, cv2.COLOR_BGRA2RGB),
    'mono': (1, cv2.COLOR_GRAY2RGB),
    # ROS names a mosaic by its first two rows, OpenCV by its second and third.
    'bayer_rggb': (1, cv2.COLOR_BayerBG2RGB),
    'bayer_bggr': (1, cv2.COLOR_BayerRG2RGB),
    'bayer_gbrg': (1, cv2.COLOR_BayerGR2RGB),
    'bayer_grbg': (1, cv2.COLOR_BayerGB2RGB),
}
_LAYOUTS = {
    f'{family}{bits}': _Layout(channels, bits // 8, conversion)
    for family, (channels, conversion) in _FAMILIES.items()
    for bits in (8, 16)
}
_LAYOUTS |= dict.fromkeys(('yuv422', 'uyvy'), _Layout(2, 1, cv2.COLOR_YUV2RGB_UYVY))
_LAYOUTS |= dict.fromkeys(('yuv422_yuy2', 'yuyv'), _Layout(2, 1, cv2.COLOR_YUV2RGB_YUY2))
# What cv_bridge calls an OpenCV picture that was published with no encoding named.
_LAYOUTS |= {'8uc1': _LAYOUTS['mono8'], '8uc3': _LAYOUTS['bgr8'], '8uc4': _LAYOUTS['bgra8']}

_PLANAR = {'nv12': cv2.COLOR_YUV2RGB_NV12, 'nv21': cv2.COLOR_YUV2RGB_NV21, 'nv24': None}
_BT601 = np.array([[1.164, 0.0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0.0]])
_YUV_TO_RGB = np.column_stack([_BT601, -_BT601 @ (16, 128, 128)])
"""Video-range BT.601, as OpenCV applies it to the subsampled encodings."""
_HOT_PIXELS = 0.01
"""The share of a 16-bit picture that may lie above its camera's range."""


class BitDepth:
    """How many of 16 bits a stream uses. Many cameras leave their 10 or 12 at the low end.

    It never falls, and a few hot pixels don't raise it, so the stream's brightness is steady.
    """

    _bits = 10

    def to_8_bits(self, samples: NDArray[Any]) -> NDArray[np.uint8]:
        """Scale a picture of 16-bit samples. Others are returned as they are."""
        if samples.dtype.itemsize != 2:
            return samples
        samples = np.require(samples, np.uint16, 'A')
        some = np.atleast_3d(samples)[::7, ::7, :3]  # An odd step meets each colour of a mosaic.
        for bits, more in ((10, 12), (12, 16)):
            if self._bits == bits and np.count_nonzero(some >> bits) > _HOT_PIXELS * some.size:
                self._bits = more
        return np.asarray(cv2.convertScaleAbs(samples, alpha=256 / (1 << self._bits)), np.uint8)


def decode_image(msg: Any, depth: BitDepth | None = None) -> Picture:
    """The picture in an `Image` or a `CompressedImage`. `depth` is its stream's.

    For `rgb8` it is a view of the message's data, which may be read-only and have padded rows.
    A message that holds no usable picture raises `SurgtoolError`.
    """
    data, depth = np.frombuffer(msg.data, np.uint8), depth or BitDepth()
    if not data.size:
        raise SurgtoolError('the image has no data')
    if hasattr(msg, 'format'):
        return _decode_compressed(data, msg.format.lower(), depth)
    encoding = msg.encoding.lower()
    if not encoding:
        raise SurgtoolError('the image names no encoding')
    if encoding in _PLANAR:
        return _decode_planar(msg, data, encoding)
    if encoding not in _LAYOUTS:
        raise SurgtoolError(
            f'the encoding {msg.encoding!r} is not a colour, grey, Bayer or YUV picture'
        )
    return _decode_packed(msg, data, _LAYOUTS[encoding], depth)


def decode_file(
    data: NDArray[np.uint8], flags: int = cv2.IMREAD_COLOR, depth: BitDepth | None = None
) -> NDArray[Any]:
    """The bytes of a JPEG, PNG or the like, as `cv2.imdecode` gives them: 8 bits, in BGR order."""
    try:
        with Image.open(BytesIO(data.data)) as header:
            check_size(*header.size)
    except Image.DecompressionBombError as error:
        raise SurgtoolError(f'the picture is over {MAX_SIDE} pixels a side') from error
    except (OSError, ValueError) as error:
        raise SurgtoolError('the data is not a JPEG, PNG or other known picture') from error
    pixels = cv2.imdecode(data, flags | cv2.IMREAD_ANYDEPTH)
    if pixels is not None and pixels.dtype not in (np.uint8, np.uint16):
        pixels = cv2.imdecode(data, flags)
    if pixels is None:
        raise SurgtoolError(f'the {header.format} data is broken or cut short')
    return (depth or BitDepth()).to_8_bits(pixels)


def check_size(width: int, height: int) -> None:
    """Refuse a picture that has no pixels, or too many."""
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE):
        raise SurgtoolError(
            f'the picture is {width}x{height}; each side must be 1 to {MAX_SIDE} pixels'
        )


def _decode_compressed(data: NDArray[np.uint8], form: str, depth: BitDepth) -> Picture:
    """`form` reads like `rgb8; jpeg compressed bgr8`: the camera's encoding, then the payload's."""
    if 'compresseddepth' in form:
        raise SurgtoolError('the image is a compressed depth map, not a picture')
    pixels = decode_file(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION, depth)
    if pixels.ndim == 3:
        return pixels if 'compressed rgb' in form else _convert(pixels, cv2.COLOR_BGR2RGB)
    camera = form.partition(';')[0].strip()
    is_mosaic = camera.startswith('bayer') and camera in _LAYOUTS
    return _convert(pixels, _LAYOUTS[camera if is_mosaic else 'mono8'].conversion)


def _decode_packed(msg: Any, data: NDArray[np.uint8], layout: _Layout, depth: BitDepth) -> Picture:
    check_size(msg.width, msg.height)
    if layout.channels == 2 and msg.width % 2:
        raise SurgtoolError(f'{msg.encoding} needs an even width, not {msg.width}')
    rows = _rows(data, msg.height, msg.step, msg.width * layout.channels * layout.sample_bytes)
    if layout.sample_bytes == 2:
        rows = rows.view('>u2' if msg.is_bigendian else '<u2')
    pixels = depth.to_8_bits(rows.reshape(msg.height, msg.width, layout.channels))
    return _convert(pixels, layout.conversion)


def _decode_planar(msg: Any, data: NDArray[np.uint8], encoding: str) -> Picture:
    """A plane of Y, then one of interleaved chroma."""
    width, height, step = msg.width, msg.height, msg.step
    halves = 6 if encoding == 'nv24' else 3  # The size of both planes, in halves of the first.
    if data.size == step * height:  # This publisher counts the chroma into `step` or `height`.
        if step * 2 == width * halves:
            step = width
        elif height * 2 % halves == 0:
            height = height * 2 // halves
    check_size(width, height)
    if encoding != 'nv24':
        if width % 2 or height % 2:
            raise SurgtoolError(f'{encoding} needs an even size, not {width}x{height}')
        return _convert(_rows(data, height * 3 // 2, step, width), _PLANAR[encoding])
    luma = _rows(data, height * 3, step, width)[:height]
    chroma = _rows(data[step * height :], height, step * 2, width * 2).reshape(height, width, 2)
    return np.asarray(cv2.transform(np.dstack([luma, chroma]), _YUV_TO_RGB), np.uint8)


def _rows(data: NDArray[np.uint8], count: int, step: int, used: int) -> NDArray[np.uint8]:
    """A view of the first `used` bytes of `count` rows that start `step` bytes apart."""
    if step < used:
        raise SurgtoolError(f"the image's step is {step}, but a row needs {used} bytes")
    if data.size < count * step:
        raise SurgtoolError(f'the image has {data.size} bytes of data, but needs {count * step}')
    return data[: count * step].reshape(count, step)[:, :used]


def _convert(pixels: NDArray[np.uint8], conversion: int | None) -> Picture:
    return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion), np.uint8)
