"""The label table, and what all label formats share."""

import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from recordings import cut, noise, write_video

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection, LabelledFrame, only_tip
from surgtool_detector.data.labels import (
    labelled_pictures,
    parse_class_map,
    read_labels,
    read_table,
    table_writer,
)

HEADER = 'source,frame,instrument,x1,y1,x2,y2,tip_x,tip_y\n'
CLEAN = HEADER + (
    'clips/a.avi,0,left,1,2,30.5,40,29,3\nclips/a.avi,0,right,5,6,7,8,,\nclips/a.avi,3,,,,,,,\n'
)


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / 'clips/a.avi', map(noise, range(30)))


@pytest.fixture
def table(tmp_path, video):
    def write(text, name='labels.csv', encoding='utf-8'):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    'text',
    [
        CLEAN,
        '\ufeff' + CLEAN,
        CLEAN.replace(',', ';').replace('30.5', '30,5'),
        CLEAN.replace(',', '\t'),
        CLEAN.replace(',', ', '),
        CLEAN.replace('\n', '\r\n'),
        CLEAN.replace('\n', '\n,,,,,,,,\n\n'),
        CLEAN.replace('left', 'Left'),
        CLEAN.replace('left', '\uff4ceft\xa0'),
        CLEAN.replace('/', '\\'),
        CLEAN.replace(HEADER, 'Trial 4\n\n' + HEADER.upper()),
        CLEAN.replace(',3,,,,,,,', ',3.0'),
        CLEAN + 'clips/a.avi,0,right,5,6,7,8,,\n',
        CLEAN.replace('tip_y', 'tip_y,lamp_x').replace(',3,,,,,,,', ',3,,,,,,,,5'),
    ],
)
def test_a_table_as_spreadsheets_save_it(table, video, text):
    labels = read_labels([table(text)])
    boxes = Detection('left', (1, 2, 30.5, 40), only_tip((29, 3))), Detection('right', (5, 6, 7, 8))
    assert labels.classes == ('left', 'right')
    assert labels.frames == [LabelledFrame(video, 0, boxes), LabelledFrame(video, 3, ())]


@pytest.mark.parametrize(
    ('row', 'reason'),
    [
        ('clips/a.avi,-1,left,1,2,3,4', "frame is '-1'"),
        ('clips/a.avi,1.000,left,1,2,3,4', "frame is '1.000'"),
        ('clips/a.avi,1,left,1,2,3,', 'y2 is missing'),
        ('clips/a.avi,1,left,1,2,nan,4', "x2 is 'nan'"),
        ('clips/a.avi,1,left,1,2,"1,234",4', "x2 is '1,234', which has two readings"),
        ('clips/a.avi,1,left,5,2,3,4', r'the box \(5, 2, 3, 4\) must have x2 above x1'),
        ('clips/a.avi,1,,1,2,3,4', 'the row has a box or a point but no instrument'),
        ('clips/a.avi,1,,,,,,3,4', 'the row has a box or a point but no instrument'),
        ('clips/a.avi,1,left,1,2,3,4,5', 'tip_y is missing'),
        ('clips/a.avi,1,left,1,5,2,5,3,4,5', '10 cells, but the header has 9'),
        ('clips/b.avi,1,left,1,2,3,4', r'the source .*b\.avi does not exist'),
    ],
)
def test_a_bad_row_is_named_by_its_line(table, row, reason):
    with pytest.raises(SurgtoolError, match=rf'labels\.csv, line 5: {reason}'):
        read_labels([table(CLEAN + row)])


@pytest.mark.parametrize(
    ('text', 'encoding', 'reason'),
    [
        (CLEAN, 'utf-16', 'save it as UTF-8'),
        (CLEAN.replace('x2', 'w'), 'utf-8', 'no column x2'),
        (CLEAN.replace(',', ';').replace('30.5', '1.234'), 'utf-8', 'line 2: .* two readings'),
        (HEADER, 'utf-8', 'no frame is labelled'),
        (CLEAN.replace('left', '"left'), 'utf-8', 'line 2: not a valid CSV'),
        pytest.param('x' * 200_000, 'utf-8', 'no column source', id='one long line'),
    ],
)
def test_a_bad_table_names_the_cause(table, text, encoding, reason):
    with pytest.raises(SurgtoolError, match=reason):
        read_labels([table(text, encoding=encoding)])


def test_a_table_of_format_1_as_the_first_release_wrote_it(table, video):
    path = table(
        'source,frame,instrument,x1,y1,x2,y2,tip_x,tip_y,id,score,x,y,z\n'
        'clips/a.avi,0,left,1.0,2.0,30.5,40.0,29.0,3.0,left_2,0.875,0.010000,-0.020000,0.090000\n'
        "clips/a.avi,0,'=arm,5.0,6.0,7.0,8.0,,,,0.5,,,\n"
        'clips/a.avi,1,,,,,,,,,,,,\n'
    )
    left = Detection('left', (1, 2, 30.5, 40), only_tip((29, 3)), 0.875, 'left_2')
    found = [frame.instruments for frame in read_table(path, labels=False)]
    assert found == [(left, Detection('=arm', (5, 6, 7, 8), score=0.5)), ()]
    assert read_labels([path]).frames[0].instruments[0].tip == (29, 3)


