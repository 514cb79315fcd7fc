"""Naming, registration and correction, on generated geometry."""

import copy
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from robots import Rig, camera_of, names_given
from scipy.spatial.transform import Rotation

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import REGION_95
from surgtool_detector.inference.robot.arm import LATE, MOVED
from surgtool_detector.inference.robot.background import Learner
from surgtool_detector.inference.robot.camera import Camera
from surgtool_detector.inference.robot.files import Saved, as_json, errors, read_registration
from surgtool_detector.inference.robot.frames import transforms
from surgtool_detector.inference.robot.learning import Task
from surgtool_detector.inference.robot.names import check_arms
from surgtool_detector.synthetic.robot import CameraMove, RobotScene

BOTH = {('PSM1', 'PSM1'), ('PSM2', 'PSM2')}


pytestmark = pytest.mark.slow


@pytest.fixture(scope='module')
def registered():
    rig = Rig(RobotScene(2))
    rig.steps = rig.run(12)
    return rig


@pytest.fixture
def rig(registered):
    return copy.deepcopy(registered, {id(registered.camera): registered.camera})


def misplacement(rig, arm):
    """The metres and degrees between the fitted transform and the true one, where the arm works."""
    fit, truth = rig.robot.arms[arm].registration, rig.scene.camera_from_base(arm, rig.index / 30)
    turn = Rotation.from_matrix(fit.rotation @ truth[:3, :3].T).magnitude()
    return math.dist(fit.middle, truth[:3, :3] @ fit.centre + truth[:3, 3]), math.degrees(turn)


def tip_errors(rig, steps):
    return [
        math.dist(pose.tip, rig.scene.skeleton(arm, step.time).tip)
        for step in steps
        for arm, pose in step.poses.items()
    ]


def test_arms_are_named_and_registered_from_their_motion(registered):
    assert not names_given(registered.steps[:15])
    assert names_given(registered.steps[:200]) == names_given(registered.steps) == BOTH
    for name, arm in registered.robot.arms.items():
        metres, degrees = misplacement(registered, name)
        assert metres < 0.005 and degrees < 3
        assert arm.registration.lag == pytest.approx(0.08, abs=0.025)
        assert arm.registration.jaws[2] == pytest.approx(0.0102, abs=0.001)
        assert arm.registration.pivots_at_origin


@pytest.mark.parametrize('arms', [['PSM2'], ['PSM1', 'PSM2', 'PSM3']])
def test_one_arm_or_three_are_named_among_three_instruments_upside_down(arms):
    rig = Rig(RobotScene(4, arms=['PSM1', 'PSM2', 'PSM3'], lag=0.2), arms)

    def turned(found):
        return {a: d.transformed(lambda x, y: (640 - x, 480 - y)) for a, d in found.items()}

    assert names_given(rig.run(7, turned)) == {(arm, arm) for arm in arms}


def test_arms_that_are_still_or_move_alike_get_no_name():
    still, alike = RobotScene(2), RobotScene(2)
    for arm in still.arms.values():
        arm.motors = lambda time, rest=arm.motors(0): rest  # noqa: B008
    alike.arms['PSM2'] = alike.arms['PSM1']
    assert not names_given(Rig(still).run(4) + Rig(alike).run(8))


def test_another_robots_poses_name_nothing():
    other = RobotScene(7)

    def foreign(arm, reading):
        return other.arms[arm].reading(reading.time)

    assert not names_given(Rig(RobotScene(2)).run(12, report=foreign))


def test_poses_are_near_the_truth_and_know_how_near(registered):
    steps = registered.steps[200:]
    assert np.median(tip_errors(registered, steps)) < 0.0025
    inside = [
        error @ np.linalg.solve(pose.covariance[:3, :3], error) < REGION_95
        for step in steps
        for arm, pose in step.poses.items()
        for error in [pose.position - registered.scene.skeleton(arm, step.time).hinge]
    ]
    assert len(inside) == 2 * len(steps) and np.mean(inside) > 0.85


def test_two_eyes_narrow_the_depth(registered):
    stereo = Rig(RobotScene(2), stereo=True)
    steps = stereo.run(8)[200:]
    assert np.median(tip_errors(stereo, steps)) < 0.0015
    one, two = (each[-1].poses['PSM2'].covariance[2, 2] for each in (registered.steps, steps))
    assert two < one / 2


def test_without_a_calibration_the_focal_length_is_fitted_and_depth_is_as_unsure():
    rig = Rig(RobotScene(2), camera=Camera.uncalibrated((-80, -60, 800, 600)))
    pose = rig.run(12)[-1].poses['PSM1']
    fit = rig.robot.arms['PSM1'].registration
    assert fit.zoom_sigma < 0.1
    assert rig.camera.eye.focal * fit.zoom == pytest.approx(600, rel=3 * fit.zoom_sigma)
    assert pose.covariance[2, 2] ** 0.5 >= fit.zoom_sigma * pose.position[2]
    assert errors(fit)['depth_mm'] >= 1e3 * fit.zoom_sigma * fit.middle[2]


