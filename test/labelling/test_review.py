"""The table behind `surgtool label`, and what its server answers."""

import threading
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from review_folders import ARM, make_folder

from surgtool_detector import SurgtoolError
from surgtool_detector.data.labels import read_labels
from surgtool_detector.labelling.page.app import make_app
from surgtool_detector.labelling.page.server import page_server
from surgtool_detector.labelling.review_table import Conflict, ReviewTable

FIRST, SECOND = 'images/frame_0.png', 'images/frame_1.png'
RIGHT = replace(ARM, instrument='right')


@pytest.fixture
def folder(tmp_path):
    return make_folder(tmp_path / 'picked')


def accept(table, name, *labels):
    table.save(name, table.version(name), [(label, {}) for label in labels], True)


def client_of(folder):
    return make_app(ReviewTable(folder), threading.Lock(), 'secret').test_client()


@pytest.mark.parametrize('given', ['labels.csv', '.'])
def test_once_a_folder_is_opened_only_accepted_frames_count(folder, given, caplog):
    assert len(read_labels([folder / given]).frames) == 4
    table = ReviewTable(folder)
    with pytest.raises(SurgtoolError, match='none of its frames is accepted'):
        read_labels([folder / given])
    accept(table, FIRST, RIGHT)
    accept(table, SECOND)
    assert [frame.instruments for frame in read_labels([folder / given]).frames] == [(RIGHT,), ()]
    assert 'left out 2 frames that are not accepted' in caplog.text
    assert not list(folder.glob('labels.*.csv'))


@pytest.mark.parametrize(
    ('reviews', 'counted'),
    [
        (('ok', 'redo', ''), 2),
        (('Accepted', '', 'no'), 1),
        (('accepted', 'pending', 'accepted'), 1),
    ],
)
def test_the_review_column_as_typed_by_hand(folder, reviews, counted):
    rows = [f'{FIRST},0,left,1,1,9,9', f'{FIRST},0,right,1,1,9,9', f'{SECOND},0,,,,,']
    lines = [
        'source,frame,instrument,x1,y1,x2,y2,Review',
        *map(','.join, zip(rows, reviews, strict=True)),
    ]
    (folder / 'labels.csv').write_text('\n'.join(lines))
    assert len(read_labels([folder / 'labels.csv']).frames) == counted


@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 1),
            st.lists(st.text('=-\'",;é a', min_size=1).map(str.strip).filter(bool), max_size=2),
        ),
        max_size=4,
    )
)
def test_a_table_opened_again_is_as_it_was_left(tmp_path_factory, edits):
    table = ReviewTable(make_folder(tmp_path_factory.mktemp('picked'), 2))
    expected = {FIRST: [ARM], SECOND: [ARM]}
    for index, classes in edits:
        name = (FIRST, SECOND)[index]
        expected[name] = [replace(ARM, instrument=each) for each in classes]
        accept(table, name, *expected[name])
    again = ReviewTable(table.folder)
    for name, labels in expected.items():
        assert [each for row in again.rows(name) for each in row.instruments] == labels
        assert again.version(name) == table.version(name)


def test_a_released_table_from_a_spreadsheet_keeps_its_notes_and_its_original(folder):
    original = (
        'Rig 2\r\nsource;frame;instrument;x1;y1;x2;y2;tip_x;tip_y;id;score;Note\r\n'
        f'{FIRST};0;left;1,5;2;30;40;20;21;left;0,9;blurred\r\n{SECOND};0;;;;;;;;;;smoke\r\n'
    ).encode()
    (folder / 'labels.csv').write_bytes(original)
    client = client_of(folder)
    first, second = client.get('/secret/frames').json['frames']
    first['instruments'][0]['points']['hinge'] = [5, 6]
    second['instruments'] = [first['instruments'][0] | {'cells': {}}]
    for frame in (first, second):
        assert client.put('/secret/frames', json=frame | {'accepted': True}).status_code == 200
    for frame in read_labels([folder]).frames:
        (label,) = frame.instruments
        assert (label.box, label.tip, label.id) == ((1.5, 2, 30, 40), (20, 21), 'left')
        assert label.keypoints['hinge'][:2] == (5, 6)
    assert all(note in (folder / 'labels.csv').read_text() for note in ('blurred', 'smoke'))
    assert (folder / 'labels.1.csv').read_bytes() == original


