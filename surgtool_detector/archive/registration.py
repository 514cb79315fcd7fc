"""`register`: a recording's arms fitted, written to files, and drawn on its frames."""

from __future__ import annotations

import filecmp
import json
import logging
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surgtool_detector.archive.folder import REPORT
from surgtool_detector.core.drawing import annotate
from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.files import replacing, set_aside
from surgtool_detector.core.logs import collect_warnings
from surgtool_detector.core.poses import Trajectory
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import Detection, Floats, Keypoint
from surgtool_detector.data.messages.detections import NANOSECONDS
from surgtool_detector.data.sources import Source
from surgtool_detector.evaluation.report.html import jpeg, render, zoomed
from surgtool_detector.inference import offline
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.robot.camera import Camera
from surgtool_detector.inference.robot.files import Saved, as_json, dvrk_base_frame
from surgtool_detector.inference.robot.keyframes import poses_at
from surgtool_detector.inference.robot.recordings import Replay
from surgtool_detector.inference.robot.registration import Registration

log = logging.getLogger(__name__)

REGISTRATION = 'registration.json'
_LINK = 0.0091
"""Metres from wrist to hinge on an 8 mm instrument. It is only drawn."""
_CARDS = 4
_CARD_WIDTH = 640


class Card(NamedTuple):
    frame: int
    picture: bytes


def register(
    detector: Detector, recording: offline.Recording, replay: Replay, out: Path
) -> tuple[dict[str, Any], list[Path]]:
    """Return the content of `registration.json` and the files written. Raise if no arm is sound."""
    source, arms, indices = offline.eyes_of(recording)[0], replay.robot.arms, {}
    with collect_warnings() as warnings:
        for frame, _ in progress(
            offline.results(detector, recording, replay), 'Fitting', source.count
        ):
            indices[frame.stamp_ns / NANOSECONDS] = frame.index
        replay.robot.learn(at_once=True)
        fits = {n: a.registration for n, a in arms.items() if a.registration and not a.fit_problem}
        bases = {name: out / f'{name}-base-frame.json' for name in arms}
        for path in (out / REGISTRATION, *bases.values()):
            if path.exists():  # It may be in use, and must not pass for this run's.
                log.warning(f'kept the earlier {path} as {set_aside(path).name}')
        if not fits:
            raise SurgtoolError('; '.join(f'{name}: {replay.problem(name)}' for name in arms))
        replay.warn_of_faults()
        replay.warn_of_unregistered()
        for name in fits:
            if arms[name].moves:
                log.warning(f'the endoscope or the base of {name} moved: this is its last place')

    camera = replay.cameras.camera
    assert camera
    content = as_json(Saved(camera, fits), {name: arms[name].poses.frame for name in fits})
    content['unregistered'] = {name: replay.problem(name) for name in arms if name not in fits}
    cards, files = {}, {out / REGISTRATION: content}
    for name, fit in fits.items():
        keyframes = arms[name].keyframes
        content['arms'][name]['errors']['misfit_px'] = _misfit(camera, fit, keyframes)
        cards[name] = _cards(source, camera, name, fit, keyframes, indices)
        # A dVRK's entry is for the arm's own base, and not for a frame that it was placed in.
        if arms[name].poses.frame.lstrip('/') in ('', f'{name}_base'):
            files[bases[name]] = dvrk_base_frame(fit)
    texts = {path: json.dumps(each, indent=1) + '\n' for path, each in files.items()}
    texts[out / REPORT] = render(
        'archive/registration.html.j2',
        name=source.path.resolve().name,
        content=content,
        cards=cards,
        warnings=warnings,
    )
    for path, text in texts.items():
        with replacing(path) as scratch:
            scratch.write_text(text, encoding='utf-8')
            if path.exists() and not filecmp.cmp(path, scratch, shallow=False):
                set_aside(path)
    return content, list(texts)


def _shown(fit: Registration, keyframes: np.ndarray) -> Trajectory:
    return Trajectory(poses_at(keyframes, np.array([fit.lag])).rows[0])


def _misfit(camera: Camera, fit: Registration, keyframes: np.ndarray) -> float:
    """Return the median pixels from the fit's tip to the one seen, or else from its hinge."""
    poses, seen = _shown(fit, keyframes), keyframes['seen']['rays']
    points = fit.hinge(poses)[:, None] + fit.jaw_vector(poses)[:, None] * [[fit.slip], [1]]
    hinge, tip = np.linalg.norm(fit.rays(points) - seen, axis=2).T
    return round(float(np.median(np.where(np.isnan(tip), hinge, tip)) * camera.eye.focal), 1)


def _cards(
    source: Source,
    camera: Camera,
    name: str,
    fit: Registration,
    keyframes: np.ndarray,
    indices: dict[float, int],
) -> list[Card]:
    """Draw an arm on frames that are spread over its keyframes."""
    chosen = keyframes[((np.arange(_CARDS) + 0.5) * len(keyframes) / _CARDS).astype(int)]
    poses = dict(
        zip(map(indices.get, chosen['seen']['time']), _shown(fit, chosen).rows, strict=True)
    )
    cards = []
    for frame in source.frames(index for index in poses if index is not None):
        points = _skeleton(fit, Trajectory(poses[frame.index]))
        pixels = camera.pixels(fit.rays(np.array(list(points.values()))))
        keypoints = {part: Keypoint(*at) for part, at in zip(points, pixels.tolist(), strict=True)}
        margin = 0.03 * frame.rgb.shape[0]
        (x1, y1), (x2, y2) = pixels[:4].min(0) - margin, pixels[:4].max(0) + margin
        picture = annotate(frame.rgb, [], labels=[Detection(name, (x1, y1, x2, y2), keypoints)])
        cards.append(Card(frame.index, jpeg(zoomed(picture, _CARD_WIDTH / picture.shape[1]))))
    return cards


def _skeleton(fit: Registration, pose: Trajectory) -> dict[str, Floats]:
    """Return the robot's points in the camera's frame. The wrist needs the remote centre."""
    hinge, (pin, opening, _) = fit.hinge(pose), (fit.rotation @ pose.rotation).T
    tip = hinge + fit.jaw_vector(pose)
    aside = opening * fit.jaws[2] * math.sin(max(float(pose.jaw), 0.0) / 2)
    points = {'hinge': hinge, 'tip': tip, 'jaw1': tip + aside, 'jaw2': tip - aside}
    if fit.pivots_at_origin:
        shaft = fit.camera_from_base[:3, 3] - hinge
        link = shaft - (shaft @ pin) * pin  # The link is at a right angle to the pin.
        points['wrist'] = wrist = hinge + _LINK * link / np.linalg.norm(link)
        points['shaft'] = wrist + 0.15 * (fit.camera_from_base[:3, 3] - wrist)
    return points
