"""`predict` on a lab's folders, with a detector that finds a white square."""

import csv
import os
import re
import shutil
from pathlib import Path

import pytest
from recordings import camera, write_bag, write_image, write_video
from squares import SquareFinder, picture
from typer.testing import CliRunner

import surgtool_detector.evaluation.evaluate  # noqa: F401 (before `finder` replaces its import)
from surgtool_detector.archive.recordings import named_recordings, recordings_in
from surgtool_detector.cli.app import app
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.data.labels import read_table

PICTURES = [picture(index) for index in range(12)]
ONE_RUN = {'detections.csv', 'summary.csv', 'report.html', 'predict.json'}


@pytest.fixture(autouse=True)
def finder(tmp_path, monkeypatch):
    finder = SquareFinder()
    monkeypatch.setattr(
        'surgtool_detector.inference.pipelined.PipelinedDetector', lambda *_: finder
    )
    monkeypatch.chdir(tmp_path)
    return finder


@pytest.fixture
def lab():
    write_video(Path('lab/a.mp4'), PICTURES)
    write_video(Path('lab/day 2/a.avi'), PICTURES[:8])
    write_bag(Path('lab/day 2/bag'), camera(PICTURES[:6]))
    write_image(Path('lab/thumbnail.png'), PICTURES[0])
    return Path('lab')


