"""Where in a frame the endoscope's picture is: inside any borders, and in one eye of a pair."""

from surgtool_detector.inference.framing.stream import Framing

__all__ = ['Framing']
