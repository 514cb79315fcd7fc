"""COCO, CVAT, Pascal VOC, YOLO and EndoVis labels."""

import json
from pathlib import Path

import pytest
from recordings import noise, write_image, write_video

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection, Keypoint, only_tip
from surgtool_detector.data.labels import read_labels

DATA = Path(__file__).resolve().parents[3] / 'shared/data'
SIZE = (200, 100)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding='utf-8')
    return path


def by_name(path, **options):
    return {frame.source.stem: frame.instruments for frame in read_labels([path], **options).frames}


def voc(root, name, box, size=SIZE, images='JPEGImages', annotations='Annotations'):
    write_image(root / images / f'{name}.jpg', noise(0, SIZE))
    sides = ''.join(
        f'<{side}>{value}</{side}>\n'
        for side, value in zip(('xmin', 'ymin', 'xmax', 'ymax'), box, strict=True)
    )
    return write(
        root / annotations / f'{name}.xml',
        f'<annotation><filename>stale.jpg</filename>\n'
        f'<size><width>{size[0]}</width><height>{size[1]}</height></size>\n'
        f'<object><name>Hook</name><bndbox>\n{sides}</bndbox></object></annotation>',
    )


@pytest.mark.parametrize('size', [SIZE, (0, 0)])
@pytest.mark.parametrize(
    ('stated', 'box'),
    [
        ((1, 1, 10, 10), (0, 0, 10, 10)),
        ((5, 45.7, 10, 60), (4, 44.7, 10, 60)),
        ((0, 5, 10, 10), (0, 4, 10, 10)),
        ((150, 50, 230, 101), (149, 49, 200, 100)),
    ],
)
def test_voc_boxes_count_from_1_and_are_clipped(tmp_path, stated, box, size):
    voc(tmp_path, 'a', stated, size)
    assert by_name(tmp_path) == {'a': (Detection('Hook', box),)}


@pytest.mark.parametrize(
    ('box', 'reason'),
    [
        ((20, 1, 10, 10), 'line 6: xmax 10 is below xmin 20'),
        ((1, 1, 'ten', 10), "line 3: xmax is 'ten'"),
        ((300, 1, 310, 10), 'line 3: the box .* is outside the 200x100 picture'),
        ((1, 1, '<', 10), 'not valid XML.*line 6'),
    ],
)
def test_a_bad_voc_box_is_named_by_file_and_line(tmp_path, box, reason):
    voc(tmp_path, 'a', box)
    with pytest.raises(SurgtoolError, match=rf'a\.xml.*{reason}'):
        read_labels([tmp_path])


def test_voc_split_lists(tmp_path):
    for name in ('a', 'b.1', 'c'):
        voc(tmp_path, name, (1, 1, 10, 10))
    write(tmp_path / 'ImageSets/Main/train.txt', 'a\r\n\r\nb.1\r\n')
    test = write(tmp_path / 'ImageSets/Main/test.txt', 'c -1\n')
    assert list(by_name(tmp_path)) == ['a', 'b.1']
    assert list(by_name(test)) == list(by_name(tmp_path, split='test')) == ['c']
    with pytest.raises(SurgtoolError, match=r'has no val\.txt'):
        read_labels([tmp_path], split='val')
    with pytest.raises(SurgtoolError, match=r'test\.txt, line 2: .*d\.xml does not exist'):
        read_labels([write(test, 'c\nd\n')])


def test_voc_files_beside_their_images(tmp_path):
    file = voc(tmp_path, 'a', (1, 1, 10, 10), images='.', annotations='.')
    assert by_name(tmp_path) == by_name(file) == {'a': (Detection('Hook', (0, 0, 10, 10)),)}


def yolo(root, labels, settings='train: images/train\nnames: [left, no]\n'):
    for name, text in labels.items():
        write_image(root / f'images/train/{name}.png', noise(0, SIZE))
        if text is not None:
            write(root / f'labels/train/{name}.txt', text)
    return write(root / 'data.yaml', settings)


@pytest.mark.parametrize(
    'settings',
    [
        'train: images/train\nnames: [left, no]\n',
        'path: /moved/away\nval: [images\\train]\ntest:\nnames:\n  0: left\n  1: no\n',
        'train: ../images/train\nnc: 2\nnames: ["left", "no"]\n',
        'path: .\ntrain: list.txt\nnames: [left, no]\n',
    ],
)
def test_yolo_boxes_and_outlines(tmp_path, settings):
    write(tmp_path / 'list.txt', './images/train/a.png\n')
    path = yolo(tmp_path, {'a': '0 0.5 0.5 0.25 0.5\r\n1.0 0 0 0.5 0 0.25 0.5\r\n'}, settings)
    assert by_name(path) == {
        'a': (Detection('left', (75, 25, 125, 75)), Detection('no', (0, 0, 100, 50)))
    }


