"""Generated pictures of instruments with exact labels: clips to show and test, stills to train."""

from surgtool_detector.data.scenes.camera import rolled
from surgtool_detector.data.scenes.clip import Scene
from surgtool_detector.data.scenes.console import draw_console
from surgtool_detector.data.scenes.instruments import Placed, Pose, draw_instruments
from surgtool_detector.data.scenes.parts import random_look
from surgtool_detector.data.scenes.stills import random_still

__all__ = [
    'Placed',
    'Pose',
    'Scene',
    'draw_console',
    'draw_instruments',
    'random_look',
    'random_still',
    'rolled',
]
