"""The one decoder for the node's and the bags' images."""

from array import array
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import noise

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import MAX_SIDE
from surgtool_detector.data.messages.images import BitDepth, decode_image
from surgtool_detector.data.sources import open_source

RED, BLUE = (255, 0, 0), (0, 0, 255)
PICTURE = noise(0, (8, 6))


def image(pixels, encoding, **fields):
    usual = {
        'height': pixels.shape[0],
        'width': pixels.shape[1],
        'step': pixels[0].nbytes,
        'is_bigendian': 0,
        'data': array('B', pixels.tobytes()),
    }
    return SimpleNamespace(encoding=encoding, **usual | fields)


def compressed(pixels, suffix, form):
    return SimpleNamespace(format=form, data=cv2.imencode(suffix, pixels)[1].tobytes())


def assert_colour(picture, colour, shape=(6, 8, 3)):
    assert picture.shape == shape
    assert np.abs(picture.astype(int) - colour).max() <= 3


@pytest.mark.parametrize('order', ['rgb', 'bgr', 'rgba', 'bgra'])
@pytest.mark.parametrize(('bits', 'kind'), [(8, 'u1'), (16, '<u2'), (16, '>u2')])
def test_every_channel_order_and_depth_gives_the_same_picture(order, bits, kind):
    with_alpha_0 = np.dstack([PICTURE, np.zeros((6, 8), np.uint8)]).astype(int)
    pixels = with_alpha_0[..., ['rgba'.index(channel) for channel in order]]
    pixels = (pixels * 256 + 7 if bits == 16 else pixels).astype(kind)
    message = image(pixels, f'{order}{bits}', is_bigendian=kind[0] == '>')
    assert np.array_equal(decode_image(message), PICTURE)


def test_rgb8_is_not_copied():
    message = image(PICTURE, 'rgb8')
    assert np.shares_memory(decode_image(message), np.frombuffer(message.data, np.uint8))


def test_grey_and_opencv_encodings():
    assert_colour(decode_image(image(np.full((6, 8), 90, 'u1'), 'mono8')), 90)
    assert_colour(decode_image(image(np.full((6, 8), 90 * 256, '<u2'), 'mono16')), 90)
    assert np.array_equal(decode_image(image(PICTURE[..., ::-1], '8UC3')), PICTURE)


@pytest.mark.parametrize(
    ('encoding', 'pair'),
    [
        ('yuv422', (90, 81, 240, 81)),
        ('uyvy', (90, 81, 240, 81)),
        ('yuv422_yuy2', (81, 90, 81, 240)),
        ('yuyv', (81, 90, 81, 240)),
    ],
)
def test_packed_yuv_red(encoding, pair):
    pixels = np.tile(np.array(pair, np.uint8), 24).reshape(6, 8, 2)
    assert_colour(decode_image(image(pixels, encoding)), RED)