def test_yolo_files_that_are_empty_blank_or_missing_are_background(tmp_path, caplog):
    assert by_name(yolo(tmp_path, {'a': '', 'b': ' \n\n', 'c': None})) == dict.fromkeys('abc', ())
    assert '1 of 3 images have no label file' in caplog.text


def test_a_yolo_set_is_read_as_ultralytics_reads_it(tmp_path, caplog):
    settings = 'train: images/train\nvalidation: images/held\nnc: 2\nkpt_shape: [2, 3]\n'
    path = yolo(tmp_path, {'a': ''}, settings)
    write_image(tmp_path / 'images/held/b.png', noise(0, SIZE))
    write(tmp_path / 'labels/held/b.txt', '1 .5 .5 .25 .5 .5 .25 2 .1 .1 2\n' * 2)
    assert by_name(path, split='val') == {'b': (Detection('class_1', (75, 25, 125, 75)),)}
    assert 'left out the points 0, 1' in caplog.text
    assert by_name(path, split='val', rename={'0': 'tip'})['b'][0].tip == (100, 25)


def test_a_lone_yolo_keypoint_is_the_tip(tmp_path):
    labels = {'a': '0 .5 .5 .25 .5 .5 .25 2\n', 'b': '0 .5 .5 .25 .5 0 0 0\n'}
    found = by_name(yolo(tmp_path, labels, 'train: images\nnames: [left]\nkpt_shape: [1, 3]\n'))
    assert [found[name][0].tip for name in 'ab'] == [(100, 25), None]


@pytest.mark.parametrize(
    ('line', 'reason'),
    [
        ('0 0.5 0.5 0.2', '4 fields, not 5'),
        ('2 0.5 0.5 0.2 0.2', 'class 2 is not among the names'),
        ('0 100 50 20 20', '100 is not a share'),
        ('0 0.5 0.5 -0.2 0.2', 'the width and height must be above 0'),
    ],
)
def test_a_bad_yolo_line_is_named_by_file_and_line(tmp_path, line, reason):
    with pytest.raises(SurgtoolError, match=rf'a\.txt, line 2: {reason}'):
        read_labels([yolo(tmp_path, {'a': f'\n{line}\n'})])


def coco(**changes):
    annotation = {'id': 7, 'image_id': '1', 'category_id': 0, 'bbox': [1, 2, 10, 20.5]}
    return {
        'images': [{'id': 1, 'file_name': 'a.png'}, {'id': 2, 'file_name': 'C:\\old\\b.png'}],
        'categories': [{'id': 0, 'name': 'left', 'keypoints': ['wrist', 'tip']}],
        'annotations': [annotation | {'keypoints': [0, 0, 0, 9, 8, 2]} | changes],
    }


@pytest.mark.parametrize(
    ('file', 'images'),
    [
        ('_annotations.coco.json', '.'),
        ('result.json', 'images'),
        ('annotations/instances_val2017.json', 'val2017'),
        ('annotations/instances_default.json', 'images/default'),
    ],
)
def test_coco_layouts(tmp_path, file, images):
    for name in 'ab':
        write_image(tmp_path / images / f'{name}.png', noise(0))
    expected = {'a': (Detection('left', (1, 2, 11, 22.5), only_tip((9, 8))),), 'b': ()}
    assert by_name(write(tmp_path / file, coco())) == expected


@pytest.mark.parametrize(
    ('content', 'reason'),
    [
        (coco(category_id=3), 'annotation 7: its category_id is 3'),
        (coco(image_id=None), 'annotation 7: its image_id is None'),
        (coco(bbox=[1]), 'annotation 7: bbox is'),
        (coco(), r'the image a\.png is not beside it'),
        ({'images': []}, 'no list of "categories"'),
        ([{'image_id': 1}], 'neither COCO labels nor EndoVis joints'),
        ('{"images": [', 'line 1: not JSON'),
    ],
)
def test_bad_json_names_the_cause(tmp_path, content, reason):
    with pytest.raises(SurgtoolError, match=reason):
        read_labels([write(tmp_path / 'labels.json', content)])


def test_endovis_joints(tmp_path, caplog):
    points = {
        'LeftClasperPoint': (100, 40),
        'RightClasperPoint': (104, 50),
        'HeadPoint': (150, 45),
        'ShaftPoint': (190, 60),
    }
    nameless = [{'class': name, 'x': x, 'y': y} for name, (x, y) in points.items()]
    named = [joint | {'id': 'tool1'} for joint in nameless]
    frames = [named, [], nameless, named[1:] + nameless[:1], named + named[:1], named[1:]]
    entries = [
        {'filename': f'/raw/img_{place:04}.png', 'annotations': joints}
        for place, joints in enumerate(frames, 1)
    ]
    write_video(tmp_path / 'videos/test1.avi', [noise(0, SIZE)] * 6)
    labels = read_labels([write(tmp_path / 'labels/test1_labels.json', entries)])
    jaws = {'jaw1': Keypoint(100, 40), 'jaw2': Keypoint(104, 50)}
    label = Detection('right', (80, 20, 200, 80), only_tip((102, 45)) | jaws)
    assert {f.frame: f.instruments for f in labels.frames} == dict.fromkeys((0, 2, 3, 4), (label,))
    assert 'left out 1 frames in which an instrument lacks a joint' in caplog.text


