"""From detections to identities: motion links frames into tracks, and identities name them."""

from surgtool_detector.inference.tracking.roll import RollEstimator
from surgtool_detector.inference.tracking.tracker import Tracker

__all__ = ['RollEstimator', 'Tracker']
