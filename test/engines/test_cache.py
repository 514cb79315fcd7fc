"""Exported networks are kept by their shape, and a bad cache only costs time."""

from dataclasses import replace

import pytest

from surgtool_detector.engines import cache
from surgtool_detector.model.info import ModelInfo

INFO = ModelInfo('fast', ('a', 'b'), (256, 192), (128, 96))


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path / 'cache'))


def fetch(*made, **changes):
    return list(cache.cached(replace(INFO, **changes), lambda: made))


def test_models_of_one_shape_share_an_entry():
    assert fetch(b'a', b'b') == [b'a', b'b']
    assert fetch(b'unused', classes=('c', 'd'), threshold=0.1, sigma_scale=2) == [b'a', b'b']
    for change in ({'classes': ('a',)}, {'width': 0.5}, {'max_sigma': 1}, {'keypoints': ('tip',)}):
        assert fetch(b'c', **change) == [b'c']


@pytest.mark.parametrize(
    'damage', [lambda data: data[:50], lambda data: data[:33] + b'?' + data[34:]]
)
def test_a_damaged_entry_is_made_again(damage):
    fetch(b'a model')
    (entry,) = cache.cache_folder().iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert fetch(b'fresh') == fetch(b'unused') == [b'fresh']


def test_an_unwritable_one_stops_nothing(tmp_path):
    (tmp_path / 'cache').write_text('a file, where the folder should be')
    assert fetch(b'a') == [b'a']


def test_it_does_not_grow_without_end():
    for number in range(cache.KEPT + 3):
        fetch(b'a', max_sigma=1 + number)
    assert len(list(cache.cache_folder().iterdir())) == cache.KEPT
