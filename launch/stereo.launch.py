"""Starts the stereo node. It is detector.launch.py with two eyes for `image`."""

import runpy
from pathlib import Path

TOPICS = {
    'left': ('left/image', '/endoscope/left/image_raw', "The left eye's topic"),
    'right': ('right/image', '/endoscope/right/image_raw', "The right eye's topic"),
    'left_info': ('left/camera_info', '', "Its camera_info, if not beside the left eye's topic"),
    'right_info': ('right/camera_info', '', "Its camera_info, if not beside the right eye's topic"),
}
PARAMETERS = {
    'left_calibration': (str, "The left eye's YAML file, to use in place of camera_info"),
    'right_calibration': (str, "The right eye's"),
    'max_skew': (None, "Seconds by which a pair's stamps may differ"),
    'max_wait': (None, 'Seconds that a left frame waits for its right one'),
}


def generate_launch_description():
    # By path, since the interpreter that runs `ros2 launch` need not be able to import the package.
    detector = runpy.run_path(str(Path(__file__).with_name('detector.launch.py')))
    return detector['describe']('stereo_node', TOPICS, detector['PARAMETERS'] | PARAMETERS)
