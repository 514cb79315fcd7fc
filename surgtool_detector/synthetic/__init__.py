"""Generated pictures of instruments with exact labels: clips to show and test, stills to train."""

from surgtool_detector.synthetic.camera import rolled
from surgtool_detector.synthetic.clip import Scene
from surgtool_detector.synthetic.console import draw_console
from surgtool_detector.synthetic.instruments import Placed, Pose, draw_instruments
from surgtool_detector.synthetic.parts import random_appearance
from surgtool_detector.synthetic.stills import random_still

__all__ = [
    'Placed',
    'Pose',
    'Scene',
    'draw_console',
    'draw_instruments',
    'random_appearance',
    'random_still',
    'rolled',
]
