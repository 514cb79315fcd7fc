"""The `rename` parameter: other names for ids, such as the robot's own names for its arms."""

import re
from collections.abc import Mapping, Sequence

from surgtool_detector.core.errors import SurgtoolError


def parse_renaming(text: str) -> dict[str, str]:
    """Read 'left=PSM2,right=PSM1'."""
    names: dict[str, str] = {}
    for pair in filter(str.strip, text.split(',')):
        old, _, new = (part.strip() for part in pair.partition('='))
        if not old or not new or '=' in new:
            raise SurgtoolError(f'rename: {pair.strip()!r} is not OLD=NEW, as in left=PSM2')
        if old in names or new in names.values():
            raise SurgtoolError(f'rename: {old if old in names else new!r} is there twice')
        names[old] = new
    return names


def check_renaming(names: Mapping[str, str], classes: Sequence[str]) -> None:
    """Refuse a renaming that would do nothing, or could give two instruments one id."""
    possible = re.compile(f'({"|".join(map(re.escape, classes))})(_([2-9]|[1-9][0-9]+))?')
    for old, new in names.items():
        if not possible.fullmatch(old):
            ids = ', '.join(f'{name}, {name}_2, {name}_3' for name in classes)
            raise SurgtoolError(f'rename: {old!r} is no id; the ids are {ids} and so on')
        if possible.fullmatch(new) and new not in names:
            raise SurgtoolError(f"rename: {new!r} is another instrument's id; rename that one too")
