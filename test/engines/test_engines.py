"""Each tuned engine is held to the plain torch model: within 1 px, and 0.02 of score."""

import math
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from typer.testing import CliRunner

from surgtool_detector import SurgtoolError
from surgtool_detector.cli.app import app
from surgtool_detector.engines import open_engine
from surgtool_detector.engines.check import check_engine
from surgtool_detector.engines.eager import EagerEngine
from surgtool_detector.engines.folding import folded
from surgtool_detector.engines.openvino_import import openvino
from surgtool_detector.inference.decoding import to_detections
from surgtool_detector.inference.predictor import Predictor
from surgtool_detector.model.info import DEFAULT_WEIGHTS, SHIPPED
from surgtool_detector.model.records import Predictions
from surgtool_detector.model.weights import load_model, save_model
from surgtool_detector.synthetic import Scene

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason='there is no CUDA GPU')


@pytest.fixture(scope='module')
def model():
    return load_model(DEFAULT_WEIGHTS)


def assert_like_plain_torch(engine, model, sizes=((640, 480), (512, 384), (854, 480))):
    compared = 0
    for seed, size in enumerate(sizes):
        scene = Scene(seed, size, ('left', 'right', 'right_2')[: 1 + (seed + 1) % 3])
        for index in (0, 25, 50):
            frame = scene.frame(index)[0]
            (tuned, heatmaps), plain = engine(frame, 0.3), EagerEngine(model)(frame, 0.3)
            np.testing.assert_allclose(heatmaps, plain[1], atol=0.02)
            found = to_detections(tuned, model.info, (0, 0, *size), 0.3)
            assert len(to_detections(plain[0], model.info, (0, 0, *size), 0.28)) >= len(found)
            for want in to_detections(plain[0], model.info, (0, 0, *size), 0.4):
                got = min(found, key=lambda d: np.abs(np.subtract(d.box, want.box)).max())
                assert got.instrument == want.instrument
                assert got.box == pytest.approx(want.box, abs=1)
                assert len(got.keypoints.keys() ^ want.keypoints.keys()) <= 1
                for name in got.keypoints.keys() & want.keypoints.keys():
                    assert got.keypoints[name] == pytest.approx(want.keypoints[name], abs=1)
                assert got.score == pytest.approx(want.score, abs=0.02)
                compared += 1
    assert compared >= 3 * len(sizes)


@pytest.mark.parametrize('device', ['cpu', pytest.param('cuda:0', marks=needs_gpu)])
@pytest.mark.parametrize('name', ['default', 'large'])
@pytest.mark.slow
def test_the_tuned_engine_gives_the_plain_models_points(name, device, tmp_path):
    model = load_model(SHIPPED[name])
    model.info = replace(model.info, ranges=())  # int8 has a test of its own.
    save_model(model, tmp_path / 'float.safetensors')
    engine = open_engine(tmp_path / 'float.safetensors', device)
    assert_like_plain_torch(engine, model)
    found, heatmaps = engine(Scene().frame(0)[0], 0.01)
    first = [*found.named().values(), heatmaps]
    kept = [array.copy() for array in first]
    engine(Scene().frame(60)[0], 0.01)
    for array, copy in zip(first, kept, strict=True):
        np.testing.assert_array_equal(array, copy, 'the next frame overwrote a result')


@pytest.mark.slow
def test_the_network_that_the_gpu_runs_gives_them_too(model):
    half = folded(model, torch.float16)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in half.modules())
    assert_like_plain_torch(EagerEngine(half), model, sizes=[(640, 480)])
    check_engine(EagerEngine(half), model)


@pytest.mark.parametrize(('name', 'cells'), [('default', (48, 64)), ('large', (36, 48))])
@pytest.mark.slow
def test_that_network_is_one_graph_that_never_waits_for_the_gpu(name, cells):
    half = folded(load_model(SHIPPED[name]), torch.float16).to('meta')  # Reading a value raises.
    frame = torch.empty(480, 640, 3, dtype=torch.uint8, device='meta')
    found, heatmaps = torch.compile(half, fullgraph=True, backend='eager')(frame)
    assert (found.boxes.shape, heatmaps.shape) == ((8, 4), (2, *cells))
    assert found.boxes.dtype == heatmaps.dtype == torch.float32


