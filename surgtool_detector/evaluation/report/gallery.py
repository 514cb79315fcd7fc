"""The frames that went worst, as pictures."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from surgtool_detector.core.drawing import annotate, red_channel_view, with_labels
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Detection, LabelledFrame, Picture, only_tip
from surgtool_detector.data.labels import labelled_pictures
from surgtool_detector.evaluation.answers import Answers
from surgtool_detector.evaluation.matching import Matches

if TYPE_CHECKING:
    from surgtool_detector.inference.detector import Detector

log = logging.getLogger(__name__)

_CARDS = 12
_APART = 10
"""In frames. Nearer neighbours would show the same fault again."""
_WIDTH = 640
_HEATMAPS = 2
"""Per card: the hottest classes'."""


@dataclass(slots=True)
class Card:
    """One frame, and what went wrong in it."""

    frame: LabelledFrame
    faults: list[str]
    jpeg: bytes = b''
    heatmaps: dict[str, bytes] = field(default_factory=dict)
    """By class: a JPEG with its heatmap as the red channel."""


def worst_frames(
    matches: Matches, answers: Answers, detector: Detector | None, topic: str | None
) -> list[Card]:
    """The frames with the most faults, then the largest errors. Heatmaps need the `detector`."""
    cards = {(card.frame.source, card.frame.frame): card for card in _worst(matches, answers)}
    try:
        for frame, rgb in labelled_pictures([card.frame for card in cards.values()], topic):
            key = frame.source, frame.frame
            shown = [e for e in answers.found.get(key, ()) if e.score >= matches.threshold]
            _draw(cards[key], rgb, shown, detector, matches.classes)
    except SurgtoolError as error:  # Recorded detections can be scored without the pictures.
        log.warning(f'the report lacks pictures: {error}')
    return [card for card in cards.values() if card.jpeg]


def _worst(matches: Matches, answers: Answers) -> list[Card]:
    count, label_frames = len(matches.frames), matches.labels.frame
    wrong = np.bincount(label_frames[matches.wrong_arm], minlength=count)
    missed = np.bincount(label_frames[~matches.found], minlength=count) - wrong
    unmatched = matches.detections.frame[matches.confident & ~matches.hit[0]]
    extra = np.bincount(unmatched, minlength=count) - wrong
    has_tips = not np.isnan(matches.tip_error).all()
    error = np.zeros(count)
    np.fmax.at(error, label_frames, matches.tip_error if has_tips else matches.centre_error)

    cards: list[Card] = []
    for place in np.lexsort((-error, -(2 * wrong + missed + extra))).tolist():
        frame = matches.frames[place]
        if any(
            card.frame.source == frame.source and abs(card.frame.frame - frame.frame) < _APART
            for card in cards
        ):
            continue
        counts = {'wrong arm': wrong[place], 'missed': missed[place], 'unmatched': extra[place]}
        faults = [f'{number} {name}' for name, number in counts.items() if number]
        if (frame.source, frame.frame) not in answers.found:
            faults.append('no answer')
        if error[place] >= 0.5:
            faults.append(f'{"tip" if has_tips else "centre"} {error[place]:.0f} px off')
        cards.append(Card(frame, faults))
        if len(cards) == _CARDS:
            break
    return cards


def _draw(
    card: Card,
    rgb: Picture,
    detections: Sequence[Detection],
    detector: Detector | None,
    classes: Sequence[str],
) -> None:
    zoom = _WIDTH / max(rgb.shape[:2])
    small = _zoomed(rgb, zoom)
    if detector is not None:
        detector.reset()
        heatmaps, classes = detector(rgb).heatmaps, detector.classes
        half = _zoomed(small, 0.5)
        for place in sorted(np.argsort(-heatmaps.max(axis=(1, 2)))[:_HEATMAPS]):
            card.heatmaps[classes[place]] = _jpeg(red_channel_view(half, heatmaps[place]))
    labelled = with_labels(small, [_moved(each, zoom) for each in card.frame.instruments])
    card.jpeg = _jpeg(
        annotate(labelled, [_moved(each, zoom) for each in detections], None, classes)
    )


def _zoomed(rgb: Picture, zoom: float) -> Picture:
    size = [max(1, round(side * zoom)) for side in rgb.shape[1::-1]]
    return np.asarray(cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), np.uint8)


def _moved(detection: Detection, zoom: float) -> Detection:
    """Zoomed, and kept within what OpenCV can draw."""
    points = np.array([*detection.box, *(detection.tip or (0, 0))]) * zoom
    x1, y1, x2, y2, x, y = points.clip(-_WIDTH, 2 * _WIDTH).tolist()
    return replace(detection, box=(x1, y1, x2, y2), keypoints=only_tip(detection.tip and (x, y)))


def _jpeg(rgb: Picture) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode('.jpg', bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
