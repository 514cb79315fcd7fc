"""Stereo with the shipped model, from Python and from the command line."""

import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
from recordings import PERIOD, START, TYPES, image_message, write_bag, write_image, write_video
from stereo_pairs import assert_near, calibrations, camera_info, pair, scene
from typer.testing import CliRunner

import surgtool_detector.inference.offline  # noqa: F401 (before `detector` replaces its import)
from surgtool_detector import Detector, StereoDetector, SurgtoolError
from surgtool_detector.cli.app import app
from surgtool_detector.data.bags.reader import Bag
from surgtool_detector.data.labels import read_table
from surgtool_detector.data.messages.detections import make_header
from surgtool_detector.data.sources import open_source
from surgtool_detector.inference.stereo.detector import UNCALIBRATED, UNPAIRED

pytestmark = pytest.mark.slow

FRAMES = range(4)


@pytest.fixture(scope='module')
def loaded():
    return Detector(device='cpu')


@pytest.fixture
def detector(loaded, monkeypatch):
    """Loaded once, also for the command line."""
    loaded.reset()
    monkeypatch.setattr('surgtool_detector.inference.detector.Detector', lambda *_: loaded)
    return loaded


@pytest.fixture
def stereo(detector):
    return StereoDetector(*calibrations(), detector=detector)


def places(result):
    return {each.id: each.position.xyz for each in result.detections if each.position}


@pytest.mark.parametrize('rectified', [False, True])
def test_the_left_eyes_detections_gain_positions(detector, rectified):
    left, right, tips = pair(rectified=rectified)
    alone = detector(left).detections
    result = StereoDetector(*calibrations(), rectified=rectified, detector=detector)(left, right)
    assert [replace(each, positions={}) for each in result.detections] == alone
    assert result.reasons == ['', '']
    assert_near(places(result), tips)


def test_an_instrument_in_one_eye_gets_no_position_and_the_other_does(stereo):
    left, right, tips = pair(hidden=('left',))
    result = stereo(left, right)
    assert_near(places(result), {'right': tips['right']})
    assert [d.id for d, why in zip(result.detections, result.reasons, strict=True) if why] == [
        'left'
    ]


def test_a_tip_on_the_crops_edge_gets_no_position(stereo, detector, monkeypatch):
    left, right, _ = pair()
    result = detector(left)
    edge = int(result.detections[0].tip[0])
    monkeypatch.setattr(detector, 'crop', (edge, 0, 640 - edge, 480))
    monkeypatch.setattr(Detector, '__call__', lambda *_: result)
    cropped = stereo(left, right)
    assert cropped.reasons[0] and cropped.detections[0].position is None


def test_every_point_seen_has_a_position_on_its_own_ray(stereo):
    for each in stereo(*pair()[:2]).detections:
        assert each.positions.keys() == each.keypoints.keys() >= {'tip'}
        for name, position in each.positions.items():
            x, y, z = stereo.rig.to_camera.T @ position.xyz
            assert (x / z, y / z) == pytest.approx(
                stereo.rig.left.rays([each.keypoints[name][:2]])[0]
            )
            assert z == pytest.approx(pair().tips[each.id][2], abs=0.03)


def test_without_a_fitting_right_eye_there_are_detections_and_reasons_only(stereo, detector):
    left, right, _ = pair()
    for result, words in (
        (stereo(left, None), UNPAIRED),
        (StereoDetector(detector=detector)(left, right), UNCALIBRATED),
        (stereo(left, cv2.resize(right, (320, 240))), 'is for 640x480, but the picture is 320x240'),
        (stereo(right, left), ''),
        (stereo(left, left), ''),
    ):
        assert len(result.detections) == 2
        assert places(result) == {}
        assert all(reason and words in reason for reason in result.reasons)


def test_skew_widens_the_region_of_a_tip_that_may_be_moving_but_not_of_a_still_one(stereo):
    def depth_variance(stamp, skew):
        return stereo(*pair()[:2], stamp, skew).detections[0].position.covariance[2][2]

    unknown, still, in_step = (
        depth_variance(1, 0.005),
        depth_variance(1.03, 0.005),
        depth_variance(1.06, 0),
    )
    assert unknown > 2 * still
    assert still == pytest.approx(in_step)


def predict(tmp_path, *arguments):
    """Return what it printed, and each frame's positions by id."""
    out = tmp_path / 'out'
    command = ['predict', *map(str, arguments), '--out', str(out)]
    printed = CliRunner().invoke(app, command, catch_exceptions=False).output
    frames = {frame.frame: {} for frame in read_table(out / 'detections.csv')}
    with (out / 'detections.csv').open() as file:
        for row in csv.DictReader(file):
            if row['z']:
                frames[int(row['frame'])][row['id']] = [float(row[axis]) for axis in 'xyz']
    return printed, frames


