"""The tips that went worst, as enlarged crops."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from surgtool_detector.core.records import Floats, LabelledFrame, Picture
from surgtool_detector.evaluation.keypoints import TIP, KeypointErrors
from surgtool_detector.evaluation.matching import Matches

_FURTHEST = 8
"""How many of the tips with the largest errors are shown."""
_MADE_UP = 4
"""How many of the tips that were published, though hidden, are shown."""
_MIN_GAP = 10
"""The least gap between two cards of one recording, in frames, so that no fault shows twice."""
_SIDE = 360
"""The side of a card, in pixels."""
_MIN_VIEW = 0.2
"""The least that a card shows, as a fraction of the frame's width."""
_WHITE, _YELLOW, _INK = (255, 255, 255), (255, 225, 40), (16, 20, 24)


@dataclass(slots=True)
class TipCard:
    """One published tip, and what is wrong with it."""

    frame: LabelledFrame
    instrument: str
    fault: str
    detected: Floats
    labelled: Floats
    """NaN where the label says hidden."""
    tolerance: float
    """The radius of a hit in pixels, or NaN where that is unknown."""
    jpeg: bytes = b''


def worst_tips(matches: Matches, errors: KeypointErrors) -> list[TipCard]:
    """The tips furthest off for their picture's width, then the best-scored made-up ones."""
    labels, detections, error = matches.labels, matches.detections, errors.error[:, TIP]
    relative = error / errors.tolerance[:, TIP] if errors.has_widths else error
    published = sorted(np.flatnonzero(errors.published[:, TIP]), key=lambda i: -relative[i])
    made_up = sorted(
        np.flatnonzero(errors.made_up[:, TIP]), key=lambda i: -detections.score[matches.partner[i]]
    )
    cards: list[TipCard] = []
    for ranked, most in ((published, _FURTHEST), (made_up, _MADE_UP)):
        start = len(cards)
        for label in ranked:
            frame, name = matches.frames[labels.frame[label]], matches.classes[labels.kind[label]]
            if any(
                card.instrument == name and are_close(card.frame, frame) for card in cards[start:]
            ):
                continue
            fault = 'made up' if ranked is made_up else f'{error[label]:.0f} px from the label'
            tips = detections.tip[matches.partner[label]], labels.tip[label]
            cards.append(TipCard(frame, name, fault, *tips, errors.tolerance[label, TIP]))
            if len(cards) == start + most:
                break
    return cards


def are_close(one: LabelledFrame, other: LabelledFrame) -> bool:
    """Whether two frames are of one recording, and under `_MIN_GAP` frames apart."""
    return one.source == other.source and abs(one.frame - other.frame) < _MIN_GAP


def draw_tip(card: TipCard, rgb: Picture) -> Picture:
    """Enlarge the place: a white ring of a hit's radius for the label, a yellow dot for the tip."""
    height, width = rgb.shape[:2]
    tips = np.clip([card.detected, card.labelled], -width, 2 * max(width, height))
    low, high = np.nanmin(tips, axis=0), np.nanmax(tips, axis=0)
    side = max(_MIN_VIEW * width, (high - low).max() + _MIN_VIEW * width / 2)
    zoom, corner = _SIDE / side, (low + high - side) / 2
    shift = (0.5 - corner) * zoom - 0.5  # OpenCV puts a pixel's centre at a whole number.
    warp = np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]]])
    crop = np.asarray(cv2.warpAffine(rgb, warp, (_SIDE, _SIDE), flags=cv2.INTER_CUBIC), np.uint8)

    def mark(tip: Floats, radius: int, colour: tuple[int, int, int], thickness: int) -> None:
        x, y = ((tip - corner) * zoom).astype(int).tolist()
        cv2.circle(crop, (x, y), radius, _INK, max(thickness, 0) + 3, cv2.LINE_AA)
        cv2.circle(crop, (x, y), radius, colour, thickness, cv2.LINE_AA)

    if not np.isnan(card.labelled).any():
        mark(tips[1], 3, _WHITE, cv2.FILLED)
        if not math.isnan(card.tolerance):
            mark(tips[1], round(card.tolerance * zoom), _WHITE, 1)
    mark(tips[0], 5, _YELLOW, cv2.FILLED)
    return crop
