"""Small files that would fill the memory or the stack."""

import zipfile

import pytest

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.data.labels import read_labels
from surgtool_detector.data.paths import read_json, read_yaml


def aliases(levels, width):
    lines = (f'a{n}: &a{n} [{", ".join([f"*a{n - 1}"] * width)}]\n' for n in range(1, levels))
    return f'a0: &a0 [x]\n{"".join(lines)}names: [a]\ntrain: *a{levels - 1}\n'


FILES = {
    'aliases.yaml': (aliases(12, 9), 'over 2,000,000 characters'),
    'chain.yaml': (aliases(2000, 1), 'more than 100 levels'),
    'loop.yaml': ('names: &a [*a]', 'recursive'),
    'deep.yaml': ('[' * 50_000, 'more than 100 levels'),
    'deep.json': ('[' * 50_000, 'more than 100 levels'),
    'deepish.json': ('[' * 500 + ']' * 500, 'more than 100 levels'),
    'deep.xml': ('<a>' * 50_000, 'more than 100 levels'),
    'classes.yaml': ('train: images\nnc: 1e12', 'not 1 to 10000'),
}


@pytest.mark.parametrize('name', FILES)
def test_a_file_past_a_limit_gets_one_line(tmp_path, name):
    text, limit = FILES[name]
    (tmp_path / name).write_text(text)
    with pytest.raises(SurgtoolError, match=f'{name}.*{limit}'):
        read_labels([tmp_path / name])


def test_a_small_zip_of_huge_xml_is_not_unpacked(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / 'a.zip', 'w', zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open('annotations.xml', 'w') as xml,
    ):
        for _ in range(100):
            xml.write(b'<a/>' * 250_000)
    with pytest.raises(SurgtoolError, match=r'a\.zip: its XML is over 80 MB'):
        read_labels([tmp_path / 'a.zip'])


def test_plain_aliases_and_nesting_up_to_the_limit_are_read(tmp_path):
    (path := tmp_path / 'a').write_text(aliases(3, 2))
    assert read_yaml(path)['train'] == [[['x']] * 2] * 2
    path.write_text('[' * 100 + ']' * 100)
    assert read_json(path) == read_yaml(path)
