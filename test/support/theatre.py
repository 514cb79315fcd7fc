"""Made-up detections of arms that cross, leave and return under a rolling endoscope."""

import cmath
import math
import random

from surgtool_detector.core.records import Detection, Keypoint
from surgtool_detector.inference.tracking import Tracker

REGION, CONFIDENT = (0, 0, 640, 480), 0.4
PORTS = {'a': -900 + 300j, 'b': 900 + 350j, 'c': 500 - 900j}
"""Where each arm enters the body, in pixels from the upright picture's centre."""


def instrument(side, centre, back, score=0.8, tool='unknown'):
    """A detection whose shaft points along `back`. Places are complex, from the top left."""
    back /= abs(back)
    points = {'tip': -45, 'wrist': 40, 'shaft': 110}
    points = {name: centre + along * back for name, along in points.items()}
    box = centre.real - 50, centre.imag - 30, centre.real + 50, centre.imag + 30
    keypoints = {name: Keypoint(p.real, p.imag) for name, p in points.items()}
    return Detection(side, box, keypoints, score, tool=tool)


class Theatre:
    """Feeds a tracker, and notes which ids each arm is given."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.tracker = Tracker(('left', 'right'), CONFIDENT)
        self.tools = {'a': 'forceps', 'b': 'forceps', 'c': rng.choice(['forceps', 'scissors'])}
        self.paths = {arm: [rng.uniform(0.3, 1.5) for _ in 'xy'] for arm in PORTS}
        self.in_view, self.time, self.roll, self.measured = {'a', 'b'}, 0.0, 0.0, 0.0
        self.arms_of, self.latest = {}, {}

    def run(self, seconds, spin=0.0, oriented=True, drop=0.0, misses=0.0, alarms=0.0):
        """`spin` is in degrees a second. `drop`, `misses` and `alarms` are chances in a frame."""
        rng, alarm, alarm_frames = self.random, None, 0
        for _ in range(round(30 * seconds)):
            self.time, self.roll = self.time + 1 / 30, self.roll + spin / 30
            if rng.random() < drop:
                continue
            if oriented:
                self.measured = self.roll + rng.gauss(0, 1)
            shown = {arm: self._see(arm) for arm in sorted(self.in_view) if rng.random() >= misses}
            if not alarm_frames and rng.random() < alarms:
                place = complex(rng.uniform(50, 590), rng.uniform(30, 450))
                back, side = cmath.rect(1, rng.uniform(0, 7)), rng.choice(['left', 'right'])
                alarm = instrument(side, place, back, rng.uniform(0.2, 0.7))
                alarm_frames = rng.randint(1, 5)
            found = [*shown.values(), *[alarm] * (alarm_frames > 0)]
            alarm_frames = max(0, alarm_frames - 1)
            roll = self.measured if oriented else None
            ids = {d.box: d.id for d in self.tracker.update(found, REGION, self.time, roll)}
            self.latest = {arm: ids[d.box] for arm, d in shown.items() if d.box in ids}
            for arm, name in self.latest.items():
                self.arms_of.setdefault(name, set()).add(arm)

    def _see(self, arm):
        """As a model does, it takes the side from the picture, turned back by quarter turns."""
        rng, (across, down), phase = self.random, self.paths[arm], 2 * ord(arm)
        x, y = math.sin(across * self.time + phase), math.sin(down * self.time - phase)
        place = complex(170 * x, 130 * y)
        turn = cmath.rect(1, math.radians(self.roll))
        back = (PORTS[arm] - place) * turn * cmath.rect(1, rng.gauss(0, 0.05))
        side = 'right' if (back / 1j ** round(self.measured / 90)).real > 0 else 'left'
        centre = 320 + 240j + place * turn + complex(rng.gauss(0, 2), rng.gauss(0, 2))
        return instrument(side, centre, back, rng.uniform(0.55, 0.9), self.tools[arm])
