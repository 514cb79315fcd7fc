"""`large` runs only on the very encoder that it was trained on, and says how to supply it."""

import pytest
from huggingface_hub import hf_hub_download

from surgtool_detector import SurgtoolError
from surgtool_detector.model import encoders
from surgtool_detector.model.info import SHIPPED
from surgtool_detector.model.presets import PRESETS
from surgtool_detector.model.weights import load_model


@pytest.fixture
def offline(monkeypatch):
    def fail(*_):
        raise ConnectionError('no route\nto the host')

    monkeypatch.setattr(encoders, 'try_to_load_from_cache', lambda *_: None)
    monkeypatch.setattr(encoders, 'hf_hub_download', fail)


def test_every_shipped_file_is_small():
    assert {'default', 'large', 'paper'} <= set(SHIPPED)
    assert all(path.stat().st_size < 10_000_000 for path in SHIPPED.values())


def test_a_failed_download_gets_one_line_with_the_cure(offline):
    with pytest.raises(SurgtoolError, match=r'no download.*set SURGTOOL_ENCODER') as caught:
        load_model(SHIPPED['large'])
    assert '\n' not in str(caught.value)


@pytest.mark.slow
def test_a_copy_serves_offline_and_another_file_does_not(offline, monkeypatch):
    copy = hf_hub_download(f'timm/{PRESETS["large"].encoder}', 'model.safetensors')
    monkeypatch.setenv('SURGTOOL_ENCODER', copy)
    assert load_model(SHIPPED['large']).info.preset == 'large'
    monkeypatch.setenv('SURGTOOL_ENCODER', str(SHIPPED['default']))
    with pytest.raises(SurgtoolError, match='is another file'):
        load_model(SHIPPED['large'])
