"""`registration.json`, and the `base_frame` entries of a dVRK's system file."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Floats
from surgtool_detector.data.paths import read_json
from surgtool_detector.inference.robot.camera import Camera
from surgtool_detector.inference.robot.registration import Registration
from surgtool_detector.inference.stereo.rig import Eye

FORMAT = 1
_SHAPES = {
    'camera_from_base': (4, 4),
    'centre': (3,),
    'covariance': (6, 6),
    'gain': (3, 3),
    'jaws': (3,),
}
_FIT = [
    each.name for each in fields(Registration) if each.name not in ('problem', 'camera_from_base')
]
_DVRK_FROM_OPTICAL = np.diag([-1.0, -1.0, 1.0, 1.0])
"""A dVRK's camera frame has x to the left and y up."""


@dataclass(frozen=True)
class Saved:
    """Registrations, with the camera that they were fitted for."""

    camera: Camera
    arms: dict[str, Registration]

    def for_camera(self, camera: Camera) -> dict[str, Registration]:
        """Return them for pictures from `camera`. Each depth goes with the focal length."""
        found: dict[str, Registration] = {}
        if self.camera.calibrated and not camera.calibrated:
            return found
        for name, fit in self.arms.items():
            zoom = fit.zoom * self.camera.eye.focal / camera.eye.focal
            if not camera.calibrated:
                found[name] = replace(fit, zoom=zoom)
                continue
            transform = fit.camera_from_base.copy()
            transform[2, 3] += 0 if self.camera.calibrated else fit.middle[2] * (1 / zoom - 1)
            found[name] = replace(fit, camera_from_base=transform, zoom=1.0, zoom_sigma=0.0)
        return found


def errors(fit: Registration) -> dict[str, float]:
    """Return a fit's standard deviations, each along its worst axis, for people to read."""
    shift, turn = (np.linalg.eigvalsh(fit.covariance[s, s])[-1] for s in np.s_[:3, 3:])
    depth = fit.covariance[2, 2] + (fit.zoom_sigma * fit.middle[2]) ** 2
    found = {
        'position_mm': 1e3 * math.sqrt(max(shift + fit.length_sigma**2, depth)),
        'depth_mm': 1e3 * math.sqrt(depth),
        'rotation_deg': math.degrees(math.sqrt(turn)),
        'misfit_mm': 1e3 * fit.position_sigma,
        'misfit_deg': math.degrees(fit.angle_sigma),
    }
    return {name: round(value, 2) for name, value in found.items()}


def as_json(saved: Saved, frames: Mapping[str, str]) -> dict[str, Any]:
    """Return the content of `registration.json`. `frames` names each arm's base, where known."""
    eye, first = saved.camera.eye, next(iter(saved.arms.values()))
    return {
        'format': FORMAT,
        'lag_s': round(first.lag, 4),
        'focal_px': round(eye.focal * first.zoom, 1),
        'focal_sigma_px': round(eye.focal * first.zoom * first.zoom_sigma, 1),
        'arms': {
            name: {
                'camera_from_base': fit.camera_from_base.tolist(),
                'errors': errors(fit),
                'base_frame': frames[name],
                'jaw_length_mm': round(1e3 * math.hypot(*fit.jaws), 1),
                'fit': {key: np.asarray(getattr(fit, key)).tolist() for key in _FIT},
            }
            for name, fit in saved.arms.items()
        },
        'camera': {
            'calibrated': saved.camera.calibrated,
            'size': list(eye.size),
            'fisheye': eye.fisheye,
            **{key: getattr(eye, key).tolist() for key in ('matrix', 'distortion', 'rotation')},
        },
    }


def dvrk_base_frame(fit: Registration) -> dict[str, Any]:
    """Return the entry for an arm in a dVRK's system file, for a camera that is fixed."""
    transform = (_DVRK_FROM_OPTICAL @ fit.camera_from_base).tolist()
    return {'base_frame': {'reference_frame': 'camera_dvrk', 'transform': transform}}


def read_registration(path: Path) -> Saved:
    if not path.is_file():
        raise SurgtoolError(f'{path}: no such file')
    content = read_json(path)
    try:
        if content['format'] != FORMAT:
            raise SurgtoolError(
                f'{path} has format {content["format"]}; this version reads {FORMAT}'
            )
        given = content['camera']
        width, height = map(int, given['size'])
        matrix, rotation = (_array(given, key, (3, 3)) for key in ('matrix', 'rotation'))
        distortion = _array(given, 'distortion', (len(given['distortion']),))
        eye = Eye((width, height), matrix, distortion, rotation, bool(given['fisheye']))
        arms = {name: _registration(arm | arm['fit']) for name, arm in content['arms'].items()}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        cause = f'it lacks {error}' if isinstance(error, KeyError) else error
        raise SurgtoolError(
            f'{path} is not a file that `surgtool register` wrote: {cause}'
        ) from error
    return Saved(Camera(eye, bool(given['calibrated'])), arms)


def _registration(given: Mapping[str, Any]) -> Registration:
    values: dict[str, Any] = {
        key: _array(given, key, _SHAPES[key]) if key in _SHAPES else float(_array(given, key, ()))
        for key in ('camera_from_base', *_FIT)
    }
    values['pivots_at_origin'] = bool(values['pivots_at_origin'])
    fit = Registration(**values)
    if not np.allclose(fit.rotation @ fit.rotation.T, np.eye(3), atol=1e-3):
        raise ValueError('camera_from_base is not a rigid transform')
    if min(fit.zoom, fit.position_sigma, fit.jaws[2], *np.linalg.eigvalsh(fit.covariance)) <= 0:
        raise ValueError('a length or a variance is not positive')
    return fit


def _array(given: Mapping[str, Any], key: str, shape: tuple[int, ...]) -> Floats:
    values = np.array(given[key], float)
    if values.shape != shape or not np.isfinite(values).all():
        raise ValueError(f'{key} is not {" x ".join(map(str, shape)) or 1} finite numbers')
    return values
