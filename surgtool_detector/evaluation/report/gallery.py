"""The tips and the frames that went worst, as pictures."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from surgtool_detector.core.drawing import annotate, red_channel_view
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region
from surgtool_detector.core.records import Detection, LabelledFrame, Picture, Point
from surgtool_detector.data.labels import labelled_pictures
from surgtool_detector.evaluation.keypoints import KeypointErrors
from surgtool_detector.evaluation.loaders import Predictions
from surgtool_detector.evaluation.matching import Matches
from surgtool_detector.evaluation.report.html import jpeg, zoomed
from surgtool_detector.evaluation.report.tips import TipCard, are_close, draw_tip, worst_tips
from surgtool_detector.inference.framing import Framing
from surgtool_detector.inference.predictor import Predictor

log = logging.getLogger(__name__)

_CARDS = 12
_WIDTH = 640
_HEATMAPS = 2
"""How many classes' heatmaps a card shows: those with the highest peaks."""
_FAULTS = {
    'duplicates': 'duplicate',
    'wrong_class': 'wrong arm',
    'on_other': 'on other',
    'false_positives': 'false positive',
}


@dataclass(slots=True)
class Card:
    """One frame, and what went wrong in it."""

    frame: LabelledFrame
    faults: list[str]
    jpeg: bytes = b''
    heatmaps: dict[str, bytes] = field(default_factory=dict)
    """By class: a JPEG with its heatmap as the red channel."""


def gallery(
    matches: Matches,
    predictions: Predictions,
    predictor: Predictor | None,
    topic: str | None,
    crop: Region | None,
) -> tuple[list[TipCard], list[Card]]:
    """Draw the worst tips and the worst frames. Heatmaps need the `predictor`."""
    tips, cards = worst_tips(matches, KeypointErrors(matches)), _worst(matches, predictions)
    wanted = [card.frame for card in tips] + [card.frame for card in cards]
    try:
        for frame, rgb in labelled_pictures(wanted, topic):
            for tip in (each for each in tips if each.frame is frame):
                tip.jpeg = jpeg(draw_tip(tip, rgb))
            for card in (each for each in cards if each.frame is frame):
                found = predictions.detections.get((frame.source, frame.frame), ())
                shown = [each for each in found if each.score >= matches.threshold]
                _draw(card, rgb, shown, predictor, matches.classes, crop)
    except SurgtoolError as error:  # Recorded detections can be scored without the pictures.
        log.warning(f'the report lacks pictures: {error}')
    return [tip for tip in tips if tip.jpeg], [card for card in cards if card.jpeg]


def _worst(matches: Matches, predictions: Predictions) -> list[Card]:
    """The frames with the most faults, then the largest errors."""
    count, label_frames = len(matches.frames), matches.labels.frame
    faults_by_frame = {
        'missed': np.bincount(label_frames[matches.partner < 0], minlength=count),
        **{
            _FAULTS[cause]: np.bincount(matches.detections.frame[mask], minlength=count)
            for cause, mask in matches.unmatched.items()
        },
    }
    has_tips = not np.isnan(matches.tip_error).all()
    error = np.zeros(count)
    np.fmax.at(error, label_frames, matches.tip_error if has_tips else matches.centre_error)

    cards: list[Card] = []
    for place in np.lexsort((-error, -np.sum(list(faults_by_frame.values()), axis=0))).tolist():
        frame = matches.frames[place]
        if any(are_close(card.frame, frame) for card in cards):
            continue
        faults = [f'{each[place]} {name}' for name, each in faults_by_frame.items() if each[place]]
        if (frame.source, frame.frame) not in predictions.detections:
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
    predictor: Predictor | None,
    classes: Sequence[str],
    crop: Region | None,
) -> None:
    zoom = _WIDTH / max(rgb.shape[:2])
    small = zoomed(rgb, zoom)
    if predictor is not None:
        heatmaps = predictor(rgb, 1.0, crop or Framing().update(rgb)).heatmaps
        classes = predictor.info.classes
        half = zoomed(small, 0.5)
        for place in sorted(np.argsort(-heatmaps.max(axis=(1, 2)))[:_HEATMAPS]):
            card.heatmaps[classes[place]] = jpeg(red_channel_view(half, heatmaps[place]))

    def move(x: float, y: float) -> Point:
        x, y = np.clip((x * zoom, y * zoom), -_WIDTH, 2 * _WIDTH)  # What OpenCV can draw.
        return x, y

    labels = [each.transformed(move, zoom) for each in card.frame.instruments]
    found = [each.transformed(move, zoom) for each in detections]
    card.jpeg = jpeg(annotate(small, found, None, classes, labels))
