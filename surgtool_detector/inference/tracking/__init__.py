"""From detections to identities: motion links frames, and an id pool names what it links."""

from surgtool_detector.inference.tracking.roll import RollEstimator
from surgtool_detector.inference.tracking.tracker import Tracker

__all__ = ['RollEstimator', 'Tracker']