def videos(folder, frames=(FRAMES, FRAMES)):
    return [write_video(folder / f'{e}.mp4', [pair(n)[e] for n in frames[e]]) for e in (0, 1)]


def test_two_videos_of_which_the_right_ends_early(tmp_path, detector):
    left, right = videos(tmp_path, (FRAMES, FRAMES[:-1]))
    files = scene().write_calibrations(tmp_path)
    printed, frames = predict(tmp_path, left, '--right', right, '--calibration', *files, '--video')
    with (tmp_path / 'out/detections.csv').open() as file:
        assert [row['no_position'] for row in csv.DictReader(file)] == [''] * 6 + [UNPAIRED] * 2
    with (tmp_path / 'out/summary.csv').open() as file:
        assert [row['unit'] for row in csv.DictReader(file)] == ['mm', 'mm']
    drawn = [
        frame.rgb[-15:, 500:] for frame in open_source(tmp_path / 'out/annotated.mp4').frames()
    ]
    assert drawn[3].mean() < drawn[2].mean() / 2  # The band that holds the reason.
    assert frames.pop(3) == {}
    for index in range(3):
        assert_near(frames[index], pair(index).tips)
    assert f'6 have a position\n2 have none, because {UNPAIRED}' in printed


def test_rectified_eyes_side_by_side(tmp_path, detector):
    both = write_video(tmp_path / 'both.mp4', [np.hstack(pair(rectified=True)[:2])] * 2)
    files = scene().write_calibrations(tmp_path)
    _, frames = predict(tmp_path, both, '--side-by-side', '--rectified', '--calibration', *files)
    assert_near(frames[1], pair().tips)


def test_a_bag_with_its_own_calibration_eyes_3_ms_apart_and_a_right_frame_dropped(
    tmp_path, detector
):
    messages = []
    for index in FRAMES:
        for eye, name in enumerate(('left', 'right')):
            stamp = START + index * PERIOD + eye * 3_000_000
            info = camera_info(calibrations()[eye], make_header(stamp, name, TYPES), TYPES)
            messages.append((f'/{name}/camera_info', stamp, info))
            if (name, index) != ('right', 1):
                messages.append(
                    (f'/{name}/image_raw', stamp, image_message(pair(index)[eye], stamp))
                )
    topics = '--topic', '/left/image_raw', '--right-topic', '/right/image_raw'
    _, frames = predict(tmp_path, write_bag(tmp_path / 'bag', messages), *topics, '--bag')
    assert frames[1] == {}
    for index in (0, 2, 3):
        assert_near(frames[index], pair(index).tips)
    with (tmp_path / 'out/detections.csv').open() as file:
        times = {int(row['frame']): float(row['time']) for row in csv.DictReader(file)}
    assert times == pytest.approx({n: (START + n * PERIOD) / 1e9 for n in FRAMES}, abs=1e-5)
    bag = Bag(tmp_path / 'out/detections_bag')
    first = bag.message(next(bag.records(['/instruments/detections']))).detections[0]
    assert first.results[0].pose.pose.position.z == pytest.approx(frames[0][first.id][2], abs=1e-6)


@pytest.mark.parametrize(
    ('arguments', 'words'),
    [
        ('a.png --right b.png', 'need a calibration'),
        ('a.png --calibration left.yaml right.yaml', 'need a right eye'),
        ('a.png --right a.png --calibration left.yaml right.yaml', 'the same pictures'),
        ('a.png --right b.png --calibration right.yaml left.yaml', 'swapped'),
        ('a.png --right b.png --calibration left.yaml none.yaml', 'none.yaml: no such file'),
        ('a.png --side-by-side --calibration left.yaml right.yaml', 'the picture is 320x480'),
        ('a.png --side-by-side --right b.png', 'no other right eye'),
        ('a.png --right . --calibration left.yaml right.yaml', 'each eye needs as many'),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(tmp_path, monkeypatch, arguments, words):
    monkeypatch.chdir(tmp_path)
    scene().write_calibrations(tmp_path)
    for name in ('a.png', 'b.png'):
        write_image(tmp_path / name, np.zeros((480, 640, 3), np.uint8))
    with pytest.raises(SurgtoolError, match=words):
        predict(tmp_path, *arguments.split())
    assert not (tmp_path / 'out').exists()
