"""`surgtool pick`, and its frames coming back from CVAT."""

import json
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from surgtool_detector import Detection, Detector, SurgtoolError
from surgtool_detector.cli.app import app
from surgtool_detector.core.records import KEYPOINTS, only_tip
from surgtool_detector.data.labels import read_labels
from surgtool_detector.data.sources import open_source, video_writer
from surgtool_detector.labelling import picking
from surgtool_detector.labelling.picking import FrameSummary, choose
from surgtool_detector.synthetic import Scene


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(0, 1)), min_size=1), st.integers(1, 12))
def test_the_picks_are_as_many_as_asked_and_hold_the_most_uncertain(frames, count):
    summaries = [
        FrameSummary(i, (), np.array([x, 0.0]), uncertainty)
        for i, (x, uncertainty) in enumerate(frames)
    ]
    picked = choose(summaries, count)
    assert len({each.index for each in picked}) == len(picked) == min(count, len(frames))
    assert max(g.uncertainty for g in picked) == max(g.uncertainty for g in summaries)
    if count >= 4:
        assert {g.features[0] for g in picked} == {g.features[0] for g in summaries}


@pytest.mark.slow
def test_picked_frames_come_with_labels_in_both_forms_and_are_never_overwritten(tmp_path):
    scene = Scene()
    with video_writer(tmp_path / 'clip.mp4', 30) as write:
        for index in range(0, 60, 2):
            write(scene.frame(index)[0])
    out = tmp_path / 'picked'
    command = ['pick', str(tmp_path / 'clip.mp4'), '--out', str(out), '--count', '5']
    command += ['--weights', 'default']
    CliRunner().invoke(app, command, catch_exceptions=False)
    table, cvat = (read_labels([out / name]).frames for name in ('labels.csv', 'annotations.xml'))
    assert [f.source for f in table] == [f.source for f in cvat] == sorted(out.glob('images/*'))
    assert len(table) == 5
    assert sum(len(frame.instruments) for frame in table) >= 8
    for ours, theirs in zip(table, cvat, strict=True):
        assert [replace(each, id='') for each in ours.instruments] == list(theirs.instruments)
    names = [label['name'] for label in json.loads((out / 'cvat_labels.json').read_text())]
    assert names == ['left', 'right', *KEYPOINTS]
    with pytest.raises(SurgtoolError, match='not empty'):
        CliRunner().invoke(app, command, catch_exceptions=False)


@pytest.mark.slow
def test_the_teacher_labels_the_frames_if_it_loads(tmp_path, monkeypatch, caplog):
    cv2.imwrite(str(tmp_path / 'scene.png'), Scene().frame(0)[0][..., ::-1])

    def labels(teacher):
        monkeypatch.setattr(picking, 'TEACHER', teacher)
        command = ['pick', str(tmp_path / 'scene.png'), '--out', str(tmp_path / teacher)]
        CliRunner().invoke(app, command, catch_exceptions=False)
        return read_labels([tmp_path / teacher / 'labels.csv']).frames[0].instruments

    taught = labels('default')
    assert 'does not load' not in caplog.text
    own = labels('absent')
    assert 'labelling with the default model, since absent does not load' in caplog.text
    assert [each.box for each in taught] == [each.box for each in own]
    # Only the model that followed the stream gives ids.
    assert ({each.id for each in taught}, {each.id for each in own}) == ({''}, {'left', 'right'})


@pytest.mark.slow
def test_only_the_eye_that_was_labelled_is_written_without_its_borders(tmp_path):
    rgb = Scene().frame(0)[0]
    eye = np.pad(rgb, ((120, 120), (320, 320), (0, 0)))
    detector, written = Detector(), []
    for name, frame in (('plain', rgb), ('pair', np.hstack([eye, eye]))):
        cv2.imwrite(str(tmp_path / f'{name}.png'), frame[..., ::-1])
        picking.pick(detector, open_source(tmp_path / f'{name}.png'), tmp_path / name, 1)
        (labelled,) = read_labels([tmp_path / name]).frames
        written.append((labelled.source.read_bytes(), [d.box for d in labelled.instruments]))
    (image, boxes), (cut_image, cut_boxes) = written
    assert cut_image == image and len(boxes) == 2
    assert np.array(cut_boxes) == pytest.approx(np.array(boxes), abs=0.02)


