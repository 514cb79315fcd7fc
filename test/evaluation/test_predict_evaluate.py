"""`predict` and the ways of scoring, mostly with a detector that finds a white square."""

import json
import re
from dataclasses import replace
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest
from recordings import PERIOD, START, TYPES, camera, cut, write_bag, write_image, write_video
from squares import SquareFinder, picture
from typer.testing import CliRunner

from surgtool_detector.cli.app import app
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection, Result, only_tip
from surgtool_detector.data.labels import read_table, table_writer
from surgtool_detector.data.messages.detections import detections_message, make_header
from surgtool_detector.data.sources import open_source
from surgtool_detector.evaluation.bag_loader import Timeline
from surgtool_detector.evaluation.evaluate import EvaluationConfig, evaluate
from surgtool_detector.evaluation.report.headlines import summary
from surgtool_detector.inference.offline import predict
from surgtool_detector.synthetic import Scene

COUNT = 12
TRUTH = [
    Detection('left', (8 * i, 8, 8 * i + 16, 24), only_tip((8 * i, 8)), id='left')
    for i in range(COUNT)
]
SCORES = ('ap50', 'ap', 'precision', 'recall', 'tip_error', 'centre_error', 'idf1', 'curves')
SCORES += ('found', 'false_positives', 'keypoints', 'tools')


PICTURES = [picture(index) for index in range(COUNT)]


class Heatmaps:
    """Has `Predictor`'s interface, as far as the report uses it."""

    info = SimpleNamespace(classes=('left',))

    def __call__(self, rgb, threshold, crop):
        return Result([], (rgb[None, ..., 1] > 160).astype(np.float32))


@pytest.fixture
def finder(monkeypatch):
    finder = SquareFinder()
    monkeypatch.setattr('surgtool_detector.evaluation.evaluate.Detector', lambda *_, **__: finder)
    monkeypatch.setattr('surgtool_detector.evaluation.evaluate.Predictor', lambda *_: Heatmaps())
    return finder


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Label `source`, and evaluate. Charts are slow, so only `report=True` draws them."""

    def run(source, frames=range(COUNT), truth=TRUTH, report=False, **options):
        with table_writer(tmp_path / 'labels.csv') as write:
            for index in frames:
                write(source, index, [truth[index]])
        with monkeypatch.context() as patch:
            if not report:
                patch.setattr('surgtool_detector.evaluation.evaluate.render_report', lambda *_: '')
            evaluate(
                EvaluationConfig(
                    [tmp_path / 'labels.csv'], tmp_path / 'out', threshold=0.5, **options
                )
            )
        return json.loads((tmp_path / 'out/metrics.json').read_text())

    return run


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / 'clip.avi', PICTURES)


@pytest.fixture
def folder(tmp_path):
    for index, rgb in enumerate(PICTURES):
        write_image(tmp_path / f'stills/{index}.png', rgb)
    return tmp_path / 'stills'


def scores(metrics):
    return {name: metrics[name] for name in SCORES}


def recorded_detections(indices, topic='/left/instruments/detections', shift=0):
    """As a node's answers are recorded, 5 ms after their frames."""
    for index in indices:
        stamp = START + index * PERIOD + shift
        header = make_header(stamp, 'left_eye', TYPES)
        yield topic, stamp + 5_000_000, detections_message([TRUTH[index]], header, TYPES)


def test_predict_writes_a_row_for_every_frame_and_a_video(tmp_path):
    source = write_video(tmp_path / 'a.avi', [PICTURES[1], np.zeros_like(PICTURES[1])])
    predict(SquareFinder(), open_source(source), tmp_path / 'out', video=True)
    lines = (tmp_path / 'out/detections.csv').read_text().splitlines()
    assert [','.join(line.split(',')[:11]) for line in lines] == [
        'source,frame,instrument,x1,y1,x2,y2,tip_x,tip_y,id,score',
        '../a.avi,0,left,8.0,8.0,24.0,24.0,8.0,8.0,left,0.9',
        '../a.avi,1,,,,,,,,,',
    ]
    annotated = open_source(tmp_path / 'out/annotated.mp4')
    assert (annotated.count, annotated.fps) == (2, 25)


def test_a_failed_prediction_overwrites_nothing(tmp_path, video):
    class Failing(SquareFinder):
        def __call__(self, rgb, stamp=None):
            if self.streams[-1] == 5:
                raise SurgtoolError('lost the GPU')
            return super().__call__(rgb, stamp)

    (out := tmp_path / 'out').mkdir()
    (out / 'detections.csv').write_text('before')
    with pytest.raises(SurgtoolError, match='lost the GPU'):
        predict(Failing(), open_source(video), out, video=True, bag=True)
    assert [file.read_text() for file in out.iterdir()] == ['before']


