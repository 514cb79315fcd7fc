"""The shipped model on the research data sets, where they lie beside the clone."""

from pathlib import Path

import pytest

from surgtool_detector import Detector
from surgtool_detector.core.records import MIN_SCORE
from surgtool_detector.data.labels import labelled_pictures, read_labels
from surgtool_detector.evaluation.metrics import score

DATA = Path(__file__).resolve().parents[2] / 'shared/data'
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason='the research data sets are not here')


def on_jigsaws(weights):
    detector = Detector(weights, threshold=MIN_SCORE, track=False)
    pictures = labelled_pictures(read_labels([DATA / 'jigsaws/test.csv']).frames)
    truth, found = zip(*((f, detector(rgb).detections) for f, rgb in pictures), strict=True)
    return score(truth, found, detector.default_threshold)


def test_the_shipped_model_on_jigsaws():
    figures = on_jigsaws('default')
    assert figures['ap50'] >= 0.9
    assert figures['tip_error'] < 10


@pytest.mark.slow
def test_the_papers_cascade_on_jigsaws():
    figures = on_jigsaws('paper')
    within_20_px = [each['accuracy'][20] for each in figures['curves']['classes'].values()]
    assert figures['ap50'] >= 0.75
    assert sum(within_20_px) / 2 >= 0.9


def test_m2cai16_loads_as_it_is():
    labels = read_labels([DATA / 'm2cai16'], split='test')
    assert (len(labels.frames), len(labels.classes)) == (579, 7)
