"""Options that all commands share."""

import json

import numpy as np
import pytest
from recordings import noise, write_image
from typer.main import get_command
from typer.testing import CliRunner

from surgtool_detector import __version__
from surgtool_detector.cli.app import app
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection, Keypoint, LabelledFrame
from surgtool_detector.data.labels import labelled_pictures, read_table, table_writer
from surgtool_detector.synthetic import Scene


def surgtool(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_the_version():
    assert surgtool('--version').output == f'surgtool {__version__}\n'


@pytest.mark.parametrize(
    'name', ['predict', 'evaluate', 'pick', 'adapt', 'demo', 'play', 'train', 'register']
)
def test_every_command_that_reads_frames_takes_a_crop(name):
    assert 'crop' in [each.name for each in get_command(app).commands[name].params]


@pytest.mark.parametrize('text', ['1,2,3', '0,0,0,5', '-1,0,5,5', '0,0,5.5,5', 'left'])
def test_a_bad_crop_is_refused_with_an_example(text):
    result = surgtool('predict', 'a.mp4', '--out', 'out', f'--crop={text}')
    assert result.exit_code == 2 and 'is not X,Y,W,H' in result.output


def test_cropped_labels_move_with_their_picture(tmp_path):
    points = {'tip': Keypoint(30, 20), 'wrist': Keypoint(5, 20), 'shaft': Keypoint(0, 20)}
    labels = Detection('left', (4, 15, 32, 25), points), Detection('right', (55, 0, 60, 9))
    frame = LabelledFrame(write_image(tmp_path / 'a.png', noise(0)), 0, labels)
    ((cropped, rgb),) = labelled_pictures([frame], crop=(10, 10, 40, 30))
    kept = {'tip': Keypoint(20, 10), 'shaft': Keypoint(-10, 10)}
    assert cropped.instruments == (Detection('left', (0, 5, 22, 15), kept, hidden={'wrist'}),)
    assert np.array_equal(rgb, noise(0)[10:40, 10:50])
    with pytest.raises(SurgtoolError, match=r'a\.png: crop .* does not fit in the 64x48 frame'):
        list(labelled_pictures([frame], crop=(10, 10, 60, 30)))


@pytest.mark.slow
def test_a_crop_picks_one_of_two_scenes_and_keeps_the_frames_pixels(tmp_path):
    rgb, labels = Scene(0).frame(0)
    image = write_image(tmp_path / 'both.png', np.hstack([Scene(1).frame(0)[0], rgb]))
    with table_writer(tmp_path / 'labels.csv') as write:
        write(image, 0, [each.transformed(lambda x, y: (x + 640, y)) for each in labels])
    for command, given in (('predict', image), ('pick', image), ('evaluate', 'labels.csv')):
        options = '--crop', '640,0,640,480', '--out', tmp_path / command, '--device', 'cpu'
        options += '--weights', 'default'
        assert surgtool(command, tmp_path / given, *options).exit_code == 0
    metrics = json.loads((tmp_path / 'evaluate/metrics.json').read_text())
    assert (metrics['found'], metrics['false_positives']) == (2, 0)
    (whole,) = read_table(tmp_path / 'predict/detections.csv')
    assert [each.box[0] > 640 for each in whole.instruments] == [True, True]
    (cut_out,) = read_table(tmp_path / 'pick/labels.csv')  # It writes the crop alone.
    lefts = [sorted(each.box[0] for each in frame.instruments) for frame in (whole, cut_out)]
    np.testing.assert_allclose(np.subtract(*lefts), 640, atol=5)
