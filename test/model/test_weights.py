"""The weights file: what goes in comes out, and anything else gets one clear line."""

import json
import pickle
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from surgtool_detector import Detector, SurgtoolError
from surgtool_detector.model.info import DEFAULT_WEIGHTS, read_info
from surgtool_detector.model.weights import load_model, save_model
from surgtool_detector.synthetic import Scene


@pytest.fixture(scope='module')
def format_1(tmp_path_factory):
    """The model that release 0.1.0 shipped."""
    command = ['git', 'show', 'ca9d78f:surgtool_detector/model/default.safetensors']
    shown = subprocess.run(command, capture_output=True, cwd=Path(__file__).parent)
    if shown.returncode:
        pytest.skip('this clone lacks the history of release 0.1.0')
    path = tmp_path_factory.mktemp('release') / 'model.safetensors'
    path.write_bytes(shown.stdout)
    return path


def test_tensors_and_settings_come_back(tmp_path):
    model = load_model(DEFAULT_WEIGHTS)
    model.info = replace(
        model.info, classes=('=1+1', 'nädle "driver"'), mirrored=(), threshold=0.25
    )
    save_model(model, tmp_path / 'm.safetensors')
    again = load_model(tmp_path / 'm.safetensors')
    assert again.info == model.info
    torch.testing.assert_close(again.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert [path.name for path in tmp_path.iterdir()] == ['m.safetensors']


@pytest.mark.slow
def test_a_file_of_format_1_gives_what_it_gave(format_1):
    left, right = Detector(format_1, 'cpu')(Scene().frame(0)[0]).detections
    assert (left.id, right.id) == ('left', 'right')
    assert (left.score, right.score) == pytest.approx((0.8224, 0.7884), abs=0.002)
    assert (*left.box, *left.tip) == pytest.approx(
        (167.18, 225.09, 287.59, 273, 282.69, 241.54), abs=0.1
    )
    assert (*right.box, *right.tip) == pytest.approx(
        (373.24, 283.1, 471.23, 335.17, 377.8, 297.78), abs=0.1
    )


def test_format_1_metadata_is_read(tmp_path, format_1):
    metadata = {
        'format_version': '1',
        'preset': '"fast"',
        'classes': '["PSM1", "PSM2"]',
        'input_size': '[512, 384]',
        'hourglass_size': '[256, 192]',
        'width': '1.0',
        'mirrored': '[["PSM1", "PSM2"]]',
        'has_tips': 'false',
        'threshold': '0.45',
        'trained_on': '["rig/labels.csv"]',
    }
    save_file(load_file(format_1), tmp_path / 'm.safetensors', metadata)
    info = load_model(tmp_path / 'm.safetensors').info
    assert (info.classes, info.keypoints, info.threshold) == (('PSM1', 'PSM2'), (), 0.45)
    assert (info.mirrored, info.trained_on) == ((('PSM1', 'PSM2'),), ('rig/labels.csv',))


def altered(path, tensors=None, **fields):
    metadata = read_info(DEFAULT_WEIGHTS).to_metadata()
    metadata |= {key: json.dumps(value) for key, value in fields.items()}
    save_file(load_file(DEFAULT_WEIGHTS) | (tensors or {}), path, metadata)


@pytest.mark.parametrize(
    ('make', 'cause'),
    [
        (lambda path: None, 'no such weights file'),
        (lambda path: path.mkdir(), 'a folder'),
        (lambda path: path.write_bytes(b''), 'cut short'),
        (lambda path: path.write_bytes(DEFAULT_WEIGHTS.read_bytes()[:-100]), 'cut short'),
        (lambda path: path.write_bytes(pickle.dumps({'weights': 1})), 'a pickle'),
        (lambda path: torch.save({'weights': torch.zeros(1)}, path), 'a pickle'),
        (lambda path: save_file({'weights': torch.zeros(1)}, path), 'not a surgtool model'),
        (lambda path: altered(path, format_version=3, novelty=1), 'newer than this release'),
        (lambda path: altered(path, preset='huge'), "unknown preset 'huge'"),
        (lambda path: altered(path, input_size=[99999, 384]), 'input sizes'),
        (lambda path: altered(path, classes=['left', 'right', 'up']), 'do not fit'),
        (lambda path: altered(path, {'hourglass.head.bias': torch.full([6], torch.nan)}), 'NaN'),
    ],
)
def test_a_bad_file_gets_one_line_with_its_path_and_the_cause(tmp_path, make, cause):
    path = tmp_path / 'model.safetensors'
    make(path)
    with pytest.raises(SurgtoolError, match=cause) as caught:
        Detector(path, 'cpu')
    assert str(caught.value).startswith(str(path))
    assert '\n' not in str(caught.value)
