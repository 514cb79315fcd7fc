"""Surgical instrument detection for robots. `Detector` is the Python interface; it needs no ROS."""

from typing import TYPE_CHECKING, Any

from surgtool_detector.detection import Detection, Result, SurgtoolError

if TYPE_CHECKING:
    from surgtool_detector.detector import Detector

__all__ = ['Detection', 'Detector', 'Result', 'SurgtoolError']
__version__ = '0.1.0'


def __getattr__(name: str) -> Any:
    """Import the detector on first use, so that `surgtool --help` stays instant."""
    if name == 'Detector':
        from surgtool_detector.detector import Detector

        return Detector
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