def test_every_source_and_every_way_of_scoring_agree(tmp_path, run, finder, video, folder):
    bags = [write_bag(tmp_path / kind, camera(PICTURES), kind) for kind in ('mcap', 'sqlite3')]
    expected = scores(run(video))
    assert (expected['ap'], expected['idf1'], expected['tip_error']) == (1, 1, 0)
    for source in (video, folder, *bags):
        predict(finder, open_source(source), tmp_path / 'found', bag=True)
        for detections in (
            None,
            tmp_path / 'found/detections.csv',
            tmp_path / 'found/detections_bag',
        ):
            assert scores(run(source, detections=detections)) == expected


def test_a_recording_is_one_stream_but_only_labelled_stills_are_run(run, finder, video, folder):
    run(video, [3, 5])
    run(folder, [3, 5])
    run(folder, [3, 5], stream=True)
    assert finder.streams == [COUNT, 1, 1, COUNT]


def test_a_slower_machine_scores_every_frame_alike(tmp_path, run, finder, monkeypatch):
    bag = write_bag(tmp_path / 'bag', camera(PICTURES))
    fast, seconds = run(bag), iter(range(1000))
    monkeypatch.setattr('surgtool_detector.evaluation.loaders.perf_counter', seconds.__next__)
    slow = run(bag)
    assert (slow['latency_ms']['p50'], slow['frames'], slow['unanswered_frames']) == (
        1000,
        COUNT,
        0,
    )
    assert scores(slow) == scores(fast)


def test_a_score_of_a_cut_recording_says_so(tmp_path, run, finder, video):
    cut(video, 0.7)
    metrics = run(video, report=True)
    assert metrics['unread_frames'] == COUNT - metrics['frames'] > 0
    assert f'read {metrics["frames"]} of its {COUNT} frames' in metrics['warnings'][0]
    assert 'cut short' in (tmp_path / 'out/report.html').read_text()


def test_frames_that_a_live_run_dropped_are_misses(tmp_path, run):
    bag = write_bag(tmp_path / 'bag', chain(camera(PICTURES), recorded_detections(range(3, COUNT))))
    metrics = run(bag, detections=bag)
    assert (metrics['unanswered_frames'], metrics['recall'], metrics['precision']) == (3, 0.75, 1)
    assert metrics['latency_ms']['p95'] == 5
    assert metrics['warnings'] == ['3 of 12 labelled frames have no answer, and count as misses']


def test_answers_that_cannot_be_matched_are_refused(tmp_path, run):
    images = write_bag(tmp_path / 'images', camera(PICTURES))
    with pytest.raises(SurgtoolError, match='holds no Detection2DArray'):
        run(images, detections=images)
    two = write_bag(
        tmp_path / 'two', chain(recorded_detections([0], '/a'), recorded_detections([1], '/b', 7))
    )
    with pytest.raises(SurgtoolError, match='give --detections-topic one of /a, /b'):
        run(images, detections=two)
    with pytest.raises(SurgtoolError, match='no stamp on /b is that of a frame'):
        run(images, detections=two, detections_topic='/b')
    unstamped = write_bag(tmp_path / 'unstamped', [next(camera(PICTURES))] * COUNT)
    with pytest.raises(SurgtoolError, match='the stamps do not advance'):
        run(unstamped, detections=two, detections_topic='/a')


def test_answers_follow_a_bag_that_loops(tmp_path):
    timeline = Timeline()
    timeline.add(tmp_path, dict(enumerate([10, 20, 30, 10, 20, 30])))
    assert [timeline.frame_for('t', stamp)[1] for stamp in (10, 30, 20, 30)] == [0, 2, 4, 5]
    with pytest.raises(SurgtoolError, match='one source at a time'):
        timeline.add(tmp_path / 'other', {0: 10})


def test_another_detectors_table(tmp_path, run, video):
    (table := tmp_path / 'theirs.csv').write_text(
        'source,frame,instrument,x1,y1,x2,y2\n/elsewhere/clip.avi,0,LEFT,0,8,16,24\n'
    )
    metrics = run(video, [0, 1], detections=table)
    assert (metrics['recall'], metrics['unanswered_frames'], metrics['idf1']) == (0.5, 1, None)
    with pytest.raises(SurgtoolError, match='no row is for a labelled frame'):
        run(video, [1], detections=table)


def test_predictions_for_a_folder_fit_labels_for_its_images(tmp_path, run, finder, folder):
    predict(finder, open_source(folder), tmp_path)
    metrics = run(folder / '10.png', [0], TRUTH[10:], detections=tmp_path / 'detections.csv')
    assert metrics['ap'] == 1


