"""What lies behind the instruments: tissue, or cloth on a bench, with things left on it."""

import cv2
import numpy as np

from surgtool_detector.core.records import Picture
from surgtool_detector.synthetic.paint import (
    Colour,
    Size,
    dim,
    noise,
    pick,
    stroke,
    to_bytes,
    wander,
)

TISSUES: dict[str, Colour] = {
    'red': (170, 52, 48),
    'pink': (214, 122, 116),
    'fat': (222, 172, 92),
    'liver': (112, 48, 46),
    'brown': (146, 98, 72),
    'pale': (214, 184, 172),
    'fascia': (168, 142, 164),
    'clot': (72, 16, 20),
}
_DRAPES: list[Colour] = [(60, 115, 150), (55, 125, 105), (205, 205, 200), (30, 30, 32)]


def tissue(rng: np.random.Generator, size: Size, kinds: list[str], wet: float) -> Picture:
    """Return lobes of each kind of tissue, with folds, vessels and, as far as `wet`, glare."""

    def field(cells: float) -> np.ndarray:
        across = max(1, round(cells * zoom))
        return noise(rng, size, (across, max(1, round(across * size[1] / size[0] * grain))))

    zoom, grain = rng.uniform(0.7, 1.4), rng.uniform(0.7, 1.4)
    coarse, fine = field(14), field(55)
    height = 0.035 * field(4) + 0.004 * coarse + rng.uniform(0.0002, 0.0008) * fine
    rgb = _flat(size, rng.normal(TISSUES[kinds[0]], 6))
    _vessels(rng, rgb, int(rng.integers(2, 16)))
    light = 1 + 0.04 * coarse + 0.025 * fine
    for kind in kinds[1:]:
        lobe = field(3) + 0.09 * field(12) - 0.3
        inside = np.clip(lobe * 25, 0, 1)
        layer = _flat(size, rng.normal(TISSUES[kind], 6))
        _vessels(rng, layer, int(rng.integers(6)))
        rgb = cv2.blendLinear(layer, rgb, inside, 1 - inside)
        height += 0.03 * np.sqrt(np.clip(lobe, 0, 1) + 0.02)
        if kind == 'fat':
            height += 0.003 * inside * np.sqrt(field(28) ** 2 + 0.05)
        light += (1 - light) * 0.7 * inside
        light *= 1 - 0.5 / (1 + (lobe * 9) ** 2)
    dx, dy = (cv2.Sobel(height, -1, x, 1 - x, scale=size[0] / 8) for x in (1, 0))
    slope = (dx - 0.15) ** 2 + (dy - 0.3) ** 2
    light *= 0.5 + 0.55 / (1 + slope)
    grit = noise(rng, size, (size[0] // 3, size[1] // 3))
    light += rng.uniform(0.005, 0.035) * grit
    gloss = np.clip(field(7) + 0.45 * grit, 0, 1)
    glare = wet * (240 * gloss * np.clip(1 - slope * 30, 0, 1) ** 2 + 34 / (1 + slope * 9))
    dim(rgb, to_bytes(light * 245))
    return np.asarray(cv2.add(rgb, cv2.cvtColor(to_bytes(glare), cv2.COLOR_GRAY2RGB)), np.uint8)


def bench(rng: np.random.Generator, size: Size) -> Picture:
    """Return creased cloth of any colour, with pads and pegs on it."""
    drapes = [*_DRAPES, tuple(rng.uniform(0, 230, 3))]
    rgb = _flat(size, rng.normal(pick(rng, drapes), 10))
    for _ in range(rng.integers(10)):
        centre, axes = rng.uniform(0, size), rng.uniform(0.03, pick(rng, [0.1, 0.6]), 2) * size[0]
        shape = centre.tolist(), axes.tolist(), rng.uniform(0, 180)
        colour = (rng.uniform(30, 220) + rng.normal(0, 35, 3)).tolist()
        if rng.random() < 0.5:
            cv2.ellipse(rgb, shape, colour, -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(rgb, cv2.boxPoints(shape).astype(np.int32), colour, cv2.LINE_AA)
    creases = np.abs(noise(rng, size, (int(rng.integers(2, 9)), int(rng.integers(2, 9)))))
    weave = noise(rng, size, (size[0] // 2, size[1] // 2))
    dim(rgb, to_bytes(205 + rng.uniform(5, 40) * creases + rng.uniform(0, 9) * weave))
    return rgb


def vignette(size: Size, strength: float) -> np.ndarray:
    """Return the 8-bit light of a lamp that fades towards the corners."""
    y, x = np.mgrid[-1:1:24j, -1:1:32j]
    return cv2.resize(to_bytes(255 / (1 + strength * (x * x + y * y) ** 1.5)), size)


def scatter(rng: np.random.Generator, rgb: Picture, count: int, thin: bool = False) -> None:
    """Leave threads, needles and, unless only `thin` things, clips, gauze and beads, in place."""
    things = [_thread, _thread, _needle, *([] if thin else [_clip, _gauze, _beads])]
    for _ in range(count):
        where = rng.uniform(0, (rgb.shape[1], rgb.shape[0]))
        pick(rng, things)(rng, rgb, where)


def _flat(size: Size, colour: np.ndarray) -> np.ndarray:
    return cv2.merge([np.full(size[::-1], level, np.uint8) for level in to_bytes(colour).ravel()])


def _vessels(rng: np.random.Generator, rgb: np.ndarray, count: int) -> None:
    height, width = rgb.shape[:2]
    colour = (rgb[0, 0] * np.array(pick(rng, [(0.82, 0.5, 0.55), (0.7, 0.55, 0.75)]))).tolist()
    for _ in range(count):
        trunk = wander(rng, rng.uniform(0, (width, height)), width * rng.uniform(0.2, 0.6), 0.25)
        stroke(rgb, trunk, colour, width * rng.uniform(0.001, 0.005))
        for fork in trunk[rng.integers(24, size=3)]:
            stroke(rgb, wander(rng, fork, width * rng.uniform(0.04, 0.16), 0.3), colour, 1)
    rgb[:] = cv2.GaussianBlur(rgb, (0, 0), max(0.5, width / 550))


def _thread(rng: np.random.Generator, rgb: Picture, where: np.ndarray) -> None:
    colour = pick(rng, [(18, 18, 22), (50, 60, 150), (95, 50, 120), (225, 222, 210)])
    path = wander(rng, where, rgb.shape[1] * rng.uniform(0.2, 0.8), 0.22)
    stroke(rgb, path, colour, rgb.shape[1] * rng.uniform(0.001, 0.005))


def _wire(rng: np.random.Generator, rgb: Picture, points: np.ndarray, width: float) -> None:
    stroke(rgb, points + 1, (45, 40, 42), width + 1)
    stroke(rgb, points, (rng.uniform(130, 240),) * 3, width)


def _needle(rng: np.random.Generator, rgb: Picture, where: np.ndarray) -> None:
    angles = rng.uniform(0, 2 * np.pi) + np.linspace(0, rng.uniform(2, 3.2), 16)
    radii = rgb.shape[1] * rng.uniform(0.03, 0.09, 2)
    arc = where + np.stack([np.cos(angles), np.sin(angles)], 1) * radii
    _thread(rng, rgb, arc[0])
    _wire(rng, rgb, arc, rgb.shape[1] / 300)


def _clip(rng: np.random.Generator, rgb: Picture, where: np.ndarray) -> None:
    leg = rng.normal(0, 0.035 * rgb.shape[1], 2)
    legs = where + np.array([leg, (0, 0), leg + 0.2 * leg[::-1] * (1, -1)])
    _wire(rng, rgb, legs, rgb.shape[1] * rng.uniform(0.004, 0.01))


def _beads(rng: np.random.Generator, rgb: Picture, where: np.ndarray) -> None:
    colour, radius = rng.uniform(20, 230, 3), max(2, round(rgb.shape[1] * rng.uniform(0.008, 0.03)))
    for x, y in (
        rng.normal(where, 0.2 * rgb.shape[1], (rng.integers(1, 14), 2)).astype(int).tolist()
    ):
        for share, tone in ((1, 0.5 * colour), (0.7, colour), (0.25, colour + 150)):
            cv2.circle(rgb, (x, y), round(share * radius), tone.tolist(), -1, cv2.LINE_AA)


def _gauze(rng: np.random.Generator, rgb: Picture, where: np.ndarray) -> None:
    warp = rng.normal(0, 0.08 * rgb.shape[1], 2)
    weft = warp[::-1] * (1, -1) * rng.uniform(0.5, 1.2)
    colour = np.array(pick(rng, [(232, 228, 218), (215, 150, 140)]))
    corners = where + np.array([(0, 0), warp, warp + weft, weft])
    cv2.fillConvexPoly(rgb, corners.astype(np.int32), (colour * 0.78).tolist(), cv2.LINE_AA)
    for share in np.linspace(0, 1, 12):
        for along, across in ((warp, weft), (weft, warp)):
            ends = where + share * across + np.outer((-0.06, 1.06), along)
            stroke(rgb, ends + rng.normal(0, 1.5, (2, 2)), colour.tolist(), 1)
