"""What the node publishes for the frames that it is sent."""

import array
import math

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.qos import ReliabilityPolicy
from ros_bench import BLANK, assert_same_boxes, node_in_thread, reference, scene_frame, values
from sensor_msgs.msg import CompressedImage, Image
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray

from surgtool_detector import Detector
from surgtool_detector.data.messages.detections import read_detections
from surgtool_detector.data.messages.images import decode_image

pytestmark = pytest.mark.slow

RGB, LABELS = scene_frame()


def raw(pixels, encoding, padding=0, **fields):
    rows = np.pad(pixels.reshape(len(pixels), -1), ((0, 0), (0, padding)))
    height, width = pixels.shape[:2]
    usual = {'height': height, 'width': width, 'step': rows.shape[1], 'encoding': encoding}
    return Image(**{**usual, 'data': array.array('B', rows.tobytes()), **fields})


def inside(point, box):
    return box[0] <= point[0] <= box[2] and box[1] <= point[1] <= box[3]


@pytest.fixture(scope='module')
def running():
    with node_in_thread() as bench:
        bench.connect()
        yield bench


@pytest.fixture
def bench(running):
    assert running.call(Trigger, 'instruments/reset').success
    return running


def test_every_output_carries_the_frames_header_and_the_detectors_result(bench):
    tips = bench.inbox(Detection2DArray, 'instruments/tips')
    topics = ('overlay', 'heatmaps/left', 'heatmaps/right')
    pictures = [bench.inbox(Image, f'instruments/{topic}') for topic in topics]
    boxes, tips, overlay, *heatmaps = bench.connect(tips, *pictures, picture=RGB)
    expected = reference()(RGB)

    found = read_detections(boxes, tips)
    assert_same_boxes(found, expected.detections)
    assert np.allclose(sorted(d.tip for d in found), sorted(d.tip for d in expected.detections))
    assert {d.id for d in found} >= {'left', 'right'}
    for message in (tips, overlay, *heatmaps, *boxes.detections, *tips.detections):
        assert message.header == boxes.header
    assert {(d.bbox.size_x, d.bbox.size_y) for d in tips.detections} == {(0, 0)}
    pose = boxes.detections[0].results[0].pose
    assert math.isnan(pose.pose.position.z) and np.isnan(pose.covariance).all()

    assert (overlay.encoding, decode_image(overlay).shape) == ('rgb8', RGB.shape)
    assert 0 < (cv2.absdiff(decode_image(overlay), RGB) > 40).any(axis=2).mean() < 0.3
    for message, heatmap in zip(heatmaps, expected.heatmaps, strict=True):
        assert message.encoding == 'mono8'
        assert np.abs(decode_image(message)[..., 0] - 255 * heatmap).max() <= 1


@pytest.mark.parametrize('topic', ['detections', 'tips', 'keypoints', 'overlay', 'heatmaps/left'])
def test_outputs_are_reliable(bench, topic):
    (publisher,) = bench.node.get_publishers_info_by_topic(f'{bench.namespace}/instruments/{topic}')
    assert publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE


@pytest.mark.parametrize('encoding', ['rgb8', 'bgr8', 'rgba8', 'bgra8'])
def test_colour_orders_give_the_same_boxes(bench, encoding):
    pixels = RGB if encoding.startswith('rgb') else RGB[..., ::-1]
    if 'a' in encoding:
        pixels = np.dstack([pixels, np.zeros_like(RGB[..., 0])])
    assert_same_boxes(bench.detect(raw(pixels, encoding)), reference()(RGB).detections)


@pytest.mark.parametrize(
    ('encoding', 'tile', 'colour'),
    [
        ('yuv422', [[[90, 81], [240, 81]]] * 2, (255, 0, 0)),
        ('yuv422_yuy2', [[[81, 90], [81, 240]]] * 2, (255, 0, 0)),
        ('bayer_rggb8', [[[255], [0]], [[0], [0]]], (255, 0, 0)),
        ('bayer_bggr8', [[[255], [0]], [[0], [0]]], (0, 0, 255)),
    ],
)
def test_yuv_and_bayer_reach_the_model_in_colour(bench, monkeypatch, encoding, tile, colour):
    seen, detect = [], Detector.__call__

    def watched(detector, rgb, stamp):
        seen.append(rgb)
        return detect(detector, rgb, stamp)

    monkeypatch.setattr(Detector, '__call__', watched)
    bench.detect(raw(np.tile(np.array(tile, np.uint8), (120, 160, 1)), encoding))
    assert np.abs(seen[-1] - np.array(colour)).max() <= 3


def test_padded_rows_give_the_same_boxes(bench):
    wide = cv2.resize(RGB, (854, 480))
    frame = raw(wide[..., ::-1], 'bgr8', padding=2)
    assert frame.step == 2564
    assert_same_boxes(bench.detect(frame), reference()(wide).detections)


def test_bad_frames_are_counted_and_the_next_good_one_is_answered(bench):
    bad = [
        raw(RGB, 'rgb8', data=array.array('B')),
        raw(RGB, 'rgb8', data=array.array('B', RGB.tobytes()[:-1])),
        raw(RGB, 'rgb8', width=0),
        raw(RGB, 'rgb8', step=640),
        raw(RGB, ''),
        raw(np.zeros((48, 64, 4), np.uint8), '32FC1'),
    ]
    for count, frame in enumerate(bad, 1):
        bench.boxes.take_all()
        bench.send(frame)
        status = bench.status('image', lambda s, count=count: values(s)['refused'] == str(count))
        assert status.level != DiagnosticStatus.OK and 'refused 1 frame' in status.message
        assert not bench.boxes.take_all()
        assert bench.detect(RGB)
    assert '32FC1' in status.message


