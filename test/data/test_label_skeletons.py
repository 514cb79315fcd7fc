"""The skeleton in COCO, YOLO and CVAT labels and in the table, and `--map` for points."""

import csv
import json
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from recordings import noise, write_image

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import (
    KEYPOINTS,
    TOOLS,
    Detection,
    Keypoint,
    LabelledFrame,
    Position,
)
from surgtool_detector.data.labels import parse_class_map, read_labels, read_table, table_writer
from surgtool_detector.data.labels.cvat_writer import write_cvat
from surgtool_detector.data.labels.pictures import frame_widths

BOX = (50, 25, 150, 75)
UNLABELLED, HIDDEN, VISIBLE = range(3)
QUICK = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)


@pytest.fixture(autouse=True)
def image(tmp_path):
    return write_image(tmp_path / 'images/a.png', noise(0, (200, 100)))


def save(path, text):
    path.write_text(text)
    return path


def coco(root, points, box):
    annotation = {
        'image_id': 1,
        'category_id': 1,
        'keypoints': [v for p in points.values() for v in p],
    }
    content = {
        'images': [{'id': 1, 'file_name': 'a.png'}],
        'categories': [{'id': 1, 'name': 'left', 'keypoints': list(points)}],
        'annotations': [annotation | ({'bbox': [50, 25, 100, 50]} if box else {})],
    }
    return save(root / 'coco.json', json.dumps(content))


def yolo(root, points, box):
    values = ' '.join(f'{x / 200} {y / 100} {flag}' for x, y, flag in points.values())
    save(root / 'images/a.txt', f'0 {".5 .5 .5 .5" if box else "0 0 0 0"} {values}')
    names = f'kpt_shape: [{len(points)}, 3]\nkpt_names:\n  0: {list(points)}'
    return save(root / 'data.yaml', f'train: images\nnames: [left]\n{names}')


def marks(points, group=''):
    return ''.join(
        f'<points label="{name}" points="{x},{y}" outside="{int(flag == UNLABELLED)}" '
        f'occluded="{int(flag == HIDDEN)}" group_id="{group}"/>'
        for name, (x, y, flag) in points.items()
    )


def cvat_points(root, points, box, shapes=None):
    rectangle = '<box label="left" xtl="50" ytl="25" xbr="150" ybr="75"/>' * box
    content = rectangle + (marks(points) if shapes is None else shapes)
    xml = f'<annotations><image name="a.png">{content}</image></annotations>'
    return save(root / 'annotations.xml', xml)


def cvat_skeleton(root, points, box):
    return cvat_points(root, {}, box, f'<skeleton label="left">{marks(points)}</skeleton>')


def table(root, points, box):
    header = ','.join(f'{name}_x,{name}_y' for name in points)
    cells = ','.join((',', 'hidden,hidden', f'{x},{y}')[flag] for x, y, flag in points.values())
    row = f'images/a.png,0,left,{"50,25,150,75" if box else ",,,"},{cells}'
    return save(root / 'labels.csv', f'source,frame,instrument,x1,y1,x2,y2,{header}\n{row}')


FORMATS = [coco, yolo, cvat_skeleton, table, cvat_points]


def read(path, *pairs):
    return read_labels([path], parse_class_map(pairs)).frames[0].instruments


def places(label):
    return {name: point[:2] for name, point in label.keypoints.items()}


@pytest.mark.parametrize('form', FORMATS)
def test_points_are_visible_hidden_or_unlabelled(tmp_path, form):
    points = {'jaw1': (50, 25, 2), 'Jaw2': (50, 75, 2), 'hinge': (100, 50, 1), 'wrist': (0, 0, 0)}
    (label,) = read(form(tmp_path, points | {'shaft': (200, 100, 2)}, True))
    assert places(label) == {
        'tip': (50, 50),
        'jaw1': (50, 25),
        'jaw2': (50, 75),
        'shaft': (200, 100),
    }
    assert (label.instrument, label.box, label.hidden) == ('left', BOX, {'hinge'})


@pytest.mark.parametrize('form', FORMATS[:-1])
def test_a_box_may_be_absent(tmp_path, form):
    points = {'jaw1': (50, 25, 2), 'jaw2': (50, 75, 1), 'wrist': (150, 50, 2)}
    (label,) = read(form(tmp_path, points, False))
    assert (label.box, label.hidden) == ((35, 10, 165, 65), {'jaw2', 'tip'})


@pytest.mark.parametrize('form', FORMATS)
def test_map_names_points_and_the_rest_are_left_out(tmp_path, caplog, form):
    points = {'end': (50, 25, 2), 'pin': (100, 50, 2), 'logo': (150, 50, 2), 'dot': (150, 25, 2)}
    path = form(tmp_path, points, True)
    (label,) = read(path, 'End=tip', 'pin=PSM2.hinge', 'dot=', 'left=PSM2')
    assert (label.instrument, label.box) == ('PSM2', BOX)
    assert places(label) == {'tip': (50, 25), 'hinge': (100, 50)}
    assert len(caplog.messages) == 1 and 'left out the points logo;' in caplog.text
    with pytest.raises(SurgtoolError, match='end is a point, so give it POINT'):
        read(path, 'end=left.nose', 'pin=hinge')


