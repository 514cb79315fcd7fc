"""What an instrument looks like: its shaft, and the metal pieces of its wrist and jaws.

Each part is a small RGBA sprite that points along +x. Lengths are in shaft diameters.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from surgtool_detector.synthetic.paint import letters, noise, pick, stroke, to_bytes

RESOLUTION = 56
"""Sprite pixels to one shaft diameter."""
MARGIN = 0.55
"""How far a metal sprite reaches beyond its two joints, and to each side of its axis."""
SHAFT_LENGTH = 12.0
JAWS = {
    'needle_driver': (0.75, 1.25, 0.7, 0.4),
    'forceps': (1.4, 2.6, 0.9, 0.7),
    'scissors': (1.1, 1.8, 0.85, 0.1),
}
"""Each kind's shortest and longest length, and its relative width midway and at the end."""
_MIRROR = 48


@dataclass(frozen=True)
class Piece:
    """A rigid piece of metal between two joints."""

    length: float
    normals: np.ndarray
    """h x w x 2: the x and y of the surface's normal."""
    coat: np.ndarray
    """h x w x 4: how much of each colour it reflects, and its opacity, from 0 to 255."""

    def lit(self, mirror: np.ndarray, heading: float) -> np.ndarray:
        """Return the sprite as it reflects its surroundings when it points along `heading`."""
        half = _MIRROR / 2
        cos, sin = np.cos(heading) * half, np.sin(heading) * half
        where = cv2.transform(self.normals, np.array([[cos, -sin, half], [sin, cos, half]]))
        seen = cv2.remap(
            mirror, where[..., 0], where[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        return cv2.multiply(seen, self.coat, scale=1 / 255)


@dataclass(frozen=True)
class Appearance:
    """One instrument's parts. They keep their look from frame to frame."""

    shaft: np.ndarray
    clevis: Piece
    link: Piece
    jaw: Piece
    mirror: np.ndarray
    """The colour that the metal shows for each direction of its normal."""
    tool: str


def random_appearance(
    rng: np.random.Generator, jaws: str | None = None, worn: bool = True
) -> Appearance:
    """Make an instrument: clean steel on a dark shaft or, if `worn`, in any state and shade."""
    jaws = jaws or pick(rng, [*JAWS, 'needle_driver'])
    blood = rng.uniform(0.3, 1.5) if worn and rng.random() < 0.25 else 0.0
    shade = rng.uniform(0.35, 1) if worn and rng.random() < 0.3 else 1.0
    shaft = _shaft(rng, rng.uniform(8, pick(rng, [45, 70, 150])) if worn else 44, blood)
    if worn and rng.random() < 0.4:
        _add_sleeve(rng, shaft)

    def cast(mould: _Mould, shade: float = 1.0, marks: int = 14) -> Piece:
        if worn and rng.random() < 0.6:
            mould.engrave(rng, int(rng.integers(marks)))
        return mould.cast(rng, blood, shade)

    appearance = Appearance(
        shaft=shaft,
        clevis=cast(_clevis(rng), shade),
        link=cast(_link(rng)),
        jaw=cast(
            _jaw(rng, jaws, toothed=worn and rng.random() < 0.4),
            rng.uniform(0.4, 1) if worn and rng.random() < 0.4 else 1.0,
            marks=4,
        ),
        mirror=_mirror(rng, worn),
        tool=jaws,
    )
    return (
        _covered(rng, appearance)
        if worn and jaws == 'scissors' and rng.random() < 0.8
        else appearance
    )


def _covered(rng: np.random.Generator, bare: Appearance) -> Appearance:
    """Pull an insulating cover over the wrist, as monopolar scissors have."""
    colour = rng.uniform(90, 220) * (1 + rng.uniform(0, 0.2) * np.array([-1, 0, 1]))

    def sleeve(length: float, start: float, end: float) -> Piece:
        edge = [
            (-0.3, 0.8 * start),
            (0, start),
            (0.6 * length, (start + end) / 2 + 0.04),
            (length, end),
        ]
        mould = _Mould(length, _both_sides(edge))
        for x in rng.uniform(0, length, rng.integers(3)):
            mould.line([(x, -0.5), (x, 0.5)], rng.uniform(130, 200), 0.03)
        piece = mould.cast(rng, 0.0)
        shading = 1 - 0.45 * np.square(piece.normals).sum(2, keepdims=True)
        piece.coat[..., :3] = to_bytes(piece.coat[..., :3] * shading * colour / 225)
        return replace(piece, normals=0.06 * piece.normals)

    shaft = bare.shaft.copy()
    if rng.random() < 0.7:
        across = np.sqrt(1 - np.linspace(-1, 1, len(shaft)) ** 2)[:, None, None]
        grain = 1 + 0.05 * noise(rng, shaft.shape[1::-1], (20, 3))[..., None]
        shaft[..., :3] = to_bytes((0.4 + 0.45 * across) * grain * colour)
    link, clevis = sleeve(rng.uniform(0.9, 1.4), 0.47, 0.26), sleeve(0.4, 0.5, 0.48)
    return replace(bare, shaft=shaft, clevis=clevis, link=link)


class _Mould:
    """The outline of a piece, and the pins and grooves in it, before it is given a surface."""

    def __init__(self, length: float, outline: list[tuple[float, float]]) -> None:
        self.length = length
        shape = round(2 * MARGIN * RESOLUTION), round((length + 2 * MARGIN) * RESOLUTION)
        self.solid = np.zeros(shape, np.uint8)
        self.tone = np.full(shape, 225, np.uint8)
        cv2.fillPoly(self.solid, [self._pixels(outline).astype(np.int32)], (255,), cv2.LINE_AA)

    @staticmethod
    def _pixels(points: list[tuple[float, float]]) -> np.ndarray:
        return np.round((np.array(points) + MARGIN) * RESOLUTION - 0.5)

    def line(self, points: list[tuple[float, float]], tone: float, width: float) -> None:
        stroke(self.tone, self._pixels(points), (tone,), width * RESOLUTION)

    def cut(self, points: list[tuple[float, float]], width: float) -> None:
        stroke(self.solid, self._pixels(points), (0,), width * RESOLUTION)

    def pin(self, x: float, y: float, radius: float) -> None:
        centre, size = self._pixels([(x, y)])[0].astype(int).tolist(), round(radius * RESOLUTION)
        cv2.circle(self.solid, centre, size, (255,), -1, cv2.LINE_AA)
        cv2.circle(self.tone, centre, size, (255,), -1, cv2.LINE_AA)
        cv2.circle(self.tone, centre, size, (70,), 1, cv2.LINE_AA)

    def engrave(self, rng: np.random.Generator, count: int) -> None:
        """Add the slots, rings and lettering that differ from one make to the next."""
        for _ in range(count):
            at = rng.uniform((0, -0.4), (self.length, 0.4))
            if rng.random() < 0.3:
                turn = np.linspace(0, rng.uniform(3, 6.3), 12) + rng.uniform(0, 6.3)
                path = at + rng.uniform(0.05, 0.3) * np.stack([np.cos(turn), np.sin(turn)], 1)
            else:
                path = at + np.cumsum(rng.normal(0, (0.22, 0.07), (3, 2)), 0)
            self.line(path.tolist(), pick(rng, [20, 70, 130, 255]), rng.uniform(0.02, 0.07))

    def cast(self, rng: np.random.Generator, blood: float, shade: float = 1.0) -> Piece:
        size = self.solid.shape[1], self.solid.shape[0]
        inside = cv2.distanceTransform((self.solid > 127).view(np.uint8), cv2.DIST_L2, 3)
        radius = float(inside.max()) * rng.uniform(0.6, 1.1)
        depth = np.minimum(inside, radius)
        height = np.sqrt(depth * (2 * radius - depth)) + self.tone * np.float32(0.012)
        height = cv2.GaussianBlur(height + 0.35 * noise(rng, size, (9, 6)), (0, 0), 1.2)
        dx, dy = (cv2.Sobel(height, -1, x, 1 - x, scale=-1 / 8) for x in (1, 0))
        length = np.sqrt(1 + dx * dx + dy * dy)
        tone = self.tone * (shade + 0.04 * noise(rng, size, (20, 20)))
        clean = 1 - 0.8 * np.clip(noise(rng, size, (5, 4)) + blood - 0.7, 0, 1) * (blood > 0)
        colour = [to_bytes(tone * part) for part in (0.7 + 0.3 * clean, clean, clean)]
        normals = cv2.merge([dx / length, dy / length])
        return Piece(self.length, normals, cv2.merge([*colour, self.solid]))


def _both_sides(edge: list[tuple[float, float]]) -> list[tuple[float, float]]:
    return edge + [(x, -y) for x, y in reversed(edge)]


def _clevis(rng: np.random.Generator) -> _Mould:
    """The sleeve on the shaft's end, which holds the wrist's first joint."""
    length, neck = rng.uniform(0.5, 1.15), rng.uniform(0.3, 0.46)
    edge = [(0, 0.48), (0.45 * length, 0.48), (length, neck), (length + 0.2, 0.6 * neck)]
    mould = _Mould(length, _both_sides([*edge, (length + 0.27, 0.08)]))
    band = rng.uniform(0.1, 0.3)
    mould.line([(band, -0.5), (band, 0.5)], rng.uniform(50, 180), 0.03)
    if rng.random() < 0.55:  # Seen from the side on which the cables run.
        mould.line([(0.65 * length, 0), (length + 0.3, 0)], 45, rng.uniform(0.3, 0.5))
        for y in (-0.17, -0.06, 0.06, 0.17):
            mould.line([(0.5 * length, y), (length + 0.3, y)], rng.uniform(130, 255), 0.03)
    else:
        mould.pin(length, 0, rng.uniform(0.09, 0.17))
        for y in (-0.26, 0.26):
            mould.line([(band + 0.15, y), (0.75 * length, y)], rng.uniform(30, 160), 0.08)
    return mould


def _link(rng: np.random.Generator) -> _Mould:
    """The piece between the wrist's joints, which carries the jaws' pulleys."""
    length, half = rng.uniform(0.55, 1.0), rng.uniform(0.3, 0.43)
    edge = [(-0.25, 0.15), (0, half), (0.5 * length, half), (length, 0.8 * half)]
    mould = _Mould(length, _both_sides([*edge, (length + 0.2, 0.14)]))
    for side in (-1, 1):
        cable = [(0, side * 0.7 * half), (length, side * rng.uniform(0.3, 0.75) * half)]
        mould.line(cable, rng.uniform(20, 110), rng.uniform(0.05, 0.13))
        mould.line(cable, 240, 0.02)
    mould.pin(0.4 * length, rng.uniform(-0.2, 0.2), rng.uniform(0.06, 0.16))
    if rng.random() < 0.7:
        mould.pin(length, 0, rng.uniform(0.2, 0.3))
    mould.pin(length, 0, rng.uniform(0.06, 0.12))
    return mould


def _jaw(rng: np.random.Generator, kind: str, toothed: bool) -> _Mould:
    """One jaw, with its gripping face on the axis. The other is its mirror image."""
    shortest, longest, middle, end = JAWS[kind]
    length, root = rng.uniform(shortest, longest), rng.uniform(0.2, 0.3)
    back = [(0, root), (0.55 * length, middle * root), (length - 0.08, end * root), (length, 0.02)]
    mould = _Mould(length, [(-0.15, -0.1), (-0.15, 0.15), *back, (length, -0.01), (0.2, -0.03)])
    if kind == 'scissors':
        mould.line([(0.3, 0.06), (length, 0.02)], 255, 0.05)
    else:
        # A jaw that is turned towards the lens shows its teeth across its whole width.
        across, tone, width = ((0.1, 0.3), 25, 0.04) if toothed else ((0, 0.03), 110, 0.02)
        for x in np.arange(0.4 * length, length, 0.09):
            mould.line([(x, -0.02), (x + across[0], across[1])], tone, width)
    if kind == 'forceps' and rng.random() < 0.8:
        mould.cut([(0.45 * length, 0.45 * root), (0.88 * length, 0.38 * root)], 0.05)
    return mould


def _mirror(rng: np.random.Generator, worn: bool) -> np.ndarray:
    """Steel under an endoscope: bright where it faces the lamp, tissue-coloured at the rims."""
    size = _MIRROR, _MIRROR
    y, x = np.mgrid[-1 : 1 : _MIRROR * 1j, -1 : 1 : _MIRROR * 1j].astype(np.float32)
    facing = np.clip(1 - x * x - y * y, 0, 1)
    level = rng.uniform(70, 300) if worn else 195
    polish = rng.uniform(0.08, 0.5) if worn else 0.25
    grey = level * (0.3 + 0.75 * facing) * np.exp(polish * noise(rng, size, (6, 6)))
    for _ in range(3):
        (u, v), spread = rng.uniform(-0.5, 0.5, 2), rng.uniform(0.004, 0.04)
        grey += rng.uniform(150, 800) * polish * np.exp(-((x - u) ** 2 + (y - v) ** 2) / spread)
    red = rng.uniform(0, 0.45) if worn else 0.2
    tint = rng.normal(1, 0.04 if worn else 0.01, 3) - (1 - facing[..., None]) * (0, red, red)
    return cv2.cvtColor(to_bytes(grey[..., None] * tint), cv2.COLOR_RGB2RGBA)


def _shaft(rng: np.random.Generator, level: float, blood: float) -> np.ndarray:
    """A matt tube with a streak of light along it. The wrist is at its +x end."""
    size = round(SHAFT_LENGTH * 32), 32
    y = np.linspace(-1, 1, size[1], dtype=np.float32)[:, None]
    paint = np.full(size[::-1], round(level), np.uint8)
    if rng.random() < 0.5:
        corner = size[0] - int(rng.integers(110, 220)), int(rng.integers(12, 28))
        ink = (level + rng.uniform(40, 130),)
        cv2.putText(paint, letters(rng, 11), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4, ink, 1, 16)
    for x in size[0] - rng.integers(5, 70, rng.integers(3)):
        paint[:, x : x + rng.integers(1, 4)] = min(255, level * rng.uniform(0.4, 1.8))
    streak = np.exp(-(((y - rng.uniform(-0.45, 0.3)) / rng.uniform(0.1, 0.4)) ** 2))
    grain = noise(rng, size, (24, 14))
    grey = paint * (0.4 + 0.7 * np.sqrt(1 - y * y) + 0.04 * grain)
    grey += streak * rng.uniform(5, 55) * (1 + 0.2 * grain)
    clean = 1 - 0.4 * blood * np.clip(noise(rng, size, (20, 3)), 0, 1)
    red, green, blue = rng.normal((0.98, 1, 1.06), 0.035).tolist()
    colour = [to_bytes(grey * part) for part in (red, green * clean, blue * clean)]
    return cv2.merge([*colour, np.full(size[::-1], 255, np.uint8)])


def _add_sleeve(rng: np.random.Generator, shaft: np.ndarray) -> None:
    """Make the end of a shaft, or all of it, bare steel. It is no part of the wrist."""
    height, length = shaft.shape[0], pick(rng, [20, 45, 110, shaft.shape[1]])
    size = round(length * rng.uniform(0.5, 1)), height
    y = np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    grey = rng.uniform(70, 220) * (0.45 + 0.6 * np.sqrt(1 - y * y))
    grey = grey * np.exp(rng.uniform(0.05, 0.3) * noise(rng, size, (1, 7)))
    grey += rng.uniform(0, 160) * np.exp(-(((y - rng.uniform(-0.5, 0.4)) / 0.17) ** 2))
    rims = 1 - rng.uniform(0, 0.4) * y[..., None] ** 2 * np.array([0, 1, 1])
    shaft[:, -size[0] :, :3] = to_bytes(grey[..., None] * rims * rng.normal((0.97, 1, 1.06), 0.03))
