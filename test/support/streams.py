"""Made-up detections, and a tracker to show them to."""

from dataclasses import replace

from theatre import CONFIDENT, REGION, instrument

from surgtool_detector import Detection
from surgtool_detector.core.records import only_tip
from surgtool_detector.inference.tracking import Tracker


def at(side, x, y, score=0.8):
    tip = x + (45 if side == 'left' else -45), y
    return Detection(side, (x - 50, y - 30, x + 50, y + 30), only_tip(tip), score)


LEFT, RIGHT, THIRD = at('left', 150, 300), at('right', 560, 400), at('right', 560, 70, 0.85)


class Stream:
    """A tracker fed at a steady rate."""

    def __init__(self, classes=('left', 'right'), fps=30):
        self.tracker, self.fps, self.time = Tracker(classes, CONFIDENT), fps, 0.0

    def show(self, *detections, seconds=0.0, roll=0.0):
        """Return the id that each detection has in the last frame, or None if it was dropped."""
        for _ in range(max(1, round(seconds * self.fps))):
            self.time += 1 / self.fps
            self.last = self.tracker.update(list(detections), REGION, self.time, roll)
        ids = {(d.box, d.score): d.id for d in self.last}
        return [ids.get((d.box, d.score)) for d in detections]


SCISSORS = instrument('right', 450 + 300j, 1, tool='scissors')


def tools_shown(stream, tools, score=0.8):
    for tool in tools:
        stream.show(replace(SCISSORS, tool=tool, score=score))
        yield from (each.tool for each in stream.last)
