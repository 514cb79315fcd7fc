"""Each tuned engine is held to the plain torch model: within 1 px, and 0.02 of score."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from typer.testing import CliRunner

from surgtool_detector import Detector, SurgtoolError
from surgtool_detector.cli.app import app
from surgtool_detector.engines import cache, choose_device, open_engine
from surgtool_detector.engines.check import check_engine
from surgtool_detector.engines.cpu import openvino
from surgtool_detector.engines.eager import EagerEngine
from surgtool_detector.engines.folding import folded
from surgtool_detector.inference.decoding import to_detections
from surgtool_detector.model.info import DEFAULT_WEIGHTS, SHIPPED
from surgtool_detector.model.records import Predictions
from surgtool_detector.model.weights import load_model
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
def test_the_tuned_engine_gives_the_plain_models_points(name, device):
    engine = open_engine(SHIPPED[name], device)
    assert_like_plain_torch(engine, load_model(SHIPPED[name]))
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
        sigmas, seen = out['sigmas'] / np.sqrt(854 * 480), np.isfinite(points).all(2)
        assert not seen.all()  # Most of the candidates are bare background.
        found = Predictions(out['scores'], out['classes'], boxes, points, sigmas, seen=seen)
        return found._replace(tools=out['tools']), out['heatmaps']

    assert_like_plain_torch(engine, model, sizes=[(854, 480)])


@pytest.mark.slow
def test_the_cpu_engine_imports_neither_torch_nor_telemetry():
    program = (
        'import sys, surgtool_detector; surgtool_detector.Detector(device="cpu");'
        'print([name for name in sys.modules if name == "torch" or "telemetry" in name])'
    )
    assert subprocess.check_output([sys.executable, '-c', program], text=True).strip() == '[]'


def test_devices():
    assert choose_device('auto') == ('cuda:0' if torch.cuda.is_available() else 'cpu')
    with pytest.raises(SurgtoolError, match='is not there'):
        choose_device(f'cuda:{torch.cuda.device_count()}')
    with pytest.raises(SurgtoolError, match='unknown device'):
        choose_device('gpu')


@pytest.mark.skipif(torch.cuda.is_available(), reason='it needs a GPU that does not work')
def test_auto_falls_back_from_a_gpu_that_fails_and_cuda_does_not(monkeypatch, caplog):
    monkeypatch.setattr('surgtool_detector.engines._count_gpus', lambda: 1)
    assert Detector(device='auto').device == 'cpu'
    assert 'using the CPU' in caplog.text
    with pytest.raises(SurgtoolError, match='cuda:0 cannot run the model'):
        Detector(device='cuda')


class TestCache:
    @pytest.fixture(autouse=True)
    def _own_cache(self, tmp_path, monkeypatch):
        monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))
        self.weights = tmp_path / 'model.safetensors'
        self.weights.write_bytes(b'first')

    def fetch(self, *made):
        return list(cache.cached(self.weights, lambda: made))

    def test_it_follows_the_weights_content(self):
        assert self.fetch(b'a', b'b') == [b'a', b'b']
        assert self.fetch(b'unused') == [b'a', b'b']
        self.weights.write_bytes(b'other')
        assert self.fetch(b'c') == [b'c']

    @pytest.mark.parametrize(
        'damage', [lambda data: data[:50], lambda data: data.replace(b'model', b'modem')]
    )
    def test_a_damaged_entry_is_made_again(self, damage):
        self.fetch(b'a model')
        (entry,) = cache.cache_folder().iterdir()
        entry.write_bytes(damage(entry.read_bytes()))
        assert self.fetch(b'fresh') == self.fetch(b'unused') == [b'fresh']

    def test_an_unwritable_one_stops_nothing(self, tmp_path):
        (tmp_path / 'cache').write_text('a file, where the folder should be')
        assert self.fetch(b'a') == [b'a']

    def test_it_does_not_grow_without_end(self):
        for number in range(cache.KEPT + 3):
            self.weights.write_text(str(number))
            self.fetch(b'a')
        assert len(list(cache.cache_folder().iterdir())) == cache.KEPT
