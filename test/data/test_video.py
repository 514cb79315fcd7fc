"""Videos as endoscopes, capture cards and editors leave them."""

import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from recordings import cut, write_image
from videos import encode, number_in, numbered, trim, zero

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.data.labels import labelled_pictures
from surgtool_detector.data.sources import open_source, video_writer

NUMBERED = [numbered(index) for index in range(600)]
CONTAINERS = [
    ('a.mp4', 'libx264'),
    ('a.mkv', 'libx264'),
    ('a.ts', 'libx264'),
    ('a.avi', 'libx264'),
    ('a.avi', 'mpeg4'),
    ('a.mpg', 'mpeg2video'),
]
PROBED = [('a.wmv', 'wmv2'), ('a.m2ts', 'libx264')]
COLOUR = (200, 80, 40)


def bar(moment):
    """A bar on tissue, which moves 8 pixels from one field to the next."""
    rgb = np.full((576, 720, 3), COLOUR, np.uint8)
    rgb[200:400, 96 + 8 * moment : 160 + 8 * moment] = 255
    return rgb


def woven(index, first_field):
    rgb, late = bar(2 * index), slice(first_field == 'tff', None, 2)
    rgb[late] = bar(2 * index + 1)[late]
    return rgb


def labelled(path, index):
    return list(labelled_pictures([LabelledFrame(path, index, ())]))


@pytest.mark.parametrize(
    ('name', 'codec', 'pixels', 'first_field'),
    [
        ('a.mp4', 'libx264', 'yuv420p', 'tff'),
        ('a.ts', 'libx264', 'yuv420p', 'bff'),
        ('a.mpg', 'mpeg2video', 'yuv420p', 'tff'),
        ('a.dv', 'dvvideo', 'yuv420p', 'bff'),
        ('a.mov', 'prores_ks', 'yuv422p10le', 'tff'),
        ('a.mkv', 'ffv1', 'yuv422p', 'bff'),
        ('a.mov', 'rawvideo', 'uyvy422', 'tff'),
        ('a.mov', 'v210', 'yuv422p10le', 'bff'),
    ],
)
def test_interlaced_video_shows_its_first_field_with_no_combing(
    tmp_path, caplog, name, codec, pixels, first_field
):
    if codec == 'v210' and av.__version__.startswith('17.'):
        pytest.skip('this PyAV does not tell what only the container says')
    pictures = [woven(index, first_field) for index in range(4)]
    path = encode(tmp_path / name, pictures, codec, pixels=pixels, first_field=first_field)
    frames = list(open_source(path).frames())
    assert [frame.stamp_ns for frame in frames] == [10**9 + i * 40_000_000 for i in range(4)]
    for frame in frames:
        error = np.abs(frame.rgb.astype(int) - bar(2 * frame.index))
        assert error[210:390, :, 1].max() < 70 and error.mean() < 3
    assert not caplog.text


@pytest.mark.parametrize(
    ('codec', 'pixels', 'options'),
    [
        ('libsvtav1', 'yuv420p', {}),
        ('libx264', 'yuv420p10le', {}),
        ('libx264', 'yuv420p10le', {'x264-params': 'transfer=arib-std-b67:colorprim=bt2020'}),
        ('mjpeg', 'yuvj420p', {}),
    ],
)
def test_av1_ten_bits_and_full_range_keep_their_colours(tmp_path, codec, pixels, options):
    path = encode(
        tmp_path / 'a.mkv', [bar(0)[:128, :96]] * 2, codec, pixels=pixels, options=options
    )
    colours = [frame.rgb[9, 9] for frame in open_source(path).frames()]
    assert len(colours) == 2 and np.allclose(colours, COLOUR, atol=4)


def test_hd_colours_follow_the_files_matrix(tmp_path):
    tagged = {'x264-params': 'colormatrix=bt709'}
    path = encode(tmp_path / 'a.mp4', [bar(0)[:64, :64]], options=tagged)
    # BT.709's reading of the Y, Cb and Cr that BT.601 gives for the colour.
    assert np.allclose(next(open_source(path).frames()).rgb[9, 9], (211, 89, 37), atol=4)


