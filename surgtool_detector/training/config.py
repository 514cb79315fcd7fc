"""What a user asks of a training run, and what follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import Region
from surgtool_detector.model.info import ModelInfo
from surgtool_detector.model.presets import DEFAULT_PRESET, PRESETS

SIDES = ('left', 'right')
BATCH = 16
PASTED = 0.3
NEGATIVE_SHARE = 0.12
Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class TrainConfig:
    """The arguments of `surgtool train`. What is left empty is the recipe's choice.

    `epochs`, `batch` and `learning_rates` have one entry for each stage; the first two repeat
    their last.
    """

    labels: Sequence[Path]
    out: Path
    val: Sequence[Path] = ()
    rename: dict[str, str] = field(default_factory=dict)
    topic: str | None = None
    crop: Region | None = None
    preset: str | None = None
    width: float | None = None
    start_from: str | None = None
    full: bool = False
    encoder: str = 'pretrained'
    epochs: Sequence[int] = ()
    batch: Sequence[int] = ()
    learning_rates: Sequence[float] = ()
    quick: bool = False
    generated: float | None = None
    pasted: float | None = None
    masks: Path | None = None
    negatives: Sequence[Path] = ()
    weights: Sequence[float] = ()
    views: int | None = None
    background: Sequence[Path] = ()
    mirror: Sequence[str] = ()
    threshold: float | None = None
    calibrate: bool = True
    """Whether the validation labels are true enough to set the threshold and the sigmas by."""
    seed: int = 0
    device: str = 'auto'
    workers: int | None = None
    resume: bool = False

    def architecture(self, base: ModelInfo | None) -> tuple[str, float]:
        """Return the preset and the width: those of `base`, unless it is trained on in full."""
        preset = self.preset or (base.preset if base else DEFAULT_PRESET)
        width = self.width or (base.width if base else 1.0)
        if preset not in PRESETS:
            raise SurgtoolError(f'unknown preset {preset!r}: give {" or ".join(PRESETS)}')
        if (
            base
            and (preset, width) != (base.preset, base.width)
            and not (self.full and base.traits.windowed and PRESETS[preset].windowed)
        ):
            raise SurgtoolError(f'--from is a {base.preset} model of width {base.width}')
        return preset, width

    def shares(self) -> dict[str, float]:
        """Return the share of the samples that each kind has, besides labelled frames."""
        negative = NEGATIVE_SHARE * bool(self.negatives)
        return {
            'generated': self.generated or 0.0,
            'pasted': self.pasted or 0.0,
            'negative': negative,
        }

    def mirror_pairs(self, classes: Sequence[str], inherited: Pairs = ()) -> Pairs:
        """Return the classes that swap in a horizontal flip.

        A flip would give `PSM1` and `PSM2` contradictory labels, so unless `mirror` says otherwise
        only `left` and `right` are a pair, and frames are flipped only where there is one.
        """
        if not self.mirror:
            return (SIDES,) if set(classes) == set(SIDES) else inherited
        if list(self.mirror) in (['none'], ['same']):
            return ()
        pairs = tuple((text.partition('=')[0], text.partition('=')[2]) for text in self.mirror)
        named = [name for pair in pairs for name in pair]
        if len(set(named)) < len(named) or not set(named) <= set(classes):
            raise SurgtoolError(
                f'--mirror takes none, same, or pairs A=B of the classes {", ".join(classes)}'
            )
        return pairs

    def fingerprint(self, info: ModelInfo) -> dict[str, Any]:
        """Return the options that must not change when a run is resumed."""
        fixed = {
            name: getattr(self, name)
            for name in ('crop', 'full', 'mirror', 'quick', 'seed', 'views', 'weights')
        }
        origin = {'from': bool(self.start_from), 'encoder': self.encoder == 'none'}
        return fixed | origin | {'preset': info.preset, 'width': info.width}

    def source_names(self) -> list[str]:
        """Return what the run trains on, for the weights file, with no machine's paths."""
        names = [f'{path.resolve().parent.name}/{path.name}' for path in self.labels]
        names += [f'backgrounds from {path.name}' for path in self.background]
        names += [f'negatives from {path.name}' for path in self.negatives]
        return (
            names
            + ['pasted instruments'] * bool(self.pasted)
            + ['generated scenes'] * bool(self.generated)
        )