def test_a_rare_moment_that_even_spacing_misses_is_picked():
    features = np.random.default_rng(0).normal(0, 0.1, (3000, 8))
    features[1210:1220] += 1
    summaries = [FrameSummary(index, (), each, 0) for index, each in enumerate(features)]
    assert any(1210 <= each.index < 1220 for each in choose(summaries, 40))


BOX = '<box label="PSM1" source="manual" occluded="0" xtl="10" ytl="10" xbr="50" ybr="30" {}></box>'
TIP = '<points label="tip" occluded="0" points="{}" z_order="0" {}></points>'


def export(folder, shapes, zipped=False, with_images=False):
    xml = f"""<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version><meta><task><name>rig</name></task></meta>
<image id="0" name="a.png" subset="default" width="90" height="60">{shapes}</image>
<image id="1" name="b.png" subset="default" width="90" height="60"></image></annotations>"""
    image = cv2.imencode('.png', np.zeros((60, 90, 3), np.uint8))[1].tobytes()
    with zipfile.ZipFile(folder / 'export.zip', 'w') as archive:
        archive.writestr('annotations.xml', xml)
        for name in ('a.png', 'b.png'):
            if with_images:
                archive.writestr(f'images/default/{name}', image)
            else:
                (folder / 'images').mkdir(exist_ok=True)
                (folder / 'images' / name).write_bytes(image)
        if not zipped:
            archive.extractall(folder)
    return folder / 'export.zip' if zipped else folder


@pytest.mark.parametrize('zipped', [False, True])
@pytest.mark.parametrize('with_images', [False, True])
def test_an_export_is_read_as_it_comes_back(tmp_path, zipped, with_images):
    path = export(tmp_path, BOX.format('') + TIP.format('52.5,20', ''), zipped, with_images)
    first, second = read_labels([path]).frames
    assert first.instruments == (Detection('PSM1', (10, 10, 50, 30), only_tip((52.5, 20))),)
    assert second.instruments == ()
    assert first.source.is_file()


def test_a_tip_goes_to_its_group_and_a_stray_one_is_counted(tmp_path, caplog):
    other = BOX.replace('PSM1', 'PSM2').replace('"50"', '"44"').format('group_id="2"')
    shapes = BOX.format('') + other + TIP.format('46,20', 'group_id="2"') + TIP.format('88,58', '')
    instruments = read_labels([export(tmp_path, shapes)]).frames[0].instruments
    assert [each.tip for each in instruments] == [None, (46, 20)]
    assert 'left out 1 points' in caplog.text


@pytest.mark.parametrize(
    ('shapes', 'cause'),
    [
        (BOX.format('rotation="20.5"'), 'only upright'),
        ('<polygon label="PSM1" points="1,1;2,2;3,1"/>', 'only upright'),
        (BOX.format('') + TIP.format('40,20;42,25', ''), 'a tip is one point'),
        (BOX.replace('"50"', '"wide"').format(''), 'line 3: xbr'),
        ('</image><track id="0" label="PSM1"/><image>', 'CVAT for video'),
        ('</image><image name="c.png">', 'c.png is missing'),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, shapes, cause):
    with pytest.raises(SurgtoolError, match=cause):
        read_labels([export(tmp_path, shapes, zipped=True)])


def test_a_zip_that_is_cut_short(tmp_path):
    path = export(tmp_path, '', zipped=True)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(SurgtoolError, match='cannot be unzipped'):
        read_labels([path])
