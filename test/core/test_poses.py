"""Poses and their interpolation, against SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from surgtool_detector.core.poses import Reading, Trajectory, quaternion
from surgtool_detector.inference.robot.history import Log

TURNS = st.tuples(*[st.floats(-3, 3)] * 3).map(Rotation.from_rotvec)


@given(TURNS)
def test_quaternions_and_matrices_agree_with_scipy(turn):
    (matrix,) = Trajectory.of([Reading(1, (0, 0, 0), turn.as_quat() * 1.01)]).rotation
    assert matrix == pytest.approx(turn.as_matrix())
    assert (Rotation.from_quat(quaternion(matrix)) * turn.inv()).magnitude() < 1e-4


@given(st.floats(0.5, 2.5))
def test_a_pose_is_known_only_between_close_ones_and_just_after_the_last(time):
    track = Trajectory.of([Reading(t, (t / 10, 0, 0), (0, 0, 0, 1)) for t in (1, 1.1, 1.9, 2)])
    one, (row,) = track.at(time), track.sample(np.array([time])).rows
    if 1 <= time <= 1.1 or 1.9 < time <= 2.05:
        assert one.position[0] == row[1] == pytest.approx(time / 10)
    else:
        assert one is None and np.isnan(row).all()


@given(st.integers(1, 6), st.integers(0, 40))
def test_a_log_keeps_the_newest_rows_in_bounded_space_and_never_changes_a_view(length, count):
    log, views = Log(float, length), []
    for number in range(count):
        log.append(number)
        views.append(log.rows)
    for number, view in enumerate(views):
        assert min(length, number + 1) <= len(view) <= 2 * length
        assert view.tolist() == list(range(number + 1 - len(view), number + 1))
