"""DeepLabCut projects, in the layouts that its versions write."""

import cv2
import numpy as np
import pytest

from surgtool_detector import SurgtoolError
from surgtool_detector.data.labels import read_labels

SINGLE = """scorer,Ana,Ana,Ana,Ana,Ana,Ana,Ana,Ana
bodyparts,l_a,l_a,l_b,l_b,r_pin,r_pin,needle,needle
coords,x,y,x,y,x,y,x,y
labeled-data/007/img0.png,10.25,20,30.25,40,,,5,5
labeled-data/007/img1.png,10,20,,,50,60,,
labeled-data/007/img2.png,,,,,,,,
"""
MULTI = """scorer,,,Ana,Ana,Ana,Ana,Ana,Ana
individuals,,,arm1,arm1,arm2,arm2,single,single
bodyparts,,,pin,pin,pin,pin,needle,needle
coords,,,x,y,x,y,x,y
labeled-data,007,img0.png,10,20,30,40,5,5
labeled-data,007,img1.png,,,,,5,5
"""
MAP = {'l_a': 'left.jaw1', 'l_b': 'left.jaw2', 'r_pin': 'right.hinge'}
CSV = 'labeled-data/007/CollectedData_Ana.csv'


def project(folder, text):
    (folder / 'labeled-data/007').mkdir(parents=True)
    for index in range(3):
        cv2.imwrite(f'{folder}/labeled-data/007/img{index}.png', np.zeros((80, 90, 3), np.uint8))
    (folder / CSV).write_text(text)
    (folder / CSV).with_suffix('.h5').touch()
    (folder / CSV.replace('Ana', 'Bo')).write_text(text.replace('20', '25'))
    (folder / 'config.yaml').write_text('scorer: Ana\nproject_path: C:\\dlc\nbodyparts: MULTI!\n')
    return folder


@pytest.mark.parametrize('given', ['.', 'config.yaml', CSV, CSV.replace('.csv', '.h5')])
@pytest.mark.parametrize(
    'text',
    [
        SINGLE,
        SINGLE.replace('/', '\\').replace('\n', '\r\n'),
        SINGLE.replace('labeled', 'C:\\dlc\\labeled'),
        SINGLE.replace(',', ';').replace('.25', ',25'),
    ],
    ids=['plain', 'windows', 'absolute', 'spreadsheet'],
)
def test_one_animal_holds_both_arms(tmp_path, caplog, given, text):
    first, second = read_labels([project(tmp_path, text) / given], MAP).frames
    assert first.source == tmp_path / 'labeled-data/007/img0.png'
    assert [(each.instrument, each.tip) for each in first.instruments] == [('left', (20.75, 30.5))]
    left, right = second.instruments
    assert (left.hidden, right.keypoints['hinge'][:2]) == ({'jaw2', 'tip'}, (50.5, 60.5))
    assert 'left out the points needle' in caplog.text
    assert 'left out 1 frames that have no point' in caplog.text


def test_individuals_are_classes(tmp_path):
    labels = read_labels([project(tmp_path, MULTI)], {'pin': 'hinge', 'arm1': 'left'})
    first, second = labels.frames
    hinges = {each.instrument: each.keypoints['hinge'][:2] for each in first.instruments}
    assert hinges == {'left': (10.5, 20.5), 'arm2': (30.5, 40.5)}
    assert second.instruments == ()


def test_the_merged_file_of_a_training_set_finds_its_images(tmp_path):
    merged = project(tmp_path, SINGLE) / 'training-datasets/iteration-0/set/CollectedData_Ana.csv'
    merged.parent.mkdir(parents=True)
    merged.write_text(SINGLE)
    assert read_labels([merged], MAP) == read_labels([tmp_path], MAP)


@pytest.mark.parametrize(
    ('text', 'names', 'cause'),
    [
        (SINGLE, {}, '--map l_a=left.jaw1. The parts are l_a, l_b, r_pin, needle;'),
        (MULTI, {}, '--map pin=jaw1. The parts are pin, needle;'),
        (SINGLE, {'r_pin': 'hinge'}, '--map r_pin=left.hinge'),
        (SINGLE, MAP | {'l_b': 'left.jaw1'}, 'l_b is the second part'),
        (SINGLE.replace('50,60', '50,'), MAP, 'line 5: the y of r_pin is missing'),
        (SINGLE.replace('img1', 'gone'), MAP, 'line 5: the image .*gone.png. is missing'),
        (SINGLE.replace('bodyparts', 'parts'), MAP, 'starts with bodyparts'),
        (SINGLE.replace('coords,x,y', 'coords,x,'), MAP, 'each part an x and a y'),
        ('', MAP, 'no row starts with coords'),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, names, cause):
    with pytest.raises(SurgtoolError, match=cause):
        read_labels([project(tmp_path, text)], names)


def test_labels_that_exist_only_as_h5_are_not_passed_over(tmp_path):
    (project(tmp_path, SINGLE) / CSV).unlink()
    with pytest.raises(SurgtoolError, match='h5 file is not read'):
        read_labels([tmp_path], MAP)


@pytest.mark.parametrize('given', ['.', 'labeled-data'])
def test_labels_that_were_copied_without_their_settings_are_read(tmp_path, given):
    whole = read_labels([project(tmp_path, SINGLE)], MAP)
    (tmp_path / 'config.yaml').unlink()
    (tmp_path / CSV.replace('Ana', 'Bo')).unlink()
    assert read_labels([tmp_path / given], MAP) == whole


def test_predictions_are_no_labels(tmp_path):
    guesses = project(tmp_path, SINGLE) / 'labeled-data/007/machinelabels.csv'
    guesses.write_text(
        'scorer,DLC,DLC,DLC\nbodyparts,l_a,l_a,l_a\ncoords,x,y,likelihood\n'
        'labeled-data/007/img0.png,10,20,0.01\n'
    )
    with pytest.raises(SurgtoolError, match='predictions, not labels'):
        read_labels([guesses], MAP)
