"""From detections to identities: motion links frames, and a roster names what it links."""

from surgtool_detector.inference.tracking.roll import RollGauge
from surgtool_detector.inference.tracking.tracker import Tracker

__all__ = ['RollGauge', 'Tracker']
