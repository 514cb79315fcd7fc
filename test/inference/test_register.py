"""Recorded poses, and the commands that take them."""

import csv
import json
import math

import cv2
import numpy as np
import pytest
from recordings import START, write_bag
from rosbags.rosbag2 import Writer
from stereo_pairs import camera_info
from typer.testing import CliRunner

from surgtool_detector.cli.app import app
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.data.bags.types import typestore
from surgtool_detector.data.kinematics import open_kinematics
from surgtool_detector.data.messages.detections import make_header
from surgtool_detector.data.messages.poses import (
    JAW_TYPE,
    POSE_TYPE,
    jaw_topic,
    pose_topic,
    unpack_pose,
)
from surgtool_detector.data.sources import open_source
from surgtool_detector.inference.robot.files import read_registration
from surgtool_detector.inference.stereo.calibration import Calibration
from surgtool_detector.synthetic.robot import RobotScene

HEADER = 'frame,arm,x,y,z,qx,qy,qz,qw,jaw\n'
TYPES = typestore().types


@pytest.fixture(scope='module')
def short(tmp_path_factory):
    RobotScene(2, size=(320, 240)).write(folder := tmp_path_factory.mktemp('short'), 1)
    return folder


def read(folder, tmp_path, text):
    (tmp_path / 'poses.csv').write_text(text, encoding='utf-8')
    return open_kinematics(open_source(folder / 'left.mp4'), tmp_path / 'poses.csv')


