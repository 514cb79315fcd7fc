"""`surgtool evaluate` with two models."""

import json
import shutil

import cv2
import pytest
from typer.testing import CliRunner

from surgtool_detector import SurgtoolError
from surgtool_detector.cli.app import app
from surgtool_detector.data.labels import table_writer
from surgtool_detector.evaluation.report.headlines import BOXES, FALSE_POSITIVES
from surgtool_detector.evaluation.report.side_by_side import is_best
from surgtool_detector.model.info import DEFAULT_WEIGHTS
from surgtool_detector.synthetic import Scene


def evaluate(folder, *options):
    command = ['evaluate', folder / 'labels.csv', '--out', folder / 'out', *options]
    return CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).output


@pytest.mark.slow
def test_two_models_share_a_report_and_each_has_its_own(tmp_path):
    rgb, instruments = Scene().frame(0)
    cv2.imwrite(str(tmp_path / 'scene.png'), rgb[..., ::-1])
    with table_writer(tmp_path / 'labels.csv') as write:
        write(tmp_path / 'scene.png', 0, instruments)
    other = shutil.copy(DEFAULT_WEIGHTS, tmp_path / '<b>.safetensors')
    output = evaluate(tmp_path, '--weights', 'default', '--weights', other)
    assert ['Found', '100.0%', '100.0%'] in [line.split() for line in output.splitlines()]
    both = json.loads((tmp_path / 'out/metrics.json').read_text())
    assert [own['weights'] for own in both.values()] == ['default', str(other)]
    page = (tmp_path / 'out/report.html').read_text()
    assert '&lt;b&gt;.safetensors' in page and '<b>' not in page
    for folder, own in both.items():
        assert f'href="{folder}/report.html"' in page
        assert json.loads((tmp_path / 'out' / folder / 'metrics.json').read_text()) == own


@pytest.mark.parametrize(
    ('options', 'cause'),
    [(['absent'], 'no such weights'), (['default', '--detections', 'a.csv'], 'at most one')],
)
def test_what_cannot_be_compared_is_refused_before_any_run(tmp_path, options, cause):
    with pytest.raises(SurgtoolError, match=cause):
        evaluate(tmp_path, '--weights', 'default', '--weights', *options)
    assert not (tmp_path / 'out').exists()


@pytest.mark.parametrize(
    ('headline', 'values', 'best'),
    [
        (BOXES[0], (0.5, 0.9), [False, True]),
        (FALSE_POSITIVES, (0, 3), [True, False]),
        (FALSE_POSITIVES, (3, 3), [False, False]),
        (BOXES[0], (0.5, None), [False, False]),
    ],
)
def test_the_better_figure_is_marked(headline, values, best):
    runs = [{headline.key: value} for value in values]
    assert [is_best(headline, run, runs) for run in runs] == best
