"""Turns a missing or broken library into one line that names the interpreter and the cure."""

import contextlib
import io
import sys
from importlib import import_module

from surgtool_detector.core.errors import SurgtoolError

ROS_MODULES = (
    'rclpy',
    'sensor_msgs',
    'diagnostic_msgs',
    'std_srvs',
    'vision_msgs',
    'visualization_msgs',
    'cv_bridge',
)


def explain(error: Exception) -> str:
    """Say in one line what went wrong."""
    text = ' '.join(str(error).split())
    if isinstance(error, SurgtoolError):
        return text
    if not isinstance(error, ImportError):
        return f'{type(error).__name__}: {text}'
    module = (error.name or '').partition('.')[0]
    if module == 'rclpy':
        cure = 'source a ROS 2, or start this through scripts/run'
    elif module in ('torch', 'timm', 'onnx', 'huggingface_hub'):
        cure = (
            'install without SURGTOOL_LIGHT; build with `python -m colcon build` (docs/install.md)'
        )
    elif module in (*ROS_MODULES, 'tf2_msgs'):
        cure = f'sudo apt install ros-$ROS_DISTRO-{module.replace("_", "-")}'
    else:
        cure = (
            'install the libraries into a virtual environment, and build from it with '
            '`python -m colcon build` (docs/install.md)'
        )
    return f'{sys.executable} cannot import {module or "a library"} ({text}): {cure}'


def require_ros() -> None:
    """Check that ROS is there, and that its compiled parts suit this NumPy."""
    try:
        # A module built for another NumPy prints a page before it fails.
        with contextlib.redirect_stderr(io.StringIO()):
            for module in ROS_MODULES:
                import_module(module)
            pixel = import_module('numpy').zeros((1, 1), 'uint8')
            import_module('cv_bridge').CvBridge().cv2_to_imgmsg(pixel, 'mono8')
    except ModuleNotFoundError as error:
        raise SurgtoolError(explain(error)) from error
    except Exception as error:
        if module != 'cv_bridge':
            raise SurgtoolError(explain(error)) from error
        raise SurgtoolError(
            f'cv_bridge does not work with NumPy {import_module("numpy").__version__} in '
            f'{sys.executable} ({" ".join(str(error).split())}): install the NumPy that it was '
            "built for, on Humble and Jazzy with `pip install 'numpy<2'`"
        ) from error