@pytest.mark.parametrize('form', FORMATS)
def test_map_splits_one_skeleton_between_arms(tmp_path, form):
    path = form(tmp_path, {'a': (50, 25, 2), 'b': (150, 75, 2), 'c': (100, 50, 1)}, False)
    labels = read(path, 'a=left.tip', 'b=right.tip', 'c=third.tip')
    assert [(e.instrument, e.tip) for e in labels] == [('left', (50, 25)), ('right', (150, 75))]


def test_what_has_two_readings_is_refused_or_named(tmp_path, caplog):
    with pytest.raises(SurgtoolError, match='second point that stands for tip'):
        read(coco(tmp_path, {'tip': (1, 1, 2), 'end': (2, 2, 2)}, True), 'end=tip')
    with pytest.raises(SurgtoolError, match=r'visibility of tip is 0\.9, not 0, 1 or 2'):
        read(coco(tmp_path, {'tip': (1, 1, 0.9)}, True))
    with pytest.raises(SurgtoolError, match="not a share of the picture's size"):
        read(yolo(tmp_path, {'tip': (9000, 1, 2)}, True))
    read(yolo(tmp_path, {'tip': (1, 1, 1)}, True))
    assert 'every point is marked as hidden' in caplog.text


def test_yolo_points_with_no_names_and_no_flags(tmp_path):
    save(tmp_path / 'images/a.txt', '0 .5 .5 .5 .5 .25 .25 -1 -1 0 0')
    path = save(tmp_path / 'data.yaml', 'train: images\nnames: [left]\nkpt_shape: [3, 2]')
    (label,) = read(path, '0=hinge', '1=tip', '2=wrist')
    assert (places(label), label.hidden) == ({'hinge': (50, 25)}, set())


def test_a_cvat_shaft_between_two_boxes_needs_a_group(tmp_path, caplog):
    other = '<box label="right" xtl="160" ytl="0" xbr="190" ybr="20" group_id="7"/>'
    for group, expected in (('', [{}, {}]), ('7', [{}, {'shaft': (40, 50)}])):
        path = cvat_points(tmp_path, {}, True, other + marks({'shaft': (40, 50, 2)}, group))
        assert list(map(places, read(path))) == expected
    assert caplog.text.count('left out 1 points') == 1


def test_a_cvat_skeleton_joins_a_box_of_another_class_only_in_its_group(tmp_path):
    box = '<box label="right" xtl="50" ytl="25" xbr="150" ybr="75" group_id="7"/>'
    for group, classes in (('', ['right', 'pose']), ('7', ['right'])):
        pose = f'<skeleton label="pose" group_id="{group}">{marks({"tip": (60, 50, 2)})}</skeleton>'
        labels = read(cvat_points(tmp_path, {}, False, box + pose))
        assert ([each.instrument for each in labels], labels[-1].tip) == (classes, (60, 50))


QUARTERS = st.integers(0, 800).map(lambda value: value / 4)
DETECTIONS = st.builds(
    Detection,
    st.sampled_from(['left', 'right']),
    st.sampled_from([BOX, (60, 20, 120, 60)]),
    st.dictionaries(st.sampled_from(KEYPOINTS), st.builds(Keypoint, QUARTERS, QUARTERS, QUARTERS)),
    tool=st.sampled_from(TOOLS),
)


@QUICK
@given(st.lists(DETECTIONS, max_size=2, unique_by=lambda each: each.instrument))
def test_detections_come_back_from_the_table_and_as_labels_from_both_forms(tmp_path, image, found):
    (tmp_path / 'labels.csv').unlink(missing_ok=True)
    with table_writer(tmp_path / 'labels.csv') as write:
        write(image, 0, found, 1.5)
    write_cvat([LabelledFrame(image, 0, tuple(found))], ['left', 'right'], tmp_path)
    assert read_table(tmp_path / 'labels.csv', labels=False)[0].instruments == tuple(found)
    assert read(tmp_path / 'annotations.xml') == read(tmp_path / 'labels.csv')


def test_the_table_keeps_its_first_columns_and_adds_the_rest(tmp_path, image):
    place = Position((0.01, 0.02, 0.03), ())
    label = Detection('left', BOX, {'hinge': Keypoint(1, 2)}, hidden=frozenset(['tip']))
    with table_writer(tmp_path / 'out.csv', positions=True) as write:
        write(image, 0, [replace(label, positions={'tip': place, 'hinge': place})], 2.04)
    with (tmp_path / 'out.csv').open() as file:
        header, cells = csv.reader(file)
    assert ','.join(header[:14]) == 'source,frame,instrument,x1,y1,x2,y2,tip_x,tip_y,id,score,x,y,z'
    assert len(set(header)) == len(header)
    row = dict(zip(header, cells, strict=True))
    names = ('time', 'tip_x', 'hinge_x', 'hinge_sigma', 'z', 'hinge_x_m', 'wrist_x_m')
    assert [row[name] for name in names] == [
        '2.040000',
        'hidden',
        '1.0',
        '',
        '0.030000',
        '0.010000',
        '',
    ]
    assert read(tmp_path / 'out.csv') == (label,)


def test_each_image_has_its_own_width(tmp_path, image):
    write_image(tmp_path / 'images/b.png', noise(0, (80, 100)))
    frames = [LabelledFrame(*at, ()) for at in ((image, 0), (image.parent, 1), (image.parent, 0))]
    assert frame_widths(frames) == [200, 80, 200]
