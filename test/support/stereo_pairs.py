"""One generated stereo scene for the tests to share."""

from functools import cache

import numpy as np

from surgtool_detector.inference.stereo.calibration import Calibration
from surgtool_detector.synthetic.stereo import StereoScene

_MATRICES = {
    'd': 'distortion_coefficients',
    'k': 'camera_matrix',
    'r': 'rectification_matrix',
    'p': 'projection_matrix',
}
NEAR = 0.008
"""Metres: well beyond the usual error, and well short of the other arm or the tissue."""


@cache
def scene(rectified=False):
    return StereoScene(0, rectified=rectified)


@cache
def pair(index=0, hidden=(), rectified=False):
    return scene(rectified).pair(index, hidden)


def calibrations():
    return [
        Calibration(
            (640, 480),
            'plumb_bob',
            **{k: tuple(eye[name]['data']) for k, name in _MATRICES.items()},
        )
        for eye in scene().calibrations
    ]


def camera_info(calibration, header, types):
    matrices = {name: np.array(getattr(calibration, name), float) for name in _MATRICES}
    roi = types('sensor_msgs/msg/RegionOfInterest')(
        x_offset=0, y_offset=0, height=0, width=0, do_rectify=False
    )
    return types('sensor_msgs/msg/CameraInfo')(
        header=header,
        width=calibration.size[0],
        height=calibration.size[1],
        distortion_model=calibration.model,
        binning_x=0,
        binning_y=0,
        roi=roi,
        **matrices,
    )


def assert_near(found, tips):
    """`found` maps the same ids as `tips` to about the same places."""
    assert found.keys() == tips.keys()
    for name, tip in tips.items():
        assert np.linalg.norm(np.subtract(found[name], tip)) < NEAR
