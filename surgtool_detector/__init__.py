"""Surgical instrument detection for robots. `Detector` is the Python interface; it needs no ROS."""

from typing import TYPE_CHECKING, Any

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection, Keypoint, Position, Result

if TYPE_CHECKING:
    from surgtool_detector.inference.detector import Detector
    from surgtool_detector.inference.stereo.detector import StereoDetector

__all__ = [
    'Detection',
    'Detector',
    'Keypoint',
    'Position',
    'Result',
    'StereoDetector',
    'SurgtoolError',
]
__version__ = '0.2.0'


def __getattr__(name: str) -> Any:
    """Import the detectors on first use, so that `surgtool --help` stays instant."""
    if name == 'Detector':
        from surgtool_detector.inference.detector import Detector

        return Detector
    if name == 'StereoDetector':
        from surgtool_detector.inference.stereo.detector import StereoDetector

        return StereoDetector
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
