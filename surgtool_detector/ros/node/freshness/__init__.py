"""Whether a camera's frame may be answered. Needs no ROS."""

from surgtool_detector.ros.node.freshness.judge import Freshness
from surgtool_detector.ros.node.freshness.senders import Envelope

__all__ = ['Envelope', 'Freshness']
