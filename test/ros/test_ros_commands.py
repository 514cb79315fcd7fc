"""The commands that talk to a node: play, demo, benchmark, and the replay behind evaluate."""

import json
import subprocess
import sys

import numpy as np
import pytest
from ros_bench import PATIENCE, assert_same_boxes, reference, scene_frame
from rosbags.rosbag2 import Writer
from sensor_msgs.msg import Image

from surgtool_detector import Detector, SurgtoolError
from surgtool_detector.data.bags.reader import Bag
from surgtool_detector.data.bags.types import typestore
from surgtool_detector.data.messages.detections import make_header, read_detections, stamp_ns
from surgtool_detector.data.messages.images import decode_image
from surgtool_detector.data.sources import open_source, video_writer
from surgtool_detector.ros.tools.program import Program
from surgtool_detector.ros.tools.replay import replay
from surgtool_detector.ros.tools.session import Inbox, background_node

pytestmark = pytest.mark.slow

STAMPS = [5_000_000_007, 5_100_000_000, 5_100_000_000, 4_000_000_000]
"""One repeats, and one goes back."""


def surgtool(*arguments):
    command = [sys.executable, '-m', 'surgtool_detector', *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=3 * PATIENCE)


@pytest.fixture(scope='module')
def bag(tmp_path_factory):
    reference()
    path, store = tmp_path_factory.mktemp('recording') / 'bag', typestore()
    kind, types = 'sensor_msgs/msg/Image', store.types.__getitem__
    with Writer(path, version=8) as writer:
        connection = writer.add_connection('/eye', kind, typestore=store)
        for index, stamp in enumerate(STAMPS):
            header, pixels = make_header(stamp, 'left_eye', types), scene_frame(index)[0].ravel()
            image = types(kind)(header, 480, 640, 'rgb8', 0, 1920, pixels)
            writer.write(connection, 10**10 + index, store.serialize_cdr(image, kind))
    return path


def played(source, count, *arguments):
    """The first `count` frames that a subscriber gets from a player that loops."""
    with background_node('viewer') as node:
        inbox = Inbox(node, Image, '/played')
        with Program('-m', 'surgtool_detector', 'play', str(source), '--loop', *arguments):
            return [inbox.take(PATIENCE).message for _ in range(count)]


def test_a_played_bag_keeps_its_headers_and_pixels(bag):
    images = played(bag, 8, '--to', '/played')
    recorded = [(stamp, scene_frame(index)[0].tobytes()) for index, stamp in enumerate(STAMPS)]
    assert {image.header.frame_id for image in images} == {'left_eye'}
    assert all((stamp_ns(i.header), decode_image(i).tobytes()) in recorded for i in images)


def test_a_played_video_is_cropped_and_stamped_as_it_goes(tmp_path):
    with video_writer(tmp_path / 'clip.mp4', 30) as write:
        write(scene_frame()[0])
    images = played(tmp_path / 'clip.mp4', 3, '--topic', '/played', '--crop', '31,20,401,300')
    whole = next(open_source(tmp_path / 'clip.mp4').frames()).rgb
    assert np.array_equal(decode_image(images[0]), whole[20:320, 31:432])
    stamps = [stamp_ns(image.header) for image in images]
    assert 10**18 < stamps[0] < stamps[1] < stamps[2]


def test_play_ends_by_itself_or_with_one_line(bag):
    assert 'Published 4 frames on /endoscope/image_raw' in surgtool('play', bag, '--wait', 0).stdout
    for arguments, cause in (([bag / 'gone'], 'no such'), ([bag, '--to', 'a b'], 'topic name')):
        ended = surgtool('play', *arguments)
        assert ended.returncode == 1 and cause in ended.stderr and ended.stderr.count('\n') == 1


def test_a_replay_records_the_detectors_answer_to_every_frame(bag, tmp_path):
    options = {'device': 'cpu', 'threshold': 0.3, 'crop': (40, 30, 580, 440)}
    replay(bag, tmp_path / 'answers', **options)
    answers, detector = Bag(tmp_path / 'answers'), Detector(**options)
    boxes, tips, keypoints = (
        [answers.message(record) for record in answers.records([f'/instruments/{topic}'])]
        for topic in ('detections', 'tips', 'keypoints')
    )
    assert sorted(stamp_ns(each.header) for each in boxes) == sorted(STAMPS)
    assert len(tips) == len(keypoints) == len(STAMPS) and boxes[0].header.frame_id == 'left_eye'
    first = (
        next(m for m in each if stamp_ns(m.header) == STAMPS[0])
        for each in (boxes, tips, keypoints)
    )
    found, expected = (
        read_detections(*first),
        detector(scene_frame(0)[0], STAMPS[0] / 1e9).detections,
    )
    assert_same_boxes(found, expected)
    assert [(d.tool, set(d.keypoints)) for d in found] == [
        (d.tool, set(d.keypoints)) for d in expected
    ]


def test_a_replay_that_cannot_start_gives_the_nodes_reason_and_writes_nothing(bag, tmp_path):
    with pytest.raises(SurgtoolError, match=r"^unknown device 'tpu'"):
        replay(bag, tmp_path / 'answers', device='tpu')
    assert not list(tmp_path.iterdir())


def test_the_demo_refuses_a_crop_that_does_not_fit(bag, tmp_path):
    ended = surgtool('demo', bag, '--crop', '200,0,600,400', '--out', tmp_path)
    assert ended.returncode == 1 and 'does not fit in the 640x480 frame' in ended.stderr


def test_the_demo_prints_what_it_hears_and_draws_it(tmp_path):
    ended = surgtool('demo', '--seconds', 1, '--device', 'cpu', '--out', tmp_path)
    assert ended.returncode == 0, ended.stderr
    for words in ('left 0.', 'right 0.', ' tip (', 'of 30 frames', 'p95'):
        assert words in ended.stdout
    assert (' open ' in ended.stdout) == ('hinge' in reference().info.keypoints)
    drawn = [frame.rgb for frame in open_source(tmp_path / 'annotated.mp4').frames()]
    assert len(drawn) == 30
    assert max((np.abs(rgb - np.array((0, 200, 255))).sum(2) < 90).sum() for rgb in drawn) > 200


def test_the_benchmark_times_the_model_and_the_node():
    ended = surgtool(
        'benchmark', '--size', '640x480', '--seconds', 0.2, '--json', '--device', 'cpu'
    )
    figures = json.loads(ended.stdout)
    (model,) = figures['model']
    assert 0 < model['p50_ms'] <= model['p95_ms'] <= model['p99_ms']
    assert [row['hz'] for row in figures['ros'][:2]] == [30, 60]
    assert figures['ros'][0]['lost_percent'] < 100 and list(figures['held_hz']) == ['640x480']
