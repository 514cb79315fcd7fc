"""Scoring, on cases worked out on paper and against the reference tools."""

import json
import random
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pytest import approx

from surgtool_detector.core.records import Detection, LabelledFrame, only_tip
from surgtool_detector.data.labels import read_labels
from surgtool_detector.evaluation.metrics import latency_percentiles, score

DATA = Path(__file__).resolve().parents[3] / 'shared/data'
REFERENCES = runpy.run_path(str(Path(__file__).resolve().parents[2] / 'benchmarks/references.py'))
coco_ap, mot_identity = REFERENCES['coco_ap'], REFERENCES['mot_identity']


def at(x, name='left', score=1.0, id='', tip=None):
    return Detection(name, (x, 0, x + 100, 100), only_tip(tip), score, id)


def clip(*frames, source='a.avi'):
    return [LabelledFrame(Path(source), index, tuple(each)) for index, each in enumerate(frames)]


def test_a_case_worked_on_paper():
    truth = clip([at(0, tip=(0, 0))], [at(0, tip=(0, 0))], [], [])
    found = [[at(10, score=0.9, tip=(3, 4))], [at(0, score=0.2)], [at(0, score=0.8)], []]
    metrics = score(truth, found, 0.5)
    # Hit, miss, hit: precision is 1 up to half the recall (51 points), then 2/3 (50 points).
    ap50 = (51 + 50 * 2 / 3) / 101
    assert metrics['ap50'] == approx(ap50)
    # The first box has an IoU of 0.82, so it misses at the three steps from 0.85.
    assert metrics['ap'] == approx((7 * ap50 + 3 * 51 / 3 / 101) / 10)
    assert (metrics['precision'], metrics['recall']) == (0.5, 0.5)
    assert (metrics['centre_error'], metrics['tip_error']) == (10, 5)
    assert (metrics['false_alarms'], metrics['false_alarm_rate']) == (1, 0.5)
    assert metrics['curves']['classes']['left']['accuracy'][9:11] == [0, 0.5]


def test_a_far_detection_still_counts_in_the_errors():
    metrics = score(clip([at(0, tip=(0, 0))]), [[at(300, tip=(300, 0))]], 0.5)
    assert (metrics['recall'], metrics['centre_error'], metrics['tip_error']) == (0, 300, 300)


def test_wrong_arm_by_class_and_by_source():
    both = [at(0), at(200, 'right')]
    truth = clip(both) + clip(both, source='b.avi')
    metrics = score(truth, [both, [at(0, 'right')]], 0.5)
    assert metrics['wrong_arm_rate'] == approx(1 / 3)
    assert [own['wrong_arm_rate'] for own in metrics['classes'].values()] == [0.5, 0]
    assert {name: own['ap50'] for name, own in metrics['sources'].items()} == {
        'a.avi': 1,
        'b.avi': 0,
    }


@pytest.mark.parametrize(
    ('truth', 'found'), [([], []), (clip([]), [[]]), (clip([]), [[at(0)]]), (clip([at(0)]), [[]])]
)
def test_nothing_to_measure_is_valid_json(truth, found):
    metrics = json.loads(json.dumps(score(truth, found, 0.5), allow_nan=False))
    assert (metrics['ap50'], metrics['recall'], metrics['tip_error']) == (0, 0, None)


def test_scores_under_a_hundredth_do_not_count():
    assert [score(clip([at(0)]), [[at(0, score=s)]], 0)['ap'] for s in (0.009, 0.01)] == [0, 1]


def test_only_a_hundred_detections_of_a_class_count_in_a_frame():
    truth = clip([at(0), at(0, 'right')])
    found = [[at(500, score=0.9)] * 100 + [at(0, score=0.5), at(0, 'right', 0.4)]]
    assert score(truth, found, 0.5)['ap50'] == 0.5 == approx(coco_ap(truth, found)[0])


def two(first, second):
    return [at(x, id=name) for x, name in ((0, first), (200, second)) if name]


@pytest.mark.parametrize(
    ('ids', 'switches', 'idf1'),
    [
        (['ab', 'ab', 'ab', 'ab'], 0, 1),
        (['ab', 'ab', 'ba', 'ba'], 2, 0.5),
        (['ab', 'ba', 'ab', 'ab'], 4, 0.75),
        (['ab', ('', 'b'), 'cb', 'cb'], 1, 2 * 6 / 15),
        (['ab', ('', ''), 'ab', 'ab'], 0, 2 * 6 / 14),
    ],
)
def test_identities_worked_on_paper(ids, switches, idf1):
    truth, found = clip(*[[at(0), at(200, 'right')]] * 4), [two(*pair) for pair in ids]
    metrics = score(truth, found, 0.5)
    assert (metrics['id_switches'], metrics['idf1']) == (switches, approx(idf1))
    assert mot_identity(truth, found) == (switches, approx(idf1))
    assert score(truth[::-1], found[::-1], 0.5)['id_switches'] == switches


def test_identity_is_not_judged_where_it_is_unknown():
    for truth, found in (
        (clip([at(0), at(200)]), [two('a', 'b')]),
        (clip([at(0)], source='a.png'), [two('a', '')]),
        (clip([at(0)]), [[at(0)]]),
    ):
        assert score(truth, found, 0.5)['idf1'] is None


BOXES = st.builds(
    at,
    st.sampled_from([0, 10, 20, 25, 40, 200]),
    st.sampled_from(['left', 'right']),
    st.sampled_from([0.1, 0.5, 0.9]),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(*[st.lists(BOXES, max_size=4)] * 2), min_size=1, max_size=4))
def test_ap_equals_pycocotools_also_with_ties(frames):
    labels, found = zip(*frames, strict=True)
    assume(any(labels))
    metrics = score(clip(*labels), found, 0.5)
    assert (metrics['ap50'], metrics['ap']) == approx(coco_ap(clip(*labels), found))


@pytest.mark.parametrize('seed', range(10))
def test_identities_equal_motmetrics_in_crowded_clips(seed):
    rng = random.Random(seed)

    def crowd(names):
        boxes = (at(rng.uniform(0, 90), id=name) for name in names if rng.random() < 0.8)
        return [
            replace(each, box=(each.box[0], rng.uniform(0, 9), *each.box[2:])) for each in boxes
        ]

    truth, found = clip(*[crowd('ABC') for _ in range(25)]), [crowd('abcd') for _ in range(25)]
    metrics = score(truth, found, 0.5)
    assert (metrics['id_switches'], metrics['idf1']) == approx(mot_identity(truth, found))


@pytest.mark.slow
@pytest.mark.skipif(not DATA.exists(), reason='needs the real data sets in ../shared/data')
@pytest.mark.parametrize('name', ['jigsaws/test.csv', 'm2cai16/ImageSets/Main/test.txt'])
def test_ap_equals_pycocotools_on_real_labels(name):
    labels, rng = read_labels([DATA / name]), random.Random(0)

    def guess(label):
        box = tuple(side + rng.uniform(-9, 9) for side in label.box)
        kind = label.instrument if rng.random() < 0.8 else rng.choice(labels.classes)
        return Detection(kind, box, score=rng.uniform(0.01, 1))

    found = [
        [guess(label) for label in frame.instruments for _ in range(rng.randrange(3))]
        for frame in labels.frames
    ]
    metrics = score(labels.frames, found, 0.5)
    assert (metrics['ap50'], metrics['ap']) == approx(coco_ap(labels.frames, found))


def test_latency_percentiles():
    assert latency_percentiles(range(101)) == {'p50': 50, 'p95': 95, 'p99': 99, 'max': 100}
    assert latency_percentiles([]) is None