def cvat(root, shapes, image='name="a.png"'):
    write_image(root / 'images/a.png', noise(0, SIZE))
    xml = f'<annotations><image {image}>{"".join(shapes)}</image></annotations>'
    return write(root / 'annotations.xml', xml)


def rectangle(label, x1, x2, group=''):
    return f'<box label="{label}" xtl="{x1}" ytl="0" xbr="{x2}" ybr="50" group_id="{group}"/>'


def point(x, label='tip', group=''):
    return f'<points label="{label}" points="{x},9" group_id="{group}"/>'


@pytest.mark.parametrize(
    ('points', 'tips'),
    [
        ([point(90), point(10)], [(10, 9), (90, 9)]),
        ([point(90), point(170)], [(90, 9), (170, 9)]),
        ([point(90), point(95, group=1)], [(95, 9), (90, 9)]),
        ([point(90), point(95)], [None, None]),
        ([point(90)], [None, None]),
        ([point(10), point(10)], [(10, 9), None]),
        ([point(5, 'wrist'), point(10, 'Tip')], [(10, 9), None]),
        ([point(10, 'jaws')], [(10, 9), None]),
        ([point(10, 'left'), point(170, 'right')], [(10, 9), (170, 9)]),
    ],
)
def test_cvat_tips_of_boxes_that_overlap_are_never_guessed(tmp_path, caplog, points, tips):
    boxes = [rectangle('left', 0, 100, group=1), rectangle('right', 80, 180)]
    assert [each.tip for each in by_name(cvat(tmp_path, boxes + points))['a']] == tips
    assert any(tips) or 'first in a.png' in caplog.text


def test_cvat_points_of_several_unknown_kinds_are_not_taken_for_tips(tmp_path, caplog):
    found = by_name(cvat(tmp_path, [rectangle('left', 0, 100), point(5, 'pin'), point(9, 'jaw')]))
    assert found['a'][0].keypoints == {} and 'left out the points pin, jaw' in caplog.text


def test_cvat_names_the_frames_of_a_video_without_a_suffix(tmp_path):
    assert by_name(cvat(tmp_path, [], 'name="a"')) == {'a': ()}


def test_labels_for_a_picture_of_another_size_are_refused(tmp_path):
    image = {'id': 1, 'file_name': 'a.png', 'width': 400, 'height': 200}
    for path in (
        voc(tmp_path / 'voc', 'a', (1, 1, 10, 10), (400, 200)),
        cvat(tmp_path, [], 'name="a.png" width="400" height="200"'),
        write(tmp_path / 'coco.json', coco() | {'images': [image]}),
    ):
        with pytest.raises(SurgtoolError, match=r'for a 400x200 picture, but .* is 200x100'):
            read_labels([path])


def test_coco_keypoints_with_no_tip_are_not_dropped_in_silence(tmp_path, caplog):
    for name in 'ab':
        write_image(tmp_path / f'{name}.png', noise(0))
    by_name(write(tmp_path / 'coco.json', json.dumps(coco()).replace('tip', 'end')))
    assert 'left out the points end' in caplog.text


def test_a_split_that_stands_in_for_another_is_named(tmp_path, caplog):
    voc(tmp_path / 'voc', 'v/a', (1, 1, 10, 10), images='images')
    write(tmp_path / 'voc/ImageSets/Main/train.txt', 'v/a')
    for path in (tmp_path / 'voc', yolo(tmp_path, {'a': ''})):
        caplog.clear()
        assert list(by_name(path)) == ['a'] and not caplog.text
        assert list(by_name(path, split='val')) == ['a'] and 'using its only split' in caplog.text


@pytest.mark.parametrize(
    ('settings', 'reason'),
    [
        ('train: images\nnames: [left]', r'no image has a label file.* at .*labels/train/a\.txt'),
        ('train: images\nnames:\n  0: left\n  1:', 'class 1 has no name'),
        ('train: images\nnames:\n\t0: left', r'data\.yaml, line 3: not YAML: found character'),
    ],
)
def test_a_bad_yolo_set_names_the_cause(tmp_path, settings, reason):
    with pytest.raises(SurgtoolError, match=reason):
        read_labels([yolo(tmp_path, {'a': None}, settings)])


@pytest.mark.skipif(not DATA.exists(), reason='needs the real data sets in ../shared/data')
def test_the_real_endovis_joints_give_the_boxes_of_their_table():
    joints, table = (read_labels([DATA / 'endovis15' / n]).frames for n in ('labels', 'boxes.csv'))

    def boxes_and_tips(frames):
        return {
            (f.source, f.frame, e.instrument, e.box, e.tip) for f in frames for e in f.instruments
        }

    assert boxes_and_tips(joints) == boxes_and_tips(table)
