"""The weights file: what goes in comes out, and anything else gets one clear line."""

import json
import pickle
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file

from surgtool_detector import Detector, SurgtoolError
from surgtool_detector.model.info import DEFAULT_WEIGHTS, read_info
from surgtool_detector.model.weights import load_model, save_model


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


def test_format_1_metadata_is_read(tmp_path):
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
    save_file(load_file(DEFAULT_WEIGHTS), tmp_path / 'm.safetensors', metadata)
    assert load_model(tmp_path / 'm.safetensors').info.to_metadata() == metadata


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
        (lambda path: altered(path, format_version=2, novelty=1), 'newer than this release'),
        (lambda path: altered(path, preset='huge'), "unknown preset 'huge'"),
        (lambda path: altered(path, input_size=[99999, 384]), 'input sizes'),
        (lambda path: altered(path, classes=['left', 'right', 'up']), 'do not fit'),
        (lambda path: altered(path, {'box_net.head.bias': torch.full([14], torch.nan)}), 'NaN'),
    ],
)
def test_a_bad_file_gets_one_line_with_its_path_and_the_cause(tmp_path, make, cause):
    path = tmp_path / 'model.safetensors'
    make(path)
    with pytest.raises(SurgtoolError, match=cause) as caught:
        Detector(path, 'cpu')
    assert str(caught.value).startswith(str(path))
    assert '\n' not in str(caught.value)
