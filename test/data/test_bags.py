"""Rosbags in each form that the recorder leaves."""

import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import CompressionType, IndexType, Writer
from recordings import CAMERA, PERIOD, START, camera, cut, noise, write_bag
from rosbags.highlevel import AnyReader
from skeletons import OPEN

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.data.bags.writer import bag_writer
from surgtool_detector.data.messages.detections import read_detections
from surgtool_detector.data.sources import open_source

PICTURES = [noise(seed) for seed in range(6)]
FILES = {'mcap': 'bag.mcap', 'sqlite3': 'bag.db3'}


def assert_pictures(source, pictures=PICTURES):
    frames = list(source.frames())
    assert np.array_equal([frame.rgb for frame in frames], pictures)
    assert [(f.index, f.stamp_ns, f.frame_id) for f in frames] == [
        (index, START + index * PERIOD, 'left_eye') for index in range(len(pictures))
    ]
    assert (source.count, source.fps) == (len(pictures), 25)


@pytest.mark.parametrize('compressed', [False, True])
@pytest.mark.parametrize('compression', ['none', 'file', 'message'])
@pytest.mark.parametrize('storage', FILES)
def test_every_form_gives_the_same_frames(tmp_path, caplog, storage, compression, compressed):
    bag = write_bag(tmp_path / 'bag', camera(PICTURES, compressed=compressed), storage, compression)
    for path in (bag, *bag.iterdir()):
        assert_pictures(open_source(path))
    assert not caplog.text


@pytest.mark.parametrize(
    'preset',
    [
        {'compression': CompressionType.ZSTD},
        {'compression': CompressionType.LZ4},
        {'use_chunking': False, 'index_types': IndexType.NONE, 'use_statistics': False},
    ],
)
def test_mcap_storage_presets(tmp_path, preset):
    plain = write_bag(tmp_path / 'bag', camera(PICTURES)) / 'bag.mcap'
    with plain.open('rb') as original, (tmp_path / 'copy.mcap').open('wb') as copy:
        writer = Writer(copy, **preset)
        writer.start('ros2')
        schema = writer.register_schema('sensor_msgs/msg/Image', 'ros2msg', b'')
        channel = writer.register_channel(CAMERA, 'cdr', schema)
        for _, _, message in make_reader(original).iter_messages():
            writer.add_message(channel, message.log_time, message.data, message.publish_time)
        writer.finish()
    assert_pictures(open_source(tmp_path / 'copy.mcap'))


@pytest.mark.parametrize('form', ['mcap', 'sqlite3', 'mcap with no index'])
def test_a_bag_written_out_of_order_is_read_in_time_order(tmp_path, form):
    pictures = [noise(seed, (480, 400)) for seed in range(6)]  # Two to a chunk.
    messages = list(camera(pictures))
    shuffled = [messages[place] for place in (1, 3, 0, 2, 5, 4)]
    bag = write_bag(tmp_path / 'bag', shuffled, form.split()[0])
    if form.endswith('no index'):
        cut(bag / 'bag.mcap', 0.99999)
    assert_pictures(open_source(bag), pictures)


def test_the_docs_name_the_plugin_that_humble_needs_for_our_bags():
    page = Path(__file__).parents[2] / 'docs/data.md'
    assert 'ros-humble-rosbag2-storage-mcap' in page.read_text()


def test_a_sqlite3_bag_with_no_message_definitions(tmp_path):
    bag = write_bag(tmp_path / 'bag', camera(PICTURES), 'sqlite3').rename(tmp_path / 'take #1')
    with closing(sqlite3.connect(bag / 'bag.db3')) as database:
        database.executescript(
            'DROP TABLE message_definitions; DROP TABLE schema; DROP TABLE metadata;'
        )
    assert_pictures(open_source(bag))


def test_a_split_bag_is_read_in_order_and_a_missing_part_is_named(tmp_path, caplog):
    pictures = [noise(seed) for seed in range(12)]
    (bag := tmp_path / 'bag').mkdir()
    for part, message in enumerate(camera(pictures)):
        (write_bag(tmp_path / f'p{part}', [message]) / f'p{part}.mcap').rename(
            bag / f'b_{part}.mcap'
        )
    assert_pictures(open_source(bag), pictures)  # As after a crash, with no metadata.
    names = '\n  - '.join(f'b_{part}.mcap' for part in range(12))
    metadata = (tmp_path / 'p0/metadata.yaml').read_text().replace('- p0.mcap', f'- {names}')
    (bag / 'metadata.yaml').write_text(metadata)
    assert_pictures(open_source(bag), pictures)
    cut(bag / 'b_3.mcap', 0.5)
    caplog.clear()
    assert_pictures(open_source(bag), pictures[:3])
    assert len(caplog.messages) == 1 and 'read 3 of its 11 messages' in caplog.text
    (bag / 'b_3.mcap').unlink()
    with pytest.raises(SurgtoolError, match=r'lists b_3\.mcap, which is missing'):
        open_source(bag)