def test_classes_that_the_model_lacks(run, finder, video):
    truth = [replace(each, instrument='PSM2') for each in TRUTH]
    plain = run(video, truth=truth)
    assert plain['ap50'] == 0 and 'use --map' in plain['warnings'][0]
    for options in ({'rename': {'PSM2': 'left'}}, {'any_class': True}):
        metrics = run(video, truth=truth, **options)
        assert (metrics['ap50'], metrics['warnings']) == (1, [])


def test_the_report_is_one_file_in_which_names_stay_text(tmp_path, run, finder, video):
    names = ['<b>', '=1+1', 'needle driver', r'$\x$'] * 3
    truth = [replace(each, instrument=name, id='') for each, name in zip(TRUTH, names, strict=True)]
    assert set(run(video, truth=truth, report=True)['classes']) == {*names, 'left'}
    page = (tmp_path / 'out/report.html').read_text()
    assert '<b>' not in page and '>&lt;b&gt;<' in page and '>=1+1<' in page
    kinds = re.findall('(?:src|href)="([^;,]*)', page)
    assert set(kinds) == {'data:', 'data:image/svg+xml', 'data:image/jpeg'}
    assert kinds.count('data:image/svg+xml') == 3
    assert '1 wrong arm' in page and 'The heatmap of left' in page


def test_the_report_and_the_terminal_put_points_first_and_name_the_weights(
    tmp_path, run, finder, video
):
    truth = [replace(each, keypoints=only_tip((each.tip[0] + 4, 8))) for each in TRUTH]
    truth[11] = replace(truth[11], keypoints={}, hidden=frozenset(['tip']))
    metrics = run(video, truth=truth, report=True)
    tip = metrics['keypoints']['tip']
    assert (tip['hits'], tip['off'], tip['made_up']) == (0, 11, 1)  # A hit is within 3.2 px.
    page, text = (tmp_path / 'out/report.html').read_text(), summary(metrics)
    assert 'left: 4 px from the label' in page and 'left: made up' in page
    for each in (page, text):
        assert each.index('Tips hit') < each.index('AP50') and '11 of 11' in each
        assert metrics['weights'] == 'default' and metrics['weights_sha256'][:12] in each


def test_any_class_keeps_other_apart(run, finder, video):
    truth = [
        replace(each, instrument=name)
        for each, name in zip(TRUTH, ['hook', 'other'] * 6, strict=True)
    ]
    metrics = run(video, truth=truth, any_class=True)
    assert (metrics['labels'], metrics['found'], metrics['on_other']) == (6, 6, 6)


@pytest.mark.slow
def test_the_commands_with_the_shipped_model(tmp_path):
    scene = Scene(0)
    pictures, labels = zip(*(scene.frame(index) for index in range(4)), strict=True)
    source = write_video(tmp_path / 'scene.mp4', pictures)
    with table_writer(tmp_path / 'labels.csv') as write:
        for index, instruments in enumerate(labels):
            write(source, index, instruments)

    def surgtool(*arguments, out):
        arguments = (*arguments, '--out', tmp_path / out, '--device', 'cpu')
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0
        return tmp_path / out

    found = surgtool('predict', source, '--threshold', 0.01, out='found') / 'detections.csv'
    assert [frame.frame for frame in read_table(found)] == [0, 1, 2, 3]
    direct, again = (
        json.loads(
            (
                surgtool('evaluate', tmp_path / 'labels.csv', *way, out='out') / 'metrics.json'
            ).read_text()
        )
        for way in ((), ('--detections', found))
    )
    assert direct['ap50'] > 0.5
    for name in ('ap50', 'precision', 'recall', 'tip_error'):
        assert again[name] == pytest.approx(direct[name], abs=0.02)


def test_a_crop_that_does_not_fit_is_refused_before_a_replay(finder, run, video):
    with pytest.raises(SurgtoolError, match='does not fit in the 128x48 frame'):
        run(video, crop=(100, 0, 64, 48), replay=pytest.fail)


def test_a_report_replaces_an_earlier_one_but_keeps_that_of_predict(tmp_path):
    write_image(tmp_path / 'a.png', Scene().frame(0)[0])
    out, table = str(tmp_path / 'run'), str(tmp_path / 'run/detections.csv')
    assert not CliRunner().invoke(app, ['predict', str(tmp_path / 'a.png'), '--out', out]).exit_code
    predicted = (tmp_path / 'run/report.html').read_bytes()
    for _ in range(2):
        result = CliRunner().invoke(app, ['evaluate', table, '--detections', table, '--out', out])
        assert not result.exit_code
    assert [page.read_bytes() for page in tmp_path.glob('run/report.*.html')] == [predicted]