@pytest.mark.parametrize(
    ('swing', 'words'), [((0.4, 0.4, 0.4), 'too slight'), ((1, 0, 1), 'too flat')]
)
def test_poor_motion_gives_a_name_but_no_transform(swing, words):
    scene = RobotScene(2, arms=['PSM2'])
    arm, wander = scene.arms['PSM2'], scene.arms['PSM2'].motors
    arm.motors = lambda time: wander(0) + (wander(time) - wander(0)) * (*swing, 0, 0, 0, 0)
    rig = Rig(scene)
    steps = rig.run(10)
    assert names_given(steps) and not any(step.poses for step in steps)
    assert words in rig.robot.arms['PSM2'].problem and 'move the' in rig.robot.arms['PSM2'].problem


def test_an_unseen_arm_has_the_robots_pose_ever_less_surely_and_keeps_its_name(rig):
    away = rig.run(4, lambda found: {'PSM2': found['PSM2']})
    spreads = [np.trace(step.poses['PSM1'].covariance[:2, :2]) for step in away[::39]]
    assert spreads == sorted(spreads) and spreads[-1] > 2 * spreads[0]
    assert max(tip_errors(rig, away)) < 0.006
    back = rig.run(0.5, lambda found: {a: replace(d, id=f'{d.id}_2') for a, d in found.items()})
    assert back[-1].ids == {'PSM1': 'PSM1', 'PSM2': 'PSM2'}


def test_a_detection_far_from_its_arm_loses_the_name_at_once(rig):
    def displaced(found):
        return found | {'PSM1': found['PSM1'].transformed(lambda x, y: (x, y + 130))}

    assert {step.ids['PSM1'] for step in rig.run(0.2, displaced)} == {'right'}
    assert names_given(rig.run(0.3)) == BOTH


def test_names_stay_with_the_arms_when_the_tracker_swaps_its_ids(rig):
    def swapped(found):
        return {
            a: replace(d, id={'left': 'right', 'right': 'left'}[d.id]) for a, d in found.items()
        }

    assert names_given(rig.run(2, swapped)) == BOTH


@pytest.mark.parametrize('shift', [(0.008, 0.004, 0), (0, -0.02, 0.02)])
def test_a_moved_endoscope_stops_the_poses_until_it_is_found_again(rig, shift):
    rig.scene = RobotScene(2, move=CameraMove(12, shift=shift))
    steps = rig.run(2)
    assert steps[0].poses and not any(step.poses for step in steps[30:])
    steps += rig.run(9)
    assert names_given(steps) == BOTH and len(steps[-1].poses) == 2
    for name, arm in rig.robot.arms.items():
        assert 1e3 * misplacement(rig, name)[0] < 3 * errors(arm.registration)['position_mm']


@pytest.mark.parametrize(('depth', 'seconds'), [(0.015, 0.3), (-0.015, 1.2)])
def test_one_eye_notices_a_move_straight_in_or_out_and_gives_no_wrong_depth(rig, depth, seconds):
    rig.scene = RobotScene(2, move=CameraMove(13, seconds, (0, 0, depth)))
    assert all(step.poses for step in rig.run(1, picture=rig.scene.background))
    steps = rig.run(2, picture=rig.scene.background)
    assert not any(step.poses for step in steps[27:])
    rig.robot.reset()  # The old fit must not come back by this way either.
    steps = rig.run(9, picture=rig.scene.background)
    assert len(steps[-1].poses) == 2 and np.median(tip_errors(rig, steps)) < 0.004
    assert max(tip_errors(rig, steps)) < 0.01


def test_the_old_fit_returns_with_the_endoscope_even_for_still_arms(rig):
    moved = RobotScene(2, move=CameraMove(0, 1, (0, 0, 0.015)))
    for arm in rig.scene.arms.values():
        arm.motors = lambda time, rest=arm.motors(12): rest  # noqa: B008
    steps = rig.run(7, picture=lambda time: moved.background(min(time - 13, 17.5 - time)))
    assert not any(step.poses for step in steps[60:135]) and len(steps[-1].poses) == 2


def test_breathing_tissue_is_no_move(rig):
    moved = RobotScene(2, move=CameraMove(0, 1, (0.002, 0.008, 0.008)))
    steps = rig.run(6, picture=lambda time: moved.background(math.sin(0.8 * (time - 12)) ** 2))
    assert all(len(step.poses) == 2 for step in steps)


def test_a_move_while_no_instrument_is_in_view_stops_the_poses(rig):
    rig.scene = RobotScene(2, move=CameraMove(13, shift=(0.02, 0, 0)))
    steps = rig.run(2, lambda found: {}, picture=rig.scene.background)
    assert steps[29].poses and not any(step.poses for step in steps[45:])