def test_edits_are_kept_when_an_editor_saves_an_old_copy_over_them(folder):
    table = ReviewTable(folder)
    old, stale = table.path.read_text(), table.version(FIRST)
    accept(table, FIRST, RIGHT)
    table.save(FIRST, stale, [(RIGHT, {})], True)  # The same edit again is no conflict.
    with pytest.raises(Conflict):
        table.save(FIRST, stale, [], True)
    table.path.write_text(old)
    accept(table, SECOND, ARM)
    assert 'kept as labels.1.csv' in table.notice
    assert read_labels([folder / 'labels.1.csv']).frames[0].instruments == (RIGHT,)


def test_corrections_in_an_editor_are_not_passed_over_for_the_cvat_file(folder):
    table = folder / 'labels.csv'
    table.write_text(table.read_text().replace(',60.0,', ',55.0,', 1))
    with pytest.raises(SurgtoolError, match='name the one that you corrected'):
        read_labels([folder])


def test_edits_are_kept_when_the_table_is_deleted(folder):
    table = ReviewTable(folder)
    accept(table, FIRST, RIGHT)
    table.path.unlink()
    with pytest.raises(SurgtoolError, match='has been moved or deleted'):
        accept(table, SECOND)
    assert read_labels([folder / 'labels.1.csv']).frames[0].instruments == (RIGHT,)


def test_a_table_that_was_broken_outside_is_left_alone(folder):
    client = client_of(folder)
    frame = client.get('/secret/frames').json['frames'][0] | {'accepted': True}
    broken = (folder / 'labels.csv').read_text().replace(',60.0,', ',sixty,', 1)
    (folder / 'labels.csv').write_text(broken)
    assert 'line 2: x1' in client.put('/secret/frames', json=frame).json['error']
    assert (folder / 'labels.csv').read_text() == broken


@pytest.mark.parametrize(
    'change', [{'box': [9, 9, 1, 1]}, {'box': [0, 0, 9, 'nan']}, {'name': ' '}, {'points': 3}]
)
def test_a_label_that_could_not_be_read_back_is_refused(folder, change):
    client = client_of(folder)
    frame, before = client.get('/secret/frames').json['frames'][0], read_bytes(folder)
    frame['instruments'][0] |= change
    assert client.put('/secret/frames', json=frame).json['error']
    assert read_bytes(folder) == before


def read_bytes(folder):
    return (folder / 'labels.csv').read_bytes()


@pytest.mark.parametrize(
    ('path', 'headers'),
    [
        ('/frames', {}),
        ('/guess/frames', {}),
        ('/secret/frames', {'Host': 'site.example'}),
        ('/secret/frames', {'Origin': 'http://localhost:3000'}),
        (f'/secret/image?name={FIRST}', {'Sec-Fetch-Site': 'cross-site'}),
        ('/secret/image?name=../private.png', {}),
        ('/secret/image?name=link.png', {}),
        ('/secret/static/../app.py', {}),
    ],
)
def test_other_sites_and_other_files_get_nothing(folder, path, headers):
    (folder.parent / 'private.png').write_bytes((folder / FIRST).read_bytes())
    (folder / 'link.png').symlink_to(folder.parent / 'private.png')
    with (folder / 'labels.csv').open('a') as table:
        table.write('../private.png,0\nlink.png,0\n')
    client = client_of(folder)
    assert client.get(f'/secret/image?name={FIRST}').mimetype == 'image/jpeg'
    assert client.get(path, headers=headers).status_code in (400, 403, 404)


def test_it_listens_on_loopback_and_once_for_a_folder(folder, tmp_path):
    with page_server(folder, 0) as (server, _):
        host, port = server.socket.getsockname()
        assert host == '127.0.0.1'
        for other, cause in (
            (folder, 'another `surgtool label`'),
            (make_folder(tmp_path / 'other', 1), 'give --port'),
            (tmp_path, 'holds no labels.csv'),
        ):
            with pytest.raises(SurgtoolError, match=cause), page_server(other, port):
                pass
