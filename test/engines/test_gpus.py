"""What happens round a GPU that is missing or unfit. Only the driver's answers are made up."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from surgtool_detector import Detector, SurgtoolError
from surgtool_detector.engines import GpuError, choose_device, cuda, driver
from surgtool_detector.engines.eager import EagerEngine
from surgtool_detector.model.info import DEFAULT_WEIGHTS, SHIPPED
from surgtool_detector.training.distributed import process_group

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason='it needs a GPU that fails')
ABSENT = 'av jinja2 matplotlib mcap onnx onnxscript openvino rclpy rosbags scipy zstandard'


def test_devices():
    assert choose_device('auto') == ('cuda:0' if torch.cuda.is_available() else 'cpu')
    with pytest.raises(SurgtoolError, match='is not there'):
        choose_device(f'cuda:{driver.find_gpus().count}')
    with pytest.raises(SurgtoolError, match='unknown device'):
        choose_device('gpu')


@without_gpu
@pytest.mark.parametrize(
    ('built_for', 'driver_runs', 'cause'),
    [
        ('13.0', 12040, 'the driver runs CUDA up to 12.4, and torch needs 13.0'),
        ('13.0', 13000, 'torch cannot run on this GPU'),
        (None, 13000, 'built for the CPU alone'),
    ],
)
def test_a_gpu_that_torch_cannot_use_gets_one_line(
    monkeypatch, caplog, built_for, driver_runs, cause
):
    monkeypatch.setattr(driver, 'find_gpus', lambda: driver.Gpus(1, driver_runs))
    monkeypatch.setattr(torch.version, 'cuda', built_for)
    assert choose_device('auto') == 'cpu'
    assert cause in caplog.text
    with pytest.raises(SurgtoolError, match=cause) as caught, process_group('cuda'):
        pytest.fail('training began')
    assert '\n' not in str(caught.value)


@without_gpu
def test_auto_falls_back_from_an_engine_that_fails_and_cuda_does_not(monkeypatch, caplog):
    monkeypatch.setattr(driver, 'find_gpus', lambda: driver.Gpus(1, 13000))
    monkeypatch.setattr(driver, 'torch_fault', lambda *_: None)
    monkeypatch.setenv('TORCHINDUCTOR_CACHE_DIR', 'unused')
    assert Detector(device='auto').device == 'cpu'
    assert 'using the CPU' in caplog.text
    with pytest.raises(GpuError, match='cuda:0 cannot run the model'):
        Detector(device='cuda')


def test_compiled_kernels_that_fail_the_check_give_way_to_plain_ones(monkeypatch, tmp_path):
    def engine(model, _, fused):
        def run(*call):
            found, heatmaps = EagerEngine(model)(*call)
            return found, heatmaps + fused

        run.fused = fused
        return run

    monkeypatch.setattr(cuda, 'CudaEngine', engine)
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))
    monkeypatch.setenv('TORCHINDUCTOR_CACHE_DIR', cuda.default_cache_dir())
    assert not cuda.open_checked(DEFAULT_WEIGHTS, 'cuda:0').fused
    assert Path(os.environ['TORCHINDUCTOR_CACHE_DIR']).is_relative_to(tmp_path)


def test_the_host_programs_precision_setting_does_no_harm(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.conv, 'fp32_precision', 'ieee')
    with cuda.timed_convolutions():
        assert torch.backends.cudnn.benchmark
    assert not torch.backends.cudnn.benchmark


@pytest.mark.slow
def test_check_gpu_runs_with_torch_timm_and_opencv_alone(tmp_path):
    (tmp_path / 'sitecustomize.py').write_text(
        f'import sys\nsys.modules.update(dict.fromkeys({ABSENT.split()}))\n'
    )
    run = subprocess.run(
        [Path(__file__).parents[2] / 'scripts/check-gpu', '--device', 'cpu'],
        env=os.environ | {'PYTHON': sys.executable, 'PYTHONPATH': str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    for check in ('training', *(f'{name}: 1920x1080' for name in SHIPPED)):
        assert check in run.stdout
