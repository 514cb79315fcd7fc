"""Videos, images and folders."""

import resource

import numpy as np
import pytest
from PIL import Image
from recordings import cut, noise, write_image, write_video

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.data.prefetch import prefetch
from surgtool_detector.data.sources import open_source, video_writer
from surgtool_detector.data.sources.stills import image_size


def red(level, size=(64, 48)):
    return np.full((size[1], size[0], 3), (level, 0, 0), np.uint8)


def test_a_video_gives_the_frames_asked_for_with_steady_stamps(tmp_path):
    source = open_source(write_video(tmp_path / 'a: b.mp4', [red(20 * i) for i in range(10)]))
    frames = list(source.frames([7, 2, 99]))
    assert (source.fps, source.count) == (25, 10)
    assert [(f.index, f.stamp_ns) for f in frames] == [(2, 1_080_000_000), (7, 1_280_000_000)]
    assert np.allclose([f.rgb.mean(axis=(0, 1)) for f in frames], [(40, 0, 0), (140, 0, 0)], atol=6)
    assert source.stamps() == {frame.index: frame.stamp_ns for frame in source.frames()}


def test_the_writer_keeps_frames_of_another_size(tmp_path):
    video = write_video(tmp_path / 'a.mp4', [red(9, (63, 47)), red(9, (128, 96))])
    assert [frame.rgb.shape for frame in open_source(video).frames()] == [(48, 64, 3)] * 2


def test_a_failed_video_leaves_the_one_before(tmp_path):
    (video := tmp_path / 'a.mp4').write_text('before')
    with pytest.raises(KeyError), video_writer(video, 30) as write:
        write(red(9))
        raise KeyError
    assert [file.read_text() for file in tmp_path.iterdir()] == ['before']


def test_a_video_that_does_not_fit_on_the_disk_is_an_error(tmp_path):
    (video := tmp_path / 'a.mp4').write_text('before')
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(SurgtoolError, match='could not write the video: File too large'):
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
        try:
            write_video(video, map(noise, range(60)))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert video.read_bytes() == b'before'


def test_a_folder_is_in_natural_order_and_passes_over_other_files(tmp_path):
    for name, level in (('f10.png', 3), ('F2.PNG', 2), ('f1.bmp', 1), ('._f0.png', 9)):
        write_image(tmp_path / name, red(level))
    for name in ('notes.txt', 'backup.tar.zstd', '._old.mcap'):
        (tmp_path / name).touch()
    assert [tuple(f.rgb[0, 0]) for f in open_source(tmp_path).frames()] == [
        (level, 0, 0) for level in (1, 2, 3)
    ]


def test_a_broken_image_keeps_its_place_in_a_folder(tmp_path, caplog):
    for index in range(3):
        write_image(tmp_path / f'{index}.jpg', noise(index))
    cut(tmp_path / '1.jpg', 0.5)
    assert [frame.index for frame in open_source(tmp_path).frames()] == [0, 2]
    assert 'left out 1 of 3 frames' in caplog.text and '1.jpg' in caplog.text


@pytest.mark.parametrize('name', ['a.jpg', 'a.png', 'a.tiff', 'a.webp'])
def test_a_turned_photo_has_the_size_that_it_decodes_to(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(red(9)).save(photo := tmp_path / name, exif=exif)
    assert next(open_source(photo).frames()).rgb.shape[1::-1] == image_size(photo) == (48, 64)


@pytest.mark.parametrize(
    ('name', 'reason'),
    [
        ('a.avi', 'not a readable video'),
        ('a.mp4', 'cut short'),
        ('a.png', 'not a JPEG, PNG'),
        ('a.bag', 'ROS 1'),
        ('a.mcap', 'not an MCAP file'),
        ('a.db3', 'not a sqlite3 file'),
    ],
)
def test_an_unreadable_source_gets_one_line(tmp_path, capfd, name, reason):
    (tmp_path / name).write_text('nothing of the kind')
    with pytest.raises(SurgtoolError, match=f'{name}.*{reason}'):
        list(open_source(tmp_path / name).frames())
    assert not capfd.readouterr().err


def test_a_missing_source_and_an_empty_folder(tmp_path):
    with pytest.raises(SurgtoolError, match='no such file'):
        open_source(tmp_path / 'a.avi')
    with pytest.raises(SurgtoolError, match='no images'):
        open_source(tmp_path)


def test_reading_ahead_is_bounded_and_passes_errors_on_in_turn():
    taken = []

    def items():
        for item in range(20):
            taken.append(item)
            yield item
        raise SurgtoolError('the end')

    ahead = prefetch(items(), depth=3)
    for expected in range(20):
        assert next(ahead) == expected and len(taken) <= expected + 4
    with pytest.raises(SurgtoolError, match='the end'):
        next(ahead)