@pytest.mark.parametrize(
    ('encoding', 'chroma', 'rows'),
    [('nv12', (90, 240), 3), ('nv21', (240, 90), 3), ('nv24', (90, 240), 12)],
)
def test_planar_yuv_red_however_the_publisher_counts(encoding, chroma, rows):
    planes = np.vstack([np.full((6, 8), 81), np.tile(chroma, (rows, 4))]).astype(np.uint8)
    for fields in ({'height': 6}, {}, {'height': 6, 'step': planes.size // 6}):
        assert_colour(decode_image(image(planes, encoding, **fields)), RED)
    with pytest.raises(SurgtoolError, match='bytes of data'):
        decode_image(image(planes, encoding, height=6, data=planes.tobytes()[:-1]))


@pytest.mark.parametrize('pattern', ['rggb', 'bggr', 'gbrg', 'grbg'])
@pytest.mark.parametrize(('channel', 'colour'), [('r', RED), ('b', BLUE)])
def test_bayer_patterns(pattern, channel, colour):
    row, column = divmod(pattern.index(channel), 2)
    mosaic = np.zeros((6, 8), np.uint8)
    mosaic[row::2, column::2] = 255
    assert_colour(decode_image(image(mosaic, f'bayer_{pattern}8')), colour)
    assert_colour(decode_image(image(mosaic.astype('<u2') << 8, f'bayer_{pattern}16')), colour)
    form = f'bayer_{pattern}8; png compressed '
    assert_colour(decode_image(compressed(mosaic, '.png', form)), colour)


def test_padded_rows():
    rgb = noise(1, (854, 480))
    rows = np.full((480, 2564), 255, np.uint8)
    rows[:, :2562] = rgb[..., ::-1].reshape(480, -1)
    assert np.array_equal(decode_image(image(rows, 'bgr8', width=854)), rgb)


@pytest.mark.parametrize(
    'form', ['rgb8; jpeg compressed bgr8', 'bgr8; jpeg compressed bgr8', 'jpg']
)
def test_the_first_word_of_a_format_is_not_the_payloads_order(form):
    assert_colour(decode_image(compressed(np.full((6, 8, 3), BLUE, 'u1'), '.jpg', form)), RED)


JPEG = compressed(noise(2), '.jpg', 'jpeg').data


@pytest.mark.parametrize(
    ('message', 'reason'),
    [
        (image(PICTURE, 'rgb8', data=b''), 'no data'),
        (image(PICTURE, 'rgb8', data=bytes(143)), '143 bytes of data, but needs 144'),
        (image(PICTURE, 'rgb8', width=0), '0x6'),
        (image(PICTURE, 'rgb8', step=23), 'step is 23, but a row needs 24'),
        (image(PICTURE, ''), 'no encoding'),
        (image(np.zeros((6, 8), 'f4'), '32FC1'), "'32FC1' is not a colour"),
        (image(np.zeros((6, 7, 2), 'u1'), 'yuyv'), 'even width'),
        (image(PICTURE, 'rgb8', width=2**31, height=2**31), f'1 to {MAX_SIDE}'),
        (compressed(np.zeros((1, MAX_SIDE + 1), 'u1'), '.png', 'png'), f'1 to {MAX_SIDE}'),
        (compressed(PICTURE, '.png', '16UC1; compressedDepth png'), 'depth'),
        (SimpleNamespace(format='jpeg', data=b'not a picture'), 'not a JPEG'),
        (SimpleNamespace(format='jpeg', data=JPEG[: len(JPEG) // 2]), 'broken or cut short'),
    ],
)
def test_a_bad_frame_is_refused_with_its_reason(message, reason):
    with pytest.raises(SurgtoolError, match=reason):
        decode_image(message)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(['rgb8', 'bgra16', 'mono8', 'bayer_rggb8', 'uyvy', 'nv12', 'nv24']),
    *[st.integers(0, 6)] * 2,
    st.integers(0, 24),
    st.sampled_from([1, 1.5, 3]),
    st.sampled_from([-1, 0, 0, 1]),
)
def test_any_fields_give_a_picture_or_a_reason(encoding, width, height, step, planes, extra):
    data = bytes(max(0, int(step * height * planes) + extra))
    message = image(PICTURE, encoding, width=width, height=height, step=step, data=data)
    try:
        picture = decode_image(message)
    except SurgtoolError as error:
        assert len(str(error).splitlines()) == 1
    else:
        assert picture.shape[1:] == (width, 3) and picture.dtype == np.uint8


@pytest.mark.parametrize('bits', [10, 12])
def test_fewer_bits_at_the_low_end_of_16_are_not_read_as_black(bits):
    pixels = np.arange(0, 256, 16).reshape(2, 8)
    decoded = decode_image(image((pixels << bits - 8).astype('<u2'), 'mono16'))
    np.testing.assert_array_equal(decoded[..., 0], pixels)


@pytest.mark.parametrize('form', ['raw', 'png'])
def test_a_streams_brightness_outlasts_a_hot_pixel_and_a_dark_frame(form):
    def level(value, hot):
        pixels = np.full((120, 160), value, '<u2')
        pixels[0, 0] = hot
        message = image(pixels, 'mono16') if form == 'raw' else compressed(pixels, '.png', 'png')
        return decode_image(message, depth)[60, 80, 0]

    depth = BitDepth()
    assert [level(800, hot) for hot in (1023, 1024, 65535)] == [200] * 3
    depth = BitDepth()
    assert [level(value, 0) for value in (3200, 800, 3200)] == [200, 50, 200]


def test_12_bits_in_16_bit_files_have_one_brightness(tmp_path):
    for index, value in enumerate((3200, 800)):
        cv2.imwrite(str(tmp_path / f'{index}.png'), np.full((6, 8, 3), value, np.uint16))
    frames = open_source(tmp_path, stream=True).frames()
    assert [frame.rgb.max() for frame in frames] == [200, 50]