NAMES = st.text('=+-@\'",;\n <b>é1', min_size=1, max_size=6).filter(lambda s: s == s.strip())


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=60)
@given(name=NAMES | st.sampled_from(['=1+1', '<b>', 'needle driver']))
def test_any_name_stays_text_and_comes_back(tmp_path, name):
    source, path = tmp_path / f'{name}.avi', tmp_path / 'out.csv'
    found = (Detection(name, (-1, 2, 3.25, 4), only_tip((1.5, 2)), 0.125, name),)
    with table_writer(path) as write:
        write(source, 0, found)
        write(source, 1, [])
    frames = [LabelledFrame(source, 0, found), LabelledFrame(source, 1, ())]
    assert read_table(path, labels=False) == frames
    with path.open(newline='', encoding='utf-8') as file:
        row = next(csv.DictReader(file))
    assert all(row[column][0] not in '=+-@' for column in ('source', 'instrument', 'id'))


def test_corrected_predictions_are_labels(tmp_path, video):
    with table_writer(tmp_path / 'out/detections.csv') as write:
        write(video, 2, [Detection('left', (1, 2, 3, 4), {}, 0.4, 'left_2')])
    assert '../clips/a.avi,2,left' in (tmp_path / 'out/detections.csv').read_text()
    (frame,) = read_labels([tmp_path / 'out/detections.csv']).frames
    assert frame == LabelledFrame(video, 2, (Detection('left', (1, 2, 3, 4), {}, 1, 'left_2'),))


def test_sets_are_joined_and_classes_mapped(table):
    more = table(HEADER + 'clips/a.avi,5,Tool 1,1,2,3,4\n', 'more.csv')
    labels = read_labels([table(CLEAN), more], parse_class_map(['tool 1=left', 'right=']))
    assert labels.classes == ('left',)
    assert [len(frame.instruments) for frame in labels.frames] == [1, 0, 1]


def test_sets_that_contradict_each_other_are_refused(table):
    with pytest.raises(SurgtoolError, match=r'frame 3 of .* is labelled twice'):
        read_labels([table(CLEAN), table(HEADER + 'clips/a.avi,3,left,1,2,3,4\n', 'more.csv')])


def test_class_maps():
    assert parse_class_map(['=1+1=sum']) == {'=1+1': 'sum'}
    for pairs in (['left'], ['a=b', 'a=c']):
        with pytest.raises(SurgtoolError, match='--map'):
            parse_class_map(pairs)


def test_a_label_past_the_end_is_an_error_unless_the_source_was_cut(video, caplog):
    frames = [LabelledFrame(video, index, ()) for index in (29, 1)]
    assert [frame.frame for frame, _ in labelled_pictures(frames)] == [1, 29]
    with pytest.raises(SurgtoolError, match='frame 30 is labelled, but its frames are 0 to 29'):
        list(labelled_pictures([LabelledFrame(video, 30, ())]))
    cut(video, 0.5)
    assert [frame.frame for frame, _ in labelled_pictures(frames)] == [1]
    assert 'left out 1 labelled frames' in caplog.text


def test_sets_that_spell_a_class_differently_agree(table):
    one = table(CLEAN.replace('right', 'pince\xa0a\u0300  griffes'))
    other = table(CLEAN.replace('right', 'Pince à griffes').replace('left', 'LEFT'), 'more.csv')
    labels = read_labels([one, other])
    assert labels.classes == ('left', 'pince à griffes')
    assert [len(frame.instruments) for frame in labels.frames] == [2, 0]


def test_a_box_repeated_in_another_spelling_counts_once(table):
    labels = read_labels([table(CLEAN + 'clips/a.avi,0,Right,5,6,7,8,,\n')])
    assert len(labels.frames[0].instruments) == 2


def test_a_new_table_never_destroys_corrections(tmp_path, video):
    path = tmp_path / 'out/detections.csv'
    for correction in (None, None, 'first', 'second'):
        if correction:
            path.write_text(correction)
        with table_writer(path) as write:
            write(video, 0, [])
    kept = {file.name: file.read_text() for file in path.parent.iterdir() if file != path}
    assert kept == {'detections.1.csv': 'first', 'detections.2.csv': 'second'}
    assert read_table(path) == [LabelledFrame(video, 0, ())]


SKELETON = 'source,frame,time,instrument,tool,jaw1_x,jaw1_y,jaw2_x,jaw2_y,shaft_x,shaft_y\n'


def test_points_make_the_tip_and_the_box(table):
    row = 'clips/a.avi,0,0.0,left,Needle driver,100,20,300,40,900,900'
    (label,) = read_table(table(SKELETON + row))[0].instruments
    assert (label.tip, label.box, label.tool) == ((200, 30), (70, -10, 330, 70), 'needle_driver')
    assert set(label.keypoints) == {'tip', 'jaw1', 'jaw2', 'shaft'}


@pytest.mark.parametrize(
    ('jaw2', 'hidden'),
    [('hidden,hidden', {'jaw2', 'tip'}), ('Hidden,', {'jaw2', 'tip'}), (',', set())],
)
def test_a_point_is_hidden_or_unlabelled(table, jaw2, hidden):
    (label,) = read_table(table(f'{SKELETON}clips/a.avi,0,,left,,1,2,{jaw2}'))[0].instruments
    assert (set(label.keypoints), label.hidden, label.tool) == ({'jaw1'}, hidden, 'unknown')


@pytest.mark.parametrize(
    ('cells', 'reason'), [('hidden,2', "jaw1_x is 'hidden'"), (',,,,5,5', 'it needs a box, or')]
)
def test_a_bad_skeleton_is_refused(table, cells, reason):
    with pytest.raises(SurgtoolError, match=f'line 2: {reason}'):
        read_table(table(f'{SKELETON}clips/a.avi,0,,left,,{cells}'))
