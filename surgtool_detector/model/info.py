"""All that a weights file says about its tensors."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Size
from surgtool_detector.core.records import KEYPOINTS
from surgtool_detector.model.presets import FORMAT_1_PRESETS, PRESETS, Preset

FORMAT_VERSION = 2
SHIPPED = {path.stem: path for path in Path(__file__).parent.glob('*.safetensors')}
"""The models in the package, by the name that users give."""
DEFAULT_WEIGHTS = Path(__file__).with_name('default.safetensors')
MAX_CLASSES = 100
JAW_POINTS = KEYPOINTS[:4]
"""The tip, both jaws and the hinge."""
Limit = float | tuple[float, ...]
"""For all of a layer's channels, or for each."""
Ranges = tuple[tuple[str, Limit, Limit], ...]


@dataclass(frozen=True)
class ModelInfo:
    """The settings that travel with the tensors."""

    preset: str
    classes: tuple[str, ...]
    input_size: Size
    hourglass_size: Size
    width: float = 1.0
    """A factor on the channel counts."""
    mirrored: tuple[tuple[str, str], ...] = ()
    """Pairs of classes that turn into each other in a mirror."""
    keypoints: tuple[str, ...] = ()
    """The names of the points that it places on each instrument."""
    tools: bool = False
    """Whether it tells the tool types apart."""
    threshold: float = 0.5
    sigma_scale: float = 1.0
    """The factor on the network's sigmas that made them true on the validation set."""
    max_sigma: float = 0.03
    """A jaw or tip whose unscaled sigma is over this, in `Predictions`' unit, is unseen."""
    trained_on: tuple[str, ...] = ()
    ranges: Ranges = ()
    """The convolutions that a CPU runs in int8, each with its input's lowest and highest value."""

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise ValueError(f'unknown preset {self.preset!r}')
        if not 0 < len(set(self.classes)) == len(self.classes) <= MAX_CLASSES:
            raise ValueError(f'a model has 1 to {MAX_CLASSES} classes, each named once')
        if unknown := set(self.keypoints) - set(self.traits.keypoints):
            raise ValueError(f'the {self.preset} preset has no point {min(unknown)!r}')
        if not 0 < self.width <= 4:
            raise ValueError('the width must be above 0 and at most 4')
        if not all(32 <= side <= 2048 for side in (*self.input_size, *self.hourglass_size)):
            raise ValueError('input sizes must be 32 to 2048 pixels a side')
        if not (self.sigma_scale > 0 and self.max_sigma > 0):
            raise ValueError('sigma_scale and max_sigma must be above 0')
        if not all(np.max(low) <= 0 < np.min(high) for _, low, high in self.ranges):
            raise ValueError('each of the ranges must hold 0')
        if not 0 <= self.threshold <= 1:
            raise ValueError('the threshold must be from 0 to 1')

    @property
    def traits(self) -> Preset:
        """What its preset can do."""
        return PRESETS[self.preset]

    @property
    def structure(self) -> tuple[object, ...]:
        """All that, with the tensors, decides what the network computes."""
        sizes = self.input_size, self.hourglass_size, float(self.width), len(self.classes)
        return self.preset, *sizes, self.keypoints, self.tools, self.max_sigma

    @property
    def has_tips(self) -> bool:
        """Whether the tip is among its points."""
        return 'tip' in self.keypoints

    @property
    def has_jaws(self) -> bool:
        """Whether its points begin with `JAW_POINTS`, which gives it a jaw net."""
        return self.keypoints[: len(JAW_POINTS)] == JAW_POINTS

    def mirror_of(self, name: str) -> str:
        """Return the class that `name` turns into in a mirror, which may be itself."""
        return next((b if a == name else a for a, b in self.mirrored if name in (a, b)), name)

    def sigma_unit(self, size: Size) -> float:
        """Return the factor that turns the network's sigmas into pixels of a picture of `size`."""
        return self.sigma_scale * math.sqrt(size[0] * size[1])

    def to_metadata(self) -> dict[str, str]:
        """Return the safetensors metadata: one JSON value per key."""
        fields = {'format_version': FORMAT_VERSION, **asdict(self), 'has_tips': self.has_tips}
        return {key: json.dumps(value) for key, value in fields.items()}


def weights_path(weights: str | Path | None) -> Path:
    """Return the file that a user means: a shipped model by its name, or else a path."""
    return SHIPPED.get(str(weights or 'default')) or Path(str(weights)).expanduser()


def read_info(path: Path) -> ModelInfo:
    """Read a weights file's settings, or say why it is no model of ours."""
    if not path.is_file():
        missing = f'no such weights file; the shipped ones are {", ".join(sorted(SHIPPED))}'
        cause = 'a folder, not a weights file' if path.is_dir() else missing
        raise SurgtoolError(f'{path}: {cause}')
    try:
        with safe_open(path, framework='np') as file:
            metadata = file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise SurgtoolError(f'{path}: {_why_unreadable(path, error)}') from error
    if 'format_version' not in metadata:
        raise SurgtoolError(f'{path}: not a surgtool model (its metadata has no format_version)')
    try:
        fields = {key: _frozen(json.loads(value)) for key, value in metadata.items()}
        version = fields.pop('format_version')
        if version not in (1, FORMAT_VERSION):
            raise SurgtoolError(
                f'{path}: weights format {version} is newer than this release reads '
                f'({FORMAT_VERSION}); upgrade surgtool_detector'
            )
        has_tips = fields.pop('has_tips', True)
        if version == 1:
            fields['keypoints'] = ('tip',) if has_tips else ()
            fields['preset'] = FORMAT_1_PRESETS.get(fields['preset'], fields['preset'])
        return ModelInfo(**fields)
    except (KeyError, TypeError, ValueError) as error:
        raise SurgtoolError(f'{path}: damaged metadata: {error}') from error


def _frozen(value: object) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _why_unreadable(path: Path, error: Exception) -> str:
    try:
        with path.open('rb') as file:
            start = file.read(9)
    except OSError as denied:
        return str(denied.strerror)
    if start[8:] != b'{' and start.startswith((b'PK\x03\x04', b'\x80')):
        return 'a pickle, which is never loaded; give a .safetensors file from `surgtool train`'
    return f'cut short, or not a .safetensors file ({error})'