@pytest.mark.parametrize('mirrored', [False, True])
@pytest.mark.parametrize('turns', range(4))
def test_a_video_is_turned_as_a_player_shows_it(tmp_path, turns, mirrored):
    def prepare(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    source = open_source(encode(tmp_path / 'a.mp4', NUMBERED[5:6], prepare=prepare))
    shown = np.rot90(NUMBERED[5], turns)[:, :: -1 if mirrored else 1]
    assert np.abs(next(source.frames()).rgb.astype(int) - shown).mean() < 8
    assert source.pixel_aspect == pytest.approx(3 / 4 if turns % 2 else 4 / 3)


@pytest.mark.parametrize(('name', 'codec'), [*CONTAINERS, ('a.h264', 'libx264')])
def test_an_intact_video_is_numbered_as_opencv_numbers_it(tmp_path, caplog, name, codec):
    path = encode(tmp_path / name, NUMBERED[:40], codec, options={'bf': '2'})
    capture = cv2.VideoCapture(str(path))
    theirs = [number_in(capture.read()[1]) for _ in range(40)]
    frames = list(open_source(path).frames())
    assert [(frame.index, number_in(frame.rgb)) for frame in frames] == list(enumerate(theirs))
    assert np.allclose(np.diff([frame.stamp_ns for frame in frames]), 40e6)
    assert not caplog.text


@pytest.mark.parametrize(('name', 'codec'), [*CONTAINERS[:3], CONTAINERS[4], *PROBED])
def test_a_pause_moves_the_time_but_not_the_numbers(tmp_path, caplog, name, codec):
    slots = [*range(15), *range(45, 60)]
    source = open_source(encode(tmp_path / name, NUMBERED[:30], codec, fps=30, slots=slots))
    frames = list(source.frames())
    assert [frame.index for frame in frames] == list(range(30))
    assert np.allclose([f.stamp_ns / 1e9 - 1 for f in frames], np.divide(slots, 30), atol=1e-3)
    assert source.fps == 30 and not caplog.text


def test_a_trimmed_file_and_one_whose_sound_is_longer_are_whole(tmp_path, caplog):
    whole = encode(tmp_path / 'a.mp4', NUMBERED[:50], options={'g': '25', 'sc_threshold': '0'})
    trimmed = trim(whole, tmp_path / 'trimmed.mp4', 1.2)
    for path, first in ((trimmed, 30), (encode(tmp_path / 'a.mkv', NUMBERED[:20], sound=3), 0)):
        numbers = {frame.index: number_in(frame.rgb) for frame in open_source(path).frames()}
        assert numbers == {index: first + index for index in range(20)}
        with pytest.raises(SurgtoolError, match='frame 20 is labelled, but its frames are 0 to 19'):
            labelled(path, 20)
    assert not caplog.text


def test_a_stream_joined_between_keyframes_starts_at_its_first_picture(tmp_path, caplog):
    path = encode(tmp_path / 'a.ts', NUMBERED[:60], options={'g': '20', 'sc_threshold': '0'})
    path.write_bytes(path.read_bytes()[188 * 100 :])
    numbers = {frame.index: number_in(frame.rgb) for frame in open_source(path).frames()}
    assert numbers == {index: 20 + index for index in range(40)} and not caplog.text


@pytest.mark.parametrize(('name', 'codec'), [*CONTAINERS, ('a.mp4', 'libsvtav1')])
def test_damage_costs_only_the_damaged_frames(tmp_path, caplog, name, codec):
    path = encode(tmp_path / name, NUMBERED, codec, options={'g': '12'})
    intact = {frame.index: frame.stamp_ns for frame in open_source(path).frames()}
    frames = list(open_source(zero(path, 0.1)).frames())
    assert len(frames) >= 570 and frames[-1].index == 599
    clear = [frame for frame in frames if not 45 < frame.index < 90]
    assert all((number_in(f.rgb), f.stamp_ns) == (f.index, intact[f.index]) for f in clear)
    assert len(caplog.messages) == 1 and f'read {len(frames)} of its 600 frames' in caplog.text
    assert number_in(labelled(path, 500)[0][1]) == 500


@pytest.mark.parametrize(('name', 'codec'), PROBED)
def test_damage_that_ffmpeg_passes_over_renumbers_nothing(tmp_path, caplog, name, codec):
    path = encode(tmp_path / name, NUMBERED[:200], codec, options={'g': '12'})
    frames = list(open_source(zero(path, 0.4, 8192)).frames())
    assert len(frames) < 200 and frames[-1].index == number_in(frames[-1].rgb) == 199
    assert f'read {len(frames)} of its 200 frames' in caplog.text


@pytest.mark.parametrize(
    ('name', 'codec'),
    [
        ('a.h264', 'libx264'),
        ('a.m2v', 'mpeg2video'),
        ('a.avi', 'mpeg4'),
        ('a.mxf', 'mpeg2video'),
        ('a.ogv', 'libvpx'),
    ],
)
def test_labels_past_damage_are_refused_where_frames_have_no_stamps(tmp_path, caplog, name, codec):
    path = encode(
        tmp_path / name, NUMBERED[:160], codec, options={'g': '12'}, sound=name == 'a.avi'
    )
    if name == 'a.avi':
        path.write_bytes(path.read_bytes().rpartition(b'idx1')[0])
    assert len(list(open_source(path).frames())) == 160 and not caplog.text
    list(open_source(zero(path, 0.6, 8192)).frames())
    assert 'from there on their numbers and times may be too low' in caplog.text
    assert number_in(labelled(path, 20)[0][1]) == 20
    with pytest.raises(
        SurgtoolError, match='frame 120 is labelled, but damage may have renumbered'
    ):
        labelled(path, 120)


@pytest.mark.parametrize('share', np.arange(0.3, 0.5, 0.02))
def test_a_lost_keyframe_renumbers_nothing(tmp_path, share):
    path = encode(tmp_path / 'a.mp4', NUMBERED[:60], options={'g': '12', 'preset': 'medium'})
    last = list(open_source(zero(path, share)).frames())[-1]
    assert last.index == number_in(last.rgb) == 59


def test_two_transport_streams_joined_end_to_end(tmp_path):
    parts = [encode(tmp_path / f'{at}.ts', NUMBERED[at : at + 30]).read_bytes() for at in (0, 30)]
    (tmp_path / 'a.ts').write_bytes(b''.join(parts))
    frames = list(open_source(tmp_path / 'a.ts').frames())
    assert [(f.index, number_in(f.rgb)) for f in frames] == [(index, index) for index in range(60)]


def test_a_pause_just_after_damage_to_an_mp4_is_no_lost_frames(tmp_path):
    slots = [*range(40), *range(70, 110)]
    path = encode(tmp_path / 'a.mp4', NUMBERED[:80], slots=slots, options={'g': '5'})
    last = list(open_source(zero(path, 0.35)).frames())[-1]
    assert last.index == number_in(last.rgb) == 79


@pytest.mark.parametrize('name', ['a.avi', 'a.mkv'])
def test_a_video_cut_short_says_how_much_was_read(tmp_path, caplog, name):
    cut(path := encode(tmp_path / name, NUMBERED[:40], 'mpeg4'), 0.5)
    source = open_source(path)
    read = len(list(source.frames()))
    assert 0 < read < 30 and source.cut_short
    assert f'read {read} of its 40 frames' in caplog.text
    assert labelled(path, 35) == []


def test_an_avi_that_was_written_to_a_pipe_states_no_count(tmp_path, caplog):
    path = encode(tmp_path / 'a.avi', NUMBERED[:10], 'mpeg4')
    data = bytearray(path.read_bytes().rpartition(b'idx1')[0])
    length = data.index(b'strh') + 40
    data[length : length + 4] = (1 << 30).to_bytes(4, 'little')
    path.write_bytes(data)
    source = open_source(path)
    assert source.count is None and len(source.stamps()) == 10
    assert 'never closed: read 10 frames' in caplog.text


def test_a_fault_inside_ffmpeg_is_one_line(tmp_path):
    path = encode(tmp_path / 'a.mkv', [NUMBERED[0][:, :2].copy()] * 2, first_field='tff')
    with pytest.raises(SurgtoolError, match=r'a\.mkv: cannot be decoded'):
        list(open_source(path).frames())  # It is too narrow for the deinterlacer.


def test_a_title_that_is_not_utf8(tmp_path):
    def prepare(stream):
        stream.container.metadata['title'] = 'Operation'

    path = encode(tmp_path / 'a.avi', NUMBERED[:2], 'mpeg4', prepare=prepare)
    path.write_bytes(path.read_bytes().replace(b'Operation', 'Opération'.encode('latin-1')))
    assert len(list(open_source(path).frames())) == 2


def test_a_written_video_keeps_times_colours_and_the_shape_of_its_pixels(tmp_path):
    stamps = np.array([5, 5.04, 6.08, 2, 2.04]) * 1e9  # A pause, and then the bag loops.
    with video_writer(tmp_path / 'a.mp4', 25, 16 / 15) as write:
        for stamp in stamps:
            write(bar(0)[:64, :64], round(stamp))
    source = open_source(tmp_path / 'a.mp4')
    assert np.allclose([s / 1e9 - 1 for s in source.stamps().values()], [0, 0.04, 1.08, 1.12, 1.16])
    assert np.allclose(next(source.frames()).rgb[9, 9], COLOUR, atol=4)
    assert source.pixel_aspect == pytest.approx(16 / 15)


@pytest.mark.slow
def test_training_from_images_needs_neither_pyav_nor_rosbags(tmp_path):
    program = (
        'import sys; sys.modules.update(av=None, rosbags=None, mcap=None, zstandard=None)\n'
        'import surgtool_detector.cli.app, surgtool_detector.training.run\n'
        'from surgtool_detector.data.sources import open_source\n'
        'print(next(open_source(sys.argv[1]).frames()).rgb.shape)'
    )
    command = [sys.executable, '-c', program, write_image(tmp_path / 'a.png', NUMBERED[0])]
    assert subprocess.check_output(command, text=True) == '(48, 160, 3)\n'
