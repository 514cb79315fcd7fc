"""What a user asks of a training run, and what follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from surgtool_detector.core.errors import SurgtoolError

SIDES = ('left', 'right')
BATCH = 16


@dataclass(frozen=True)
class Settings:
    """The arguments of `surgtool train`. What is left empty is the recipe's choice.

    `epochs`, `batch` and `learning_rates` have one entry for each stage; the first two repeat
    their last.
    """

    labels: Sequence[Path]
    out: Path
    val: Sequence[Path] = ()
    rename: dict[str, str] = field(default_factory=dict)
    topic: str | None = None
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
    ground: Sequence[Path] = ()
    mirror: Sequence[str] = ()
    threshold: float | None = None
    seed: int = 0
    device: str = 'auto'
    workers: int | None = None
    resume: bool = False


def mirror_pairs(
    classes: Sequence[str], asked: Sequence[str]
) -> tuple[tuple[str, str], ...] | None:
    """Return the classes that swap in a mirror, or None where frames may not be mirrored.

    A flip would give `PSM1` and `PSM2` contradictory labels, so unless `asked` says otherwise
    only `left` and `right` are mirrored.
    """
    if not asked:
        return (SIDES,) if set(classes) == set(SIDES) else None
    if list(asked) == ['none']:
        return None
    if list(asked) == ['same']:
        return ()
    pairs = tuple((text.partition('=')[0], text.partition('=')[2]) for text in asked)
    named = [name for pair in pairs for name in pair]
    if len(set(named)) < len(named) or not set(named) <= set(classes):
        raise SurgtoolError(
            f'--mirror takes none, same, or pairs A=B of the classes {", ".join(classes)}'
        )
    return pairs