def test_boxes_and_heatmaps_follow_a_change_of_resolution(bench):
    heatmap = bench.inbox(Image, 'instruments/heatmaps/left')
    (label,) = (label for label in LABELS if label.id == 'left')
    for size in ((640, 480), (1920, 1080), (320, 240), (4096, 2160)):
        boxes, heat = bench.connect(heatmap, picture=cv2.resize(RGB, size))
        (found,) = (d for d in read_detections(boxes) if d.id == 'left')
        centre = np.reshape(found.box, (2, 2)).mean(0)
        peak = np.add(cv2.minMaxLoc(decode_image(heat)[..., 0].copy())[3], 0.5)
        assert inside(centre / size * (640, 480), label.box)
        assert inside(peak / (heat.width, heat.height) * (640, 480), label.box)


def test_blank_frames_get_empty_arrays_and_silence_gets_silence(bench):
    answers = [bench.detect(frame) for frame in (RGB, BLANK, BLANK)]
    assert [bool(found) for found in answers] == [True, False, False]
    assert bench.boxes.take(timeout=0.5) is None


def test_ids_hold_through_a_crossing_and_a_minutes_absence(bench):
    def stamp(index):
        return 10**12 + index * 10**9 // 30

    def check(index, stamp):
        rgb, labels = scene_frame(index)
        found = bench.detect(rgb, stamp)
        assert len({d.id for d in found}) == len(found)
        tips = {label.id: label.tip for label in labels}
        return {d.id for d in found if d.id in tips and inside(tips[d.id], grown(d.box))}, tips

    def grown(box):
        return np.add(box, (-15, -15, 15, 15))

    crossing = [check(index, stamp(index)) for index in range(0, 120, 4)]
    assert any(tips['left'][0] > tips['right'][0] for _, tips in crossing)
    assert np.mean([ids == {'left', 'right'} for ids, _ in crossing]) > 0.8

    rgb, labels = scene_frame(180)
    assert [label.id for label in labels] == ['right']
    for second in range(60):
        assert 'right' in [d.id for d in bench.detect(rgb, stamp(180 + 30 * second))]
    assert check(240, stamp(240 + 30 * 60))[0] == {'left', 'right'}


def test_every_frame_is_answered_as_stamps_loop_under_a_stopped_clock():
    with node_in_thread(use_sim_time=True) as bench:
        bench.connect()
        for seconds in (100, 101, 102, 100, 101, 101, 0, 0):
            assert bench.detect(RGB, seconds * 10**9)
        assert bench.status('model', lambda s: int(values(s)['answered']) >= 9)


def test_crop_searches_one_eye_and_answers_in_the_whole_pictures_pixels():
    pair = np.hstack([RGB[:, ::-1], RGB])
    with node_in_thread(crop=[640, 0, 640, 480]) as bench:
        boxes, heat = bench.connect(bench.inbox(Image, 'instruments/heatmaps/left'), picture=pair)
        found = sorted(d.box for d in read_detections(boxes))
        expected = sorted(d.box for d in reference()(RGB).detections)
        assert np.allclose(found, np.add(expected, (640, 0, 640, 0)), atol=0.01)
        assert cv2.minMaxLoc(decode_image(heat)[..., 0].copy())[3][0] > heat.width / 2

        status = bench.status('image', lambda s: 'crop' in s.message, lambda: bench.send(RGB))
        assert status.level != DiagnosticStatus.OK


def test_the_left_eye_of_a_pair_is_used_and_the_log_says_so(bench, capfd):
    found = bench.detect(np.hstack([RGB, np.roll(RGB, -20, axis=1)]))
    assert_same_boxes(found, reference()(RGB).detections)
    assert bench.status('model', lambda s: values(s)['region'] == '[0, 0, 640, 480]')
    assert '[surgtool_detector]: the frames have two eyes' in capfd.readouterr().err.replace(
        f'{bench.namespace[1:]}.', ''
    )


def test_a_compressed_topic_is_decoded_and_a_broken_jpeg_is_refused():
    with node_in_thread('eye/compressed') as bench:
        jpeg = bench.camera.message(RGB)
        (boxes,) = bench.connect(picture=jpeg)
        assert_same_boxes(read_detections(boxes), reference()(decode_image(jpeg)).detections)
        bench.send(CompressedImage(format='jpeg', data=jpeg.data[:100]))
        assert 'refused' in bench.status('image', lambda s: values(s)['refused'] == '1').message
        assert bench.detect(jpeg)


def test_a_compressed_topic_of_any_name_is_decoded():
    with node_in_thread('jpeg') as bench:
        publisher = bench.node.create_publisher(CompressedImage, bench.topic, 1)
        jpeg = CompressedImage(format='png', data=cv2.imencode('.png', RGB[..., ::-1])[1].tobytes())
        bench.status(
            'model', lambda s: values(s)['answered'] != '0', lambda: publisher.publish(jpeg)
        )
        boxes = bench.boxes.take(60).message
        assert_same_boxes(read_detections(boxes), reference()(RGB).detections)
