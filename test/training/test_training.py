"""`surgtool train`, on generated scenes."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scene_labels import ARMS, prepared, write_labels

from surgtool_detector import SurgtoolError
from surgtool_detector.model.info import read_info
from surgtool_detector.model.presets import PRESETS
from surgtool_detector.model.weights import load_model
from surgtool_detector.synthetic import Scene
from surgtool_detector.training import run, trainer
from surgtool_detector.training.checkpoint import RunFolder
from surgtool_detector.training.config import TrainConfig
from surgtool_detector.training.splits import read_splits
from surgtool_detector.training.store import FrameStore

pytestmark = pytest.mark.slow


@pytest.fixture(scope='module')
def labels(tmp_path_factory):
    return write_labels(tmp_path_factory.mktemp('labels'), 10)


@pytest.fixture
def brief(labels, tmp_path, monkeypatch):
    """Settings for a few steps of a new model, on small pictures."""
    monkeypatch.setitem(
        PRESETS, 'fast', PRESETS['fast']._replace(input_size=(256, 192), hourglass_size=(128, 96))
    )
    return TrainConfig(
        [labels], tmp_path / 'run', encoder='none', epochs=[3], batch=[4], device='cpu'
    )


def test_both_stages_learn(brief, tmp_path):
    history = []
    many = write_labels(tmp_path, 40)
    outcome = run.train(
        replace(brief, labels=[many], epochs=[40], batch=[8], generated=0, threshold=0.2),
        history.append,
    )
    first, last = history[0]['losses'], history[-1]['losses']
    for loss in ('heat', 'coarse', 'box', 'points'):
        assert last[loss] < 0.85 * first[loss], loss
    assert outcome.after['ap50'] > 0.3
    assert outcome.after['tip_error'] < 20
    left = {path.name for path in brief.out.iterdir()}
    assert left == {
        'model.safetensors',
        'checkpoint.safetensors',
        'settings.json',
        'curves.png',
        'batch.jpg',
    }
    assert json.loads((brief.out / 'settings.json').read_text())['epochs'] == [40]


def test_an_interrupted_run_resumes_to_the_very_same_model(brief, tmp_path):
    whole = run.train(replace(brief, out=tmp_path / 'whole'))

    def interrupt(entry):
        if entry['epoch'] > 1.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.train(brief, interrupt)
    later = []
    resumed = run.train(replace(brief, epochs=(), batch=(), resume=True), later.append)
    assert 0 < len(later) < 3
    torch.testing.assert_close(load_file(resumed.model), load_file(whole.model), rtol=0, atol=0)
    assert run.train(replace(brief, resume=True), pytest.fail).after == resumed.after


def test_an_earlier_run_is_never_overwritten(brief):
    brief = replace(brief, epochs=[1])
    run.train(brief)
    before = {path: path.read_bytes() for path in brief.out.iterdir()}
    with pytest.raises(SurgtoolError, match='holds an earlier run'):
        run.train(brief)
    with pytest.raises(SurgtoolError, match='started with other seed'):
        run.train(replace(brief, seed=1, resume=True))
    lock = RunFolder(brief.out, {}).claim()
    with pytest.raises(SurgtoolError, match='still going'):
        run.train(replace(brief, resume=True))
    os.close(lock)
    assert {path: path.read_bytes() for path in brief.out.iterdir()} == before


def test_a_bad_row_stops_it_before_anything_is_written(brief, labels):
    bad = labels.with_name('bad.csv')
    bad.write_text(labels.read_text() + '0.png,0,left,1,2,three,4\n')
    with pytest.raises(SurgtoolError, match=r'bad.csv, line 22: x2'):
        run.train(replace(brief, labels=[bad]))
    assert not brief.out.exists()


def test_a_run_that_diverges_says_so_and_writes_no_model(brief):
    with pytest.raises(SurgtoolError, match='no longer finite'):
        run.train(replace(brief, learning_rates=[1e30]))
    assert not (brief.out / 'model.safetensors').exists()


def test_batches_of_empty_frames_and_labels_without_tips(brief, tmp_path):
    table = write_labels(tmp_path, 10, lambda label: replace(label, keypoints={}))
    rows = table.read_text().splitlines()[:3] + [f'{index}.png,0,,,,,' for index in range(1, 10)]
    table.write_text('\n'.join(rows))
    history = []
    outcome = run.train(replace(brief, labels=[table], batch=[2], epochs=[1]), history.append)
    assert np.isfinite(list(history[0]['losses'].values())).all()
    assert not read_info(outcome.model).has_tips


def test_validation_classes_that_the_model_lacks_are_refused(brief, tmp_path):
    other = write_labels(tmp_path, 2, lambda label: replace(label, instrument=ARMS[label.id]))
    with pytest.raises(SurgtoolError, match='PSM1, PSM2, which the training labels lack'):
        run.train(replace(brief, val=[other]))


def test_resuming_with_fewer_epochs_than_are_done_still_gives_a_model(brief, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, 'CHECKPOINT_SECONDS', 0)
        patch.setattr(trainer, 'REPORTS', 1)
        patch.setattr(trainer.Validator, '__call__', interrupt)
        run.train(brief)
    assert run.train(replace(brief, epochs=[1], resume=True)).model.exists()


def test_the_paper_preset_trains_in_two_steps(brief, monkeypatch):
    small = PRESETS['paper']._replace(input_size=(128, 128), hourglass_size=(128, 128))
    monkeypatch.setitem(PRESETS, 'paper', small)
    history = []
    outcome = run.train(replace(brief, preset='paper', width=0.03, epochs=[1]), history.append)
    assert [entry['stage'] for entry in history] == ['hourglass', 'vgg']
    assert load_model(outcome.model).info.preset == 'paper'


def test_a_quick_paper_run_keeps_its_hourglass_frozen_and_resumes_exactly(brief, tmp_path):
    brief = replace(brief, preset='paper', width=0.03, quick=True, epochs=[2])
    whole = load_file(run.train(replace(brief, out=tmp_path / 'whole')).model)

    def interrupt(entry):
        if entry['epoch'] == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run.train(brief, interrupt)
    midway = load_file(brief.out / 'checkpoint.safetensors')
    resumed = load_file(run.train(replace(brief, resume=True)).model)
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    changed = {key for key in whole if not torch.equal(whole[key], midway[f'model/{key}'])}
    assert {key.partition('.')[0] for key in changed} == {'box_net'}
    assert 'box_net.features.0.0.0.weight' in changed


def test_two_processes_train_as_one(labels, tmp_path):
    launch = '-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d'
    loopback = '--rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1'
    train = (
        '-m surgtool_detector train --encoder none --epochs 2 --batch 2 --generated 0 --device cpu'
    )
    output = subprocess.check_output(
        [sys.executable, *f'{launch} {loopback} {train}'.split(), labels, '--out', tmp_path],
        env=os.environ | {'GLOO_SOCKET_IFNAME': 'lo'},
        text=True,
    )
    assert output.count('Wrote') == 1
    # 8 frames, twice over, in batches of 2 on each of 2 processes.
    assert load_file(tmp_path / 'checkpoint.safetensors')['0/step'] == 4
    assert load_model(tmp_path / 'model.safetensors').info.classes == ('left', 'right')


@pytest.mark.skipif(not torch.cuda.is_available(), reason='there is no CUDA GPU')
def test_it_trains_on_a_gpu(brief):
    history = []
    run.train(replace(brief, device='cuda', epochs=[20]), history.append)
    assert history[-1]['losses']['heat'] < history[0]['losses']['heat']


def test_classes_take_the_spelling_of_the_model_and_the_training_labels(brief, tmp_path):
    def spelled(how):
        (tmp_path / how.__name__).mkdir()
        return write_labels(
            tmp_path / how.__name__, 2, lambda label: replace(label, instrument=how(ARMS[label.id]))
        )

    upper, lower = spelled(str.upper), spelled(str.lower)
    first = run.train(replace(brief, labels=[upper], val=[lower], epochs=[1]))
    again = prepared(replace(brief, labels=[lower], start_from=str(first.model), epochs=[1]))[0]
    assert first.info.classes == again.info.classes == ('PSM1', 'PSM2')


def test_a_given_threshold_is_kept_in_place_of_a_calibrated_one(brief, monkeypatch):
    monkeypatch.setattr('surgtool_detector.training.validation.ENOUGH_TO_CHOOSE', 1)
    outcome = run.train(replace(brief, epochs=[1], threshold=0.12))
    assert read_info(outcome.model).threshold == outcome.after['threshold'] == 0.12


def test_quick_is_refused_for_the_fast_preset(brief):
    with pytest.raises(SurgtoolError, match='--quick is for --preset paper'):
        run.train(replace(brief, quick=True))


def test_a_mapped_class_that_only_the_training_labels_have_gets_no_message(brief, tmp_path, caplog):
    other = write_labels(tmp_path, 2, lambda label: replace(label, instrument='other'))
    config = replace(brief, labels=[*brief.labels, other], val=brief.labels, rename={'other': ''})
    assert len(read_splits(config, None).train) == 12
    assert not caplog.text


def test_a_full_disk_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr('tempfile.TemporaryFile', lambda **_: Path('/dev/full').open('wb'))  # noqa: SIM115
    with pytest.raises(OSError, match='No space left'):
        FrameStore(tmp_path).append(Scene().frame(0)[0])


def test_a_run_tidies_up_after_a_killed_one(tmp_path):
    for name in ('.checkpoint.123.part.safetensors', 'notes.part.txt'):
        (tmp_path / name).touch()
    os.close(RunFolder(tmp_path, {}).claim())
    assert [path.name for path in tmp_path.iterdir()] == ['notes.part.txt']
