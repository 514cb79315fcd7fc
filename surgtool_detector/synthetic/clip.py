"""A generated clip: instruments that work, cross, and take turns to leave the view."""

from collections.abc import Sequence

import cv2
import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection, Picture
from surgtool_detector.synthetic.backgrounds import tissue, vignette
from surgtool_detector.synthetic.instruments import Placed, Pose, draw_instruments
from surgtool_detector.synthetic.paint import Size, dim
from surgtool_detector.synthetic.parts import random_appearance

_ARMS = {
    # id: its jaws, the port that its shaft pivots in, its tip at rest, and when crossing.
    'left': ('needle_driver', (-0.6, 0.85), (0.39, 0.52), (0.68, 0.40)),
    'right': ('needle_driver', (1.6, 0.95), (0.60, 0.62), (0.33, 0.68)),
    'right_2': ('forceps', (1.5, -0.25), (0.62, 0.25), (0.66, 0.19)),
    'left_2': ('scissors', (-0.5, -0.25), (0.36, 0.22), (0.32, 0.20)),
}
_TURN = 4.0
"""Seconds for each act: first the crossing, then each instrument's absence, and round again."""


class Scene:
    """An endless clip with exact labels. The same arguments always give the same frames."""

    fps = 30.0

    def __init__(
        self, seed: int = 0, size: Size = (640, 480), instruments: Sequence[str] = ('left', 'right')
    ) -> None:
        if len(set(instruments) & set(_ARMS)) != len(instruments):
            raise SurgtoolError(
                f'A scene shows each of {", ".join(_ARMS)} at most once, not {list(instruments)}'
            )
        self.size, self.instruments = size, tuple(instruments)
        rng = np.random.default_rng(seed)
        self._background = tissue(rng, size, ['pink', 'red', 'liver', 'fat'], wet=0.9)
        self._light = vignette(size, 0.35)
        self._appearances = [
            random_appearance(rng, _ARMS[name][0], worn=False) for name in instruments
        ]
        self._rates = rng.uniform(0.7, 2.1, (len(instruments), 7, 2))
        self._phases = rng.uniform(0, 2 * np.pi, self._rates.shape)

    def frame(self, index: int) -> tuple[Picture, list[Detection]]:
        """Return a frame and its labels."""
        time = index / self.fps
        centre = self.size[0] / 2, self.size[1] * 0.9
        breath = cv2.getRotationMatrix2D(centre, 0, 1.012 + 0.012 * np.sin(1.6 * time))
        rgb = np.asarray(cv2.warpAffine(self._background, breath, self.size), np.uint8)
        placed = [
            Placed(self._appearances[arm], self._pose(arm, time), name.partition('_')[0], name)
            for arm, name in enumerate(self.instruments)
        ]
        labels = draw_instruments(rgb, placed)
        dim(rgb, self._light)
        return rgb, labels

    def tip(self, id: str, index: int) -> tuple[float, float]:
        """Return where an instrument's tip is, also in frames that have no label for it."""
        return self._pose(self.instruments.index(id), index / self.fps).tip

    def _pose(self, arm: int, time: float) -> Pose:
        port, rest, crossed = (np.array(at) * self.size for at in _ARMS[self.instruments[arm]][1:])
        x, y, depth, pitch, yaw, grip, tilt = np.sin(
            self._rates[arm] * time + self._phases[arm]
        ).mean(1)
        act, moment = divmod(time / _TURN % (len(self.instruments) + 1), 1)
        effort = np.sin(np.pi * moment) ** 2
        tip = rest + np.array([0.06 * x, 0.07 * y]) * self.size
        if act == 0:
            tip += (crossed - rest) * effort
        elif act == arm + 1:
            tip += (port - tip) * 0.62 * effort
        return Pose(
            tip=(float(tip[0]), float(tip[1])),
            heading=float(np.arctan2(*(tip - port)[::-1])),
            diameter=min(self.size[0], self.size[1] * 4 / 3) * (0.066 + 0.006 * depth),
            pitch=0.6 * pitch,
            yaw=0.55 * yaw,
            opening=0.9 * max(0.0, grip + 0.25) ** 1.5 / 1.4,
            stretch=0.95 + 0.1 * tilt,
        )