def surgtool(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


@pytest.mark.parametrize(
    'text',
    [
        HEADER + '15,PSM1,0.1,0,0,0,0,0,1,0\n',
        '\ufeffMy poses\r\nArm;Time;X;Y;Z;QW;QX;QY;QZ\r\n\r\nPSM1;0,5;0,1;0;0;1,000;0;0;0\r\n',
    ],
)
def test_a_table_is_read_by_frame_or_time_as_people_save_it(short, tmp_path, text, caplog):
    ((arm, reading, _, _),) = read(short, tmp_path, text)
    assert (arm, *reading) == ('PSM1', pytest.approx(1.5), [0.1, 0, 0], [0, 0, 0, 1], 0)
    assert 'is shorter than left.mp4' in caplog.text


@pytest.mark.parametrize(
    ('text', 'words'),
    [
        ('frame,arm,x,y,z\n', 'no column qx, qy, qz, qw'),
        (HEADER, 'has no poses'),
        (HEADER + '0,PSM1,left,0,0,0,0,0,1,0\n', "line 2: x is 'left'"),
        (HEADER + '"1,234",PSM1,0,0,0,0,0,0,1,0\n', "line 2: frame is '1,234'"),
        (HEADER + '0,,0,0,0,0,0,0,1,0\n', 'line 2: arm is missing'),
    ],
)
def test_a_broken_table_is_refused_by_its_line(short, tmp_path, text, words):
    with pytest.raises(SurgtoolError, match=words):
        read(short, tmp_path, text)


def test_a_table_on_another_clock_says_so(short, tmp_path):
    text = HEADER.replace('frame', 'time') + '1700000000.5,PSM1,0,0,0,0,0,0,1,0\n'
    assert "seconds from a video's first frame" in read(short, tmp_path, text).problem


def pose_bytes(stamp, frame, little_endian=True):
    point = TYPES['geometry_msgs/msg/Point'](0.1, 0.2, 0.3)
    pose = TYPES['geometry_msgs/msg/Pose'](point, TYPES['geometry_msgs/msg/Quaternion'](0, 0, 0, 1))
    message = TYPES[POSE_TYPE](make_header(stamp, frame, TYPES.get), pose)
    return bytes(typestore().serialize_cdr(message, POSE_TYPE, little_endian=little_endian))


@pytest.mark.parametrize('little_endian', [True, False])
def test_a_serialised_pose_is_unpacked_whatever_its_frames_length(little_endian):
    for frame in ('a' * length for length in range(10)):
        found = unpack_pose(pose_bytes(2_500_000_000, frame, little_endian), 0.4)
        assert found == ((2.5, (0.1, 0.2, 0.3), (0, 0, 0, 1), 0.4), frame)


@pytest.mark.parametrize('offset', [0, 40])
def test_a_bags_arms_are_read_from_their_topics(tmp_path, offset):
    kind, store, stamp = 'sensor_msgs/msg/Image', typestore(), 50 * 10**9
    pixels = np.zeros(12, np.uint8)
    image = TYPES[kind](make_header(stamp, 'eye', TYPES.get), 2, 2, 'rgb8', 0, 6, pixels)
    with Writer(tmp_path / 'bag', version=8) as bag:
        poses = bag.add_connection('/PSM1/measured_cp', POSE_TYPE, typestore=store)
        bag.write(poses, stamp, pose_bytes(stamp + offset * 10**9, 'ECM'))
        images = bag.add_connection('/image', kind, typestore=store)
        bag.write(images, stamp, store.serialize_cdr(image, kind))
    found = open_kinematics(open_source(tmp_path / 'bag'), None, ['PSM1'])
    assert [(each.arm, each.frame, each.due) for each in found] == [('PSM1', 'ECM', 50 + offset)]
    assert ('+40.0 s' in found.problem) == bool(offset)
    with pytest.raises(SurgtoolError, match='has the poses of PSM1'):
        open_kinematics(open_source(tmp_path / 'bag'), None, ['PSM2'])


@pytest.mark.slow
def test_millimetres_cost_the_poses_and_not_the_detections(short, tmp_path, caplog):
    table = tmp_path / 'poses.csv'
    table.write_text(HEADER + ''.join(f'{n},PSM1,10,20,-150,0,0,0,1,0\n' for n in range(30)))
    given = short / 'left.mp4', '--kinematics', table, '--device', 'cpu', '--out'
    surgtool('predict', *given, tmp_path / 'out')
    assert 'PSM1 has no pose in 30 of 30 frames' in caplog.text and 'millimetres' in caplog.text
    assert len((tmp_path / 'out/poses.csv').read_text().splitlines()) == 1
    assert len((tmp_path / 'out/detections.csv').read_text().splitlines()) > 30
    (tmp_path / 'registration.json').write_text('{}')
    with pytest.raises(SurgtoolError, match=r'PSM1: .*millimetres'):
        surgtool('register', *given, tmp_path)
    assert [path.name for path in tmp_path.glob('*.json')] == ['registration.1.json']


@pytest.mark.slow
def test_register_and_predict_find_a_generated_robot(tmp_path):
    (scene := RobotScene(2)).write(tmp_path, 9)
    given = tmp_path / 'left.mp4', '--kinematics', tmp_path / 'kinematics.csv', '--device', 'cpu'
    told = surgtool('register', *given, '--calibration', tmp_path / 'left.yaml', '--out', tmp_path)
    content = json.loads((tmp_path / 'registration.json').read_text())
    assert content['lag_s'] == pytest.approx(0.08, abs=0.03) and 'PSM2: within' in told
    for arm, fit in read_registration(tmp_path / 'registration.json').arms.items():
        found, point = np.array(content['arms'][arm]['camera_from_base']), [*fit.centre, 1]
        assert math.dist(found @ point, scene.camera_from_base(arm) @ point) < 0.008
        entry = json.loads((tmp_path / f'{arm}-base-frame.json').read_text())['base_frame']
        assert entry['transform'] == pytest.approx(found * [[-1], [-1], [1], [1]])
    assert (tmp_path / 'report.html').read_text().count('data:image/jpeg') == 8

    out = tmp_path / 'out'
    surgtool('predict', *given, '--left-calibration', tmp_path / 'left.yaml', '--out', out)
    assert ',PSM1,' in (out / 'detections.csv').read_text()
    errors = [
        math.dist(
            [float(row[f'tip_{axis}']) for axis in 'xyz'],
            scene.skeleton(row['arm'], int(row['frame']) / scene.fps).tip,
        )
        for row in csv.DictReader((out / 'poses.csv').read_text().splitlines())
    ]
    assert len(errors) > 50 and np.median(errors) < 0.005


def recorded_robot(scene, seconds):
    """A bag's messages: both eyes as JPEG, their calibrations, and the arms' topics."""
    for index in range(round(seconds * scene.fps)):
        for arm, reading in scene.readings(index):
            stamp = START + round(1e9 * reading.time)
            header = make_header(stamp, f'{arm}_base', TYPES.get)
            point = TYPES['geometry_msgs/msg/Point'](*reading.position)
            turn = TYPES['geometry_msgs/msg/Quaternion'](*reading.quaternion)
            pose = TYPES[POSE_TYPE](header, TYPES['geometry_msgs/msg/Pose'](point, turn))
            jaw = TYPES[JAW_TYPE](header, ['jaw'], np.array([reading.jaw]), *np.zeros((2, 0)))
            yield from ((jaw_topic(arm), stamp, jaw), (pose_topic(arm), stamp, pose))
        stamp = START + round(1e9 * index / scene.fps)
        header = make_header(stamp, 'eye', TYPES.get)
        for eye, name in enumerate(('left', 'right')):
            jpeg = cv2.imencode('.jpg', scene.frame(index, eye)[0][..., ::-1])[1].ravel()
            image = TYPES['sensor_msgs/msg/CompressedImage'](header, 'jpeg', jpeg)
            info = camera_info(Calibration.from_fields(scene.calibrations[eye]), header, TYPES.get)
            yield f'/{name}/image_raw/compressed', stamp, image
            yield f'/{name}/camera_info', stamp, info


@pytest.mark.slow
def test_register_takes_both_eyes_their_calibration_and_the_arms_from_a_bag(tmp_path):
    bag = write_bag(tmp_path / 'bag', recorded_robot(scene := RobotScene(2), 7))
    eyes = '--topic', '/left/image_raw/compressed', '--right-topic', '/right/image_raw/compressed'
    surgtool('register', bag, *eyes, '--arms', 'PSM1,PSM2', '--device', 'cpu', '--out', tmp_path)
    saved = read_registration(tmp_path / 'registration.json')
    assert saved.camera.calibrated and len(saved.arms) == 2
    for arm, fit in saved.arms.items():  # The fit takes up the joints' errors of about 2.3 mm.
        assert math.dist(fit.middle, (scene.camera_from_base(arm) @ [*fit.centre, 1])[:3]) < 0.004
