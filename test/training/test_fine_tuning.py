"""`surgtool train --from`, on generated scenes."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from scene_labels import ARMS, prepared, write_labels
from typer.testing import CliRunner

from surgtool_detector.cli.app import app
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.model.info import DEFAULT_WEIGHTS, read_info
from surgtool_detector.model.weights import load_model
from surgtool_detector.synthetic import Scene
from surgtool_detector.training import run
from surgtool_detector.training.config import TrainConfig

pytestmark = pytest.mark.slow


@pytest.fixture(scope='module')
def labels(tmp_path_factory):
    return write_labels(tmp_path_factory.mktemp('labels'), 10)


def test_fine_tuning_takes_new_names_a_third_arm_and_no_tips(tmp_path):
    def relabel(label):
        return replace(label, instrument=ARMS[label.id], keypoints={}, id='')

    table = write_labels(tmp_path, 10, relabel, tuple(ARMS))
    command = f'train {table} --from default --epochs 2 --batch 4 --out {tmp_path}/run'
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert 'Before, on 2 held-out frames' in result.output
    assert 'After, on 2 held-out frames' in result.output
    model = load_model(tmp_path / 'run/model.safetensors')
    assert model.info.classes == ('PSM1', 'PSM2', 'PSM3')
    assert not model.info.has_tips
    assert 'publishes no tips' in result.output
    rgb, truth = Scene(0, (320, 240), tuple(ARMS)).frame(0)
    psm2 = next(d for d in Predictor(model)(rgb, 0).detections if d.instrument == 'PSM2')
    assert psm2.box == pytest.approx(truth[0].box, abs=12)


def test_the_two_sides_under_new_names_are_still_mirror_images(tmp_path):
    table = write_labels(tmp_path, 4, lambda label: replace(label, instrument=ARMS[label.id]))
    outcome = run.train(
        TrainConfig([table], tmp_path / 'run', start_from='default', epochs=[1], batch=[4])
    )
    assert read_info(outcome.model).mirrored == (('PSM1', 'PSM2'),)
    assert 'generated scenes' in outcome.info.trained_on
    assert outcome.after == {}


def test_tool_types_that_lean_to_one_side_are_not_taken_for_sides(tmp_path):
    usual, swapped = {'left': 'grasper', 'right': 'hook'}, {'left': 'hook', 'right': 'grasper'}
    names = iter([usual] * 6 + [swapped] * 2)
    table = write_labels(
        tmp_path, 4, lambda label: replace(label, instrument=next(names)[label.id])
    )
    settings = TrainConfig([table], tmp_path, start_from='default')
    model, _, dataset = prepared(settings)
    assert (model.info.mirrored, dataset.flips, dataset.config.generated) == ((), False, 0)


def test_fine_tuning_is_drawn_back_towards_the_starting_weights(labels, tmp_path):
    run.train(
        TrainConfig([labels], tmp_path, start_from='default', epochs=[1], batch=[8], generated=0)
    )
    name, after = 'hourglass.head.weight', load_file(tmp_path / 'checkpoint.safetensors')
    start, trained = load_file(DEFAULT_WEIGHTS)[name], after[f'model/{name}']
    moved = (after[f'ema/{name}'] - start).norm() / (trained - start).norm()
    assert moved.item() == pytest.approx(0.6, abs=0.02)


def test_it_says_when_fine_tuning_did_not_help(labels, tmp_path):
    command = (
        f'train {labels} --from default --epochs 1 --learning-rate 0 --batch 2 --out {tmp_path}'
    )
    assert 'no better' in CliRunner().invoke(app, command.split(), catch_exceptions=False).output


def test_full_training_from_a_model_is_not_drawn_back(labels, tmp_path):
    settings = TrainConfig([labels], tmp_path, start_from='default', full=True, generated=0)
    recipe = prepared(settings)[1]
    (stage,) = recipe.stages
    assert (stage.weight_interpolation, stage.frozen_batchnorm, recipe.augmentation_strength) == (
        0,
        False,
        1,
    )


def test_a_class_with_one_label_is_no_evidence_of_a_mirror_pair(tmp_path):
    names = {'left': 'grasper', 'right': 'hook'}
    table = write_labels(tmp_path, 4, lambda label: replace(label, instrument=names[label.id]))
    header, *rows = table.read_text().splitlines()
    table.write_text('\n'.join([header, *rows[:2], *(r for r in rows[2:] if 'hook' not in r)]))
    model, _, dataset = prepared(TrainConfig([table], tmp_path, start_from='default'))
    assert (model.info.mirrored, dataset.flips) == ((), False)


def test_a_large_model_starts_from_a_fast_one_and_leaves_its_encoder_out(labels, tmp_path):
    config = TrainConfig([labels], tmp_path, preset='large', start_from='default', full=True)
    outcome = run.train(replace(config, views=2, epochs=[1], batch=[4], learning_rates=[0]))
    tensors, start = load_file(outcome.model), load_file(DEFAULT_WEIGHTS)
    assert not any(name.startswith('encoder.') for name in tensors)
    name = 'jaw_net.keypoint_head.weight'
    torch.testing.assert_close(tensors[name], start[name])


def test_a_crop_moves_the_labels_with_the_picture(labels, tmp_path):
    config = TrainConfig([labels], tmp_path, start_from='default', generated=0)
    whole, cut = (
        prepared(replace(config, crop=c))[2].sources.real for c in (None, (0, 0, 320, 200))
    )
    assert cut.picture(0).shape == (200, 320, 3)
    tips = whole.targets[0].keypoints[:, 0] * (1, 240 / 200)
    assert cut.targets[0].keypoints[:, 0] == pytest.approx(tips)