def surgtool(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def predict(*arguments, out='out'):
    return surgtool('predict', *arguments, '--out', out)


def summary(folder='out'):
    with Path(folder, 'summary.csv').open(encoding='utf-8') as file:
        return {row['recording']: row for row in csv.DictReader(file)}


def names_in(folder):
    return {path.name for path in Path(folder).iterdir()}


def test_each_recording_gets_a_folder_and_all_get_a_summary(lab):
    predict(lab)
    rows = summary()
    assert {name: row['frames'] for name, row in rows.items()} == {
        'a': '12',
        'day 2/a': '8',
        'day 2/bag': '6',
    }
    assert float(rows['a']['path_length']) == pytest.approx(88, rel=0.05)
    assert names_in('out/day 2/bag') == ONE_RUN
    table = read_table(Path('out/a/detections.csv'))
    assert table[0].source.samefile('lab/a.mp4')
    assert [frame.instruments[0].tip for frame in table] == [(8 * i, 8) for i in range(12)]
    links = re.findall('href="([^"]*html)"', Path('out/report.html').read_text())
    assert links == ['./a/report.html', './day%202/a/report.html', './day%202/bag/report.html']


def test_a_bad_file_is_passed_over_and_fails_the_run_at_its_end(lab, caplog):
    (lab / 'a broken.mp4').write_text('nothing')
    with pytest.raises(SurgtoolError, match='passed over 2 of 5 recordings: lab/a broken, gone'):
        predict(lab, 'gone.avi')
    assert len(summary()) == 3 and names_in('out/lab') == {'a', 'day 2'}
    for text in (caplog.text, Path('out/report.html').read_text()):
        assert 'not a readable video' in text and 'no such file' in text


@pytest.mark.parametrize('out', ['out', 'lab', 'lab/results'])
def test_a_rerun_does_only_what_is_new_or_changed(lab, finder, out):
    predict(lab, '--video', '--bag', out=out)
    before = summary(out)
    assert '3 were done before' in predict(lab, '--video', out=out)
    assert finder.streams == [12, 8, 6] and summary(out) == before
    write_video(lab / 'a.mp4', PICTURES[:5])
    write_video(lab / 'new.mp4', PICTURES[:4])
    Path(out, 'day 2/a/detections.csv').unlink()
    predict(lab, out=out)
    assert finder.streams[3:] == [5, 8, 4]
    predict(lab, '--threshold', 0.7, out=out)
    assert len(finder.streams) == 10 and len(summary(out)) == 4


def test_an_interrupted_run_goes_on_where_it_stopped(lab, finder, monkeypatch):
    with monkeypatch.context() as patch:
        reset = finder.reset
        patch.setattr(finder, 'reset', lambda: finder.streams[0] / 0 if finder.streams else reset())
        with pytest.raises(ZeroDivisionError):
            predict(lab)
    Path('out/day 2/a/.predict-killed').mkdir(parents=True)
    assert '1 were done before' in predict(lab)
    assert finder.streams == [12, 8, 6] and names_in('out/day 2/a') == ONE_RUN


def test_a_folder_holds_one_runs_results_and_loses_no_corrections(lab):
    predict(lab / 'a.mp4', '--video', '--bag')
    assert names_in('out') == {*ONE_RUN, 'annotated.mp4', 'detections_bag'}
    predict(lab / 'day 2/a.avi')
    assert names_in('out') == ONE_RUN
    corrected = Path('out/detections.csv').read_text().replace('left', 'right')
    Path('out/detections.csv').write_text(corrected)
    predict(lab / 'a.mp4')
    assert names_in('out') == {*ONE_RUN, 'detections.1.csv'}
    assert Path('out/detections.1.csv').read_text() == corrected


def test_files_that_no_run_is_known_to_have_written_are_kept(lab):
    predict(lab / 'a.mp4', '--video')
    Path('out/predict.json').unlink()  # As the first release left it.
    Path('out/report.html').write_text("evaluate's")
    predict(lab / 'a.mp4')
    assert names_in('out') == {*ONE_RUN, 'report.1.html', 'annotated.1.mp4'}


def test_a_source_among_the_results_is_never_replaced(lab):
    predict(lab / 'a.mp4', '--video')
    with pytest.raises(SurgtoolError, match='is the source'):
        predict('out/annotated.mp4', '--video')
    predict('out/annotated.mp4')
    assert names_in('out') == {*ONE_RUN, 'annotated.mp4'}


def test_the_report_is_one_file_in_which_names_stay_text(lab):
    (lab / 'a.mp4').rename(lab / '=<b>.mp4')
    predict(lab)
    page = Path('out/=<b>/report.html').read_text()
    assert '<b>' not in page + Path('out/report.html').read_text() and "'=<b>" in summary()
    assert set(re.findall('(?:src|href)="([^;,]*)', page)) == {'data:', 'data:image/jpeg'}
    for part in ('The path of left', 'left: in view', 'left scores 0.90', 'default'):
        assert part in page


def test_stills_get_a_report_that_names_their_files():
    for index in range(2):
        write_image(Path(f'stills/s{index}.png'), PICTURES[index])
    predict('stills')
    assert summary()['stills']['path_length'] == ''
    assert 's1.png' in Path('out/report.html').read_text()


def test_names_in_latin_1(lab):
    odd = Path(os.fsdecode('opération'.encode('latin-1')))
    shutil.copytree(lab, odd / odd)
    write_bag(Path('plain'), camera(PICTURES[:2]), 'sqlite3').rename(odd / 'db')
    write_image(odd / 'stills/0.png', PICTURES[0])
    out = Path(f'{odd}.out')
    for sources in ([odd], [odd / 'db', odd / 'stills']):
        app(
            ['predict', *map(str, sources), '--out', str(out), '--video', '--bag'],
            standalone_mode=False,
        )
    assert 'op%E9ration/a' in Path(out / odd / 'a/summary.csv').read_text()
    assert len(summary(out)) == 2
    table = str(out / odd / 'a/detections.csv')
    assert read_table(Path(table))[0].source.samefile(odd / odd / 'a.mp4')
    app(['evaluate', table, '--detections', table, '--out', str(odd)], standalone_mode=False)
    assert 'op%E9ration' in (odd / 'report.html').read_text()


@pytest.mark.parametrize(
    ('files', 'names'),
    [
        ('a.mp4 a.avi b.MOV notes.txt .hidden.mp4', ['a.avi', 'a.mp4', 'b']),
        ('a.mp4 a/a_0.mcap a/a_1.mcap', ['a', 'a.mp4']),
        ('trial_1.mcap trial_2.mcap', ['trial_1', 'trial_2']),
        ('x_0.db3 y.mp4', ['x_0', 'y']),
        ('x_0.mcap x_1.mcap run/detections.csv run/annotated.mp4', []),
        ('x.mcap y.mcap metadata.yaml', []),
        ('0.png 1.png 2.png preview.mp4', []),
    ],
)
def test_what_a_folder_holds(tmp_path, files, names):
    for name in files.split():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / 'loop').symlink_to(tmp_path)
    assert (list(named_recordings([tmp_path])) if recordings_in(tmp_path) else []) == names