@pytest.mark.parametrize('closed', [False, True])
@pytest.mark.parametrize(
    ('storage', 'compression'),
    [('mcap', 'none'), ('mcap', 'storage'), ('mcap', 'file'), ('sqlite3', 'none')],
)
def test_a_bag_cut_short_gives_what_it_holds_and_says_so(
    tmp_path, caplog, storage, compression, closed
):
    pictures = [noise(seed, (320, 240)) for seed in range(20)]
    bag = write_bag(tmp_path / 'bag', camera(pictures), storage, compression)
    cut(next(bag.glob('bag.*')), 0.6)
    if not closed:
        (bag / 'metadata.yaml').unlink()
    source = open_source(bag)
    assert 10 <= source.count <= 12 and source.cut_short
    assert_pictures(source, pictures[: source.count])
    assert f'read {source.count}{" of its 20" if closed else ""} messages' in caplog.text


def test_messages_still_in_the_write_ahead_log_are_read(tmp_path):
    bag = write_bag(tmp_path / 'bag', camera(PICTURES), 'sqlite3')
    with closing(sqlite3.connect(bag / 'bag.db3')) as database:
        database.executescript(
            'PRAGMA journal_mode = WAL; INSERT INTO messages (topic_id, timestamp, data) '
            'SELECT topic_id, timestamp, data FROM messages;'
        )
        shutil.copytree(bag, tmp_path / 'crashed')
    assert len(list(open_source(tmp_path / 'crashed').frames())) == 12


def test_several_cameras_need_a_topic_but_the_nodes_pictures_do_not_count(tmp_path):
    overlay = camera(PICTURES[:1], '/instruments/overlay')
    assert_pictures(open_source(write_bag(tmp_path / 'one', chain(camera(PICTURES), overlay))))
    two = write_bag(tmp_path / 'two', chain(camera(PICTURES[:2], '/a'), camera(PICTURES, '/b')))
    assert_pictures(open_source(two, 'b'))
    for topic in (None, '/c'):
        with pytest.raises(SurgtoolError, match='give --topic one of /a, /b'):
            open_source(two, topic)


def test_a_bad_frame_keeps_its_index(tmp_path, caplog):
    messages = list(camera(PICTURES[:3]))
    messages[1][2].encoding = '32FC1'
    assert [f.index for f in open_source(write_bag(tmp_path / 'bag', messages)).frames()] == [0, 2]
    assert "frame 1: the encoding '32FC1'" in caplog.text


@pytest.mark.parametrize('storage', FILES)
def test_memory_stays_flat_on_a_bag_ten_times_as_long(tmp_path, storage):
    peaks = []
    for count in (20, 200):
        bag = write_bag(
            tmp_path / f'b{count}', camera(repeat(noise(0, (320, 240)), count)), storage
        )
        tracemalloc.start()
        assert sum(1 for _ in open_source(bag).frames()) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_written_detections_open_from_the_bags_own_definitions(tmp_path):
    found = [OPEN]
    for stamp in (7, START):  # The second replaces the first.
        with bag_writer(tmp_path / 'out') as bag:
            bag.write(found, stamp, 'eye')
    with AnyReader([tmp_path / 'out']) as reader:
        arrays = {
            (connection.topic, time): reader.deserialize(data, connection.msgtype)
            for connection, time, data in reader.messages()
        }
    assert list(arrays) == [
        (f'/instruments/{t}', START) for t in ('detections', 'tips', 'keypoints')
    ]
    assert read_detections(*arrays.values()) == found


def test_the_writer_replaces_nothing_but_its_own_bag(tmp_path):
    (tmp_path / 'notes.txt').touch()
    with pytest.raises(SurgtoolError, match='not a bag of detections'), bag_writer(tmp_path):
        pass
    assert (tmp_path / 'notes.txt').exists()