@pytest.mark.parametrize(
    'spoil',
    [
        lambda found, heat: (found._replace(boxes=found.boxes * np.nan), heat),
        lambda found, heat: (found, heat * np.nan),
        lambda found, heat: (found._replace(keypoints=found.keypoints + 0.03), heat),
        lambda found, heat: (found._replace(labels=1 - found.labels), heat),
    ],
    ids=['overflow in the box net', 'overflow in the hourglass', 'a wrong tip', 'the wrong arm'],
)
def test_an_engine_with_wrong_answers_fails_its_check(model, spoil):
    with pytest.raises(RuntimeError, match='differ from the plain'):
        check_engine(lambda *call: spoil(*EagerEngine(model)(*call)), model)


@pytest.mark.slow
def test_the_exported_file_gives_them_too(model, tmp_path):
    result = CliRunner().invoke(app, ['export', '--out', str(tmp_path), '--size', '854x480'])
    assert result.exit_code == 0, result.output
    proto = onnx.load(tmp_path / 'model.onnx')
    onnx.checker.check_model(proto)
    assert {p.key: p.value for p in proto.metadata_props} == model.info.to_metadata()
    assert b'surgtool_detector/model' not in proto.SerializeToString()
    compiled = openvino.compile_model(
        tmp_path / 'model.onnx', 'CPU', {'INFERENCE_PRECISION_HINT': 'f32'}
    )

    def engine(frame, _):
        out = compiled({'frame': frame})
        boxes, points = out['boxes'] / ((854, 480) * 2), out['keypoints'] / (854, 480)
        np.testing.assert_array_equal(out['tips'], out['keypoints'][:, 0])
        sigmas, seen = out['sigmas'] / model.info.sigma_unit((854, 480)), np.isfinite(points).all(2)
        assert not seen.all()  # Most of the candidates are bare background.
        found = Predictions(out['scores'], out['classes'], boxes, points, sigmas, seen=seen)
        return found._replace(tools=out['tools']), out['heatmaps']

    assert_like_plain_torch(engine, model, sizes=[(854, 480)])


def test_a_first_start_on_the_cpu_needs_no_torch_and_no_export(tmp_path):
    program = (
        'import sys; sys.modules["torch"] = None;'
        'import surgtool_detector; surgtool_detector.Detector(device="cpu");'
        'print([name for name in sys.modules if "telemetry" in name])'
    )
    environment = os.environ | {'XDG_CACHE_HOME': str(tmp_path)}
    run = subprocess.run([sys.executable, '-c', program], env=environment, capture_output=True)
    assert run.stdout == b'[]\n', f'run scripts/export-network if this is stale: {run.stderr}'


def test_int8_moves_points_by_a_fraction_of_their_sigma(model):
    assert model.info.ranges
    tuned, shifts = Predictor(DEFAULT_WEIGHTS, 'cpu'), []
    for seed in range(4):
        frame = Scene(seed).frame(0)[0]
        found = {each.instrument: each for each in tuned(frame, 0.5).detections}
        for want in Predictor(model)(frame, 0.55).detections:
            points = found[want.instrument].keypoints
            both = points.keys() & want.keypoints.keys() - {'shaft'}  # It only marks a direction.
            shifts += [math.dist(points[n][:2], want.keypoints[n][:2]) / points[n][2] for n in both]
    assert len(shifts) > 30
    assert np.median(shifts) < 0.25
    assert max(shifts) < 1


def test_threads_limits_the_engine():
    network = Predictor(device='cpu', threads=1)._engine._locate
    assert network.compiled.get_property('INFERENCE_NUM_THREADS') == 1
    with pytest.raises(SurgtoolError, match='threads is -1'):
        Predictor(threads=-1)
