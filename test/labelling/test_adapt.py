"""`surgtool adapt`, and the pseudo-labels that it trains on."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from surgtool_detector import Detection, SurgtoolError
from surgtool_detector.cli.app import app
from surgtool_detector.core.records import Keypoint, Result
from surgtool_detector.data.labels import read_labels
from surgtool_detector.data.sources import open_source
from surgtool_detector.data.sources.stills import image_size
from surgtool_detector.labelling.adapting import label_recordings, widen_sigmas
from surgtool_detector.labelling.folder import new_folder
from surgtool_detector.labelling.pseudo_labels import consensus, pseudo_labels
from surgtool_detector.model.info import DEFAULT_WEIGHTS, read_info
from surgtool_detector.model.weights import load_model, save_model
from surgtool_detector.synthetic import Scene

POINTS = {'tip': Keypoint(190, 150, 3), 'hinge': Keypoint(150, 150, 3)}
ARM = Detection('left', (100, 100, 200, 200), POINTS, 0.8, tool='forceps')


def moved(detection, step):
    return detection.transformed(lambda x, y: (x + step, y))


@given(st.floats(-30, 30))
def test_an_instrument_that_moves_on_keeps_its_label(step):
    labels = consensus([[ARM], [moved(ARM, 2)], [moved(ARM, step)]], 0.5, 640)
    (label,) = labels.instruments
    assert not labels.doubtful
    assert (label.tip, label.tool, label.score) == ((191, 150), 'forceps', 1)


def test_what_the_views_disagree_on_is_unlabelled_not_hidden():
    other = replace(ARM, keypoints=POINTS | {'tip': Keypoint(190, 180)}, tool='scissors')
    (label,) = consensus([[ARM], [other]], 0.5, 640).instruments
    assert (list(label.keypoints), label.hidden, label.tool) == (['hinge'], frozenset(), 'unknown')


@pytest.mark.parametrize(
    ('views', 'doubtful'),
    [
        ([[ARM], []], True),
        ([[], [ARM]], True),
        ([[ARM], [replace(ARM, instrument='right')]], True),
        ([[ARM], [ARM], [moved(ARM, 90)]], True),
        ([[replace(ARM, score=0.45)], []], False),
        ([[], []], False),
    ],
)
def test_a_frame_is_doubtful_if_an_instrument_comes_and_goes(views, doubtful):
    assert consensus(views, 0.5, 640).doubtful == doubtful


def test_the_mirror_image_swaps_sides_and_jaws():
    def detect(rgb, _):
        left = bool(rgb[0, 0, 0])
        x, (first, second) = (200 if left else 440), ((140, 160) if left else (160, 140))
        jaws = {'jaw1': Keypoint(x, first), 'jaw2': Keypoint(x, second)}
        return [Detection('left' if left else 'right', (x - 50, 100, x + 50, 200), jaws)]

    rgb = np.zeros((480, 640, 3), np.uint8)
    rgb[0, 0] = 1
    labels = pseudo_labels(detect, 0.5, {'left': 'right', 'right': 'left'}.get, rgb, None)
    assert labels == (tuple(detect(rgb, 0)), False)


@pytest.mark.parametrize(('crop', 'size'), [(None, (320, 240)), ((0, 0, 500, 300), (500, 300))])
def test_borders_are_cut_off_unless_a_crop_overrules_that(tmp_path, crop, size):
    frame = np.zeros((360, 640, 3), np.uint8)
    frame[40:280, 100:420] = Scene(0, (320, 240)).frame(0)[0] // 2 + 60
    cv2.imwrite(str(tmp_path / 'frame.png'), frame)

    def blind(rgb, threshold):
        return Result([], np.zeros((2, 1, 1)))

    blind.info = read_info(DEFAULT_WEIGHTS)
    label_recordings(blind, [open_source(tmp_path / 'frame.png', crop=crop)], tmp_path / 'out', 1)
    (image,) = tmp_path.glob('out/steady/images/*')
    assert image_size(image) == size


@pytest.mark.slow
@pytest.mark.parametrize(('learnt', 'kept'), [(0.25, 0.5), (2, 2)])
def test_sigmas_that_have_shrunk_are_widened_halfway_back(tmp_path, learnt, kept):
    with new_folder(tmp_path / 'steady', ('left', 'right')) as add:
        add('0', *Scene().frame(0), 1)
    model, adapted = load_model(DEFAULT_WEIGHTS), tmp_path / 'model.safetensors'
    scale = model.info.sigma_scale
    model.info = replace(model.info, sigma_scale=learnt * scale)
    save_model(model, adapted)
    info = widen_sigmas(adapted, DEFAULT_WEIGHTS, tmp_path / 'steady/labels.csv')
    assert info == read_info(adapted)
    assert info.sigma_scale == pytest.approx(kept * scale, abs=0.001)


@pytest.mark.slow
def test_it_labels_a_recording_and_fine_tunes_on_it(tmp_path):
    scene, frames, out = Scene(0, (320, 240)), tmp_path / 'frames', tmp_path / 'out'
    frames.mkdir()
    for index in range(24):
        cv2.imwrite(str(frames / f'{index:02}.png'), scene.frame(index)[0][..., ::-1])
    command = f'adapt {frames} --out {out} --teacher default --count 8 --epochs 1'.split()
    output = CliRunner().invoke(app, command, catch_exceptions=False).output
    assert output.count('agreed with the teacher') == 2
    first = read_labels([out / 'steady/labels.csv']).frames[0]
    for label in scene.frame(1)[1]:
        (taught,) = (each for each in first.instruments if each.instrument == label.instrument)
        assert taught.box == pytest.approx(label.box, abs=12)
    before, after = read_info(DEFAULT_WEIGHTS), read_info(out / 'model.safetensors')
    learnt = {name: getattr(after, name) for name in ('trained_on', 'ranges', 'sigma_scale')}
    assert after == replace(before, **learnt) and after.sigma_scale >= before.sigma_scale
    with pytest.raises(SurgtoolError, match='may hold corrections'):
        CliRunner().invoke(app, command, catch_exceptions=False)