def test_poses_in_the_endoscopes_own_frame_outlast_a_zoom():
    rig, moved = Rig(RobotScene(2)), RobotScene(2, move=CameraMove(8, shift=(0, 0, 0.015)))
    rig.frame = 'ECM'
    rig.run(7)
    assert all(len(step.poses) == 2 for step in rig.run(2, picture=moved.background))


def test_a_moved_base_stops_only_its_own_arm(rig):
    def nudged(arm, reading):
        return reading._replace(position=np.add(reading.position, 0.006 * (arm == 'PSM1')))

    steps = rig.run(2, report=nudged)
    assert [set(step.poses) for step in steps[30:]] == [{'PSM2'}] * 30
    assert rig.robot.arms['PSM1'].problem == MOVED


@pytest.mark.parametrize(
    ('spoil', 'words'),
    [
        (lambda r: None, 'stopped'),
        (lambda r: r._replace(time=0), 'stamp is 0'),
        (lambda r: r._replace(position=np.multiply(r.position, 1000)), 'millimetres'),
        (lambda r: r._replace(quaternion=np.multiply(r.quaternion, 2)), 'length of 2.00'),
        (lambda r: r._replace(position=(math.nan, 0, 0)), 'not finite'),
        (lambda r: r._replace(time=r.time + 37), '37 s after the frames'),
    ],
)
def test_bad_poses_give_a_message_and_no_pose_and_the_detections_go_on(rig, spoil, words):
    steps = rig.run(1, report=lambda arm, reading: spoil(reading) if arm == 'PSM1' else reading)
    assert all(set(step.poses) == {'PSM2'} for step in steps[2:])
    assert words in rig.robot.arms['PSM1'].problem
    assert steps[-1].ids == {'PSM1': 'right', 'PSM2': 'PSM2'}
    assert len(rig.run(0.5)[-1].poses) == 2


def test_poses_that_trail_the_frames_say_so(rig):
    steps = rig.run(1, report=lambda arm, reading: reading._replace(time=reading.time - 0.1))
    assert not steps[-1].poses and rig.robot.arms['PSM1'].problem == LATE


def saved(registered, path):
    fits = {name: arm.registration for name, arm in registered.robot.arms.items()}
    path.write_text(json.dumps(as_json(Saved(registered.camera, fits), dict.fromkeys(fits, ''))))
    return path


def test_a_saved_registration_is_used_for_still_arms_but_only_where_it_fits(registered, tmp_path):
    start = read_registration(saved(registered, tmp_path / 'registration.json'))
    for move, expected in ((None, BOTH), (CameraMove(-9, shift=(0, 0.012, 0)), set())):
        scene = RobotScene(2, move=move)
        for arm in scene.arms.values():
            arm.motors = lambda time, rest=arm.motors(6): rest  # noqa: B008
        steps = Rig(scene, camera=camera_of(scene), start=start).run(2.5)
        assert names_given(steps) == expected
        assert not steps[0].poses and len(steps[-1].poses) == len(expected)


@pytest.mark.parametrize(
    ('old', 'new', 'words'),
    [('"gain"', '"gian"', "lacks 'gain'"), ('"format": 1', '"format": 2', 'format 2')],
)
def test_a_damaged_registration_is_refused(registered, tmp_path, old, new, words):
    path = saved(registered, tmp_path / 'registration.json')
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SurgtoolError, match=words):
        read_registration(path)


def test_no_transform_gives_a_frame_a_second_parent(registered):
    poses, arms = registered.steps[-1].poses, registered.robot.arms
    links = [link for n in arms for link in transforms(n, arms[n], poses[n], 'eye')]
    children = [child for _, child, _ in links]
    assert len(set(children)) == len(children) == 6
    assert set(children).isdisjoint({'eye', 'ECM', *arms, *(f'{name}_base' for name in arms)})
    assert links[0][2] @ links[2][2] == pytest.approx(np.eye(4))


@pytest.mark.parametrize('arms', [['PSM1', 'PSM1'], ['left'], ['right_2'], ['../x'], ['=1']])
def test_names_that_would_mislead_are_refused(arms):
    with pytest.raises(SurgtoolError):
        check_arms(arms, ('left', 'right'))


def test_the_learner_fits_in_another_process_as_this_one_does(rig):
    rig.run(0.5)
    records = {name: arm.record(13.5, refit=True) for name, arm in rig.robot.arms.items()}
    learner = Learner()
    try:
        found = learner.submit(Task(records, {}, True, True)).result(90)
    finally:
        learner.close()
    for name, arm in rig.robot.arms.items():
        assert found[name].registration.middle == pytest.approx(arm.registration.middle, abs=0.002)
