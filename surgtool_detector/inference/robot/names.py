"""What an arm may be called."""

import re
from collections.abc import Sequence

from surgtool_detector.core.errors import SurgtoolError

MAX_ARMS = 4


def check_arms(arms: Sequence[str], classes: Sequence[str] = ()) -> None:
    """Refuse names that no topic can have, or that an instrument could have without earning it."""
    if not len(set(arms)) == len(arms) <= MAX_ARMS:
        raise SurgtoolError(f'name at most {MAX_ARMS} arms, each once, not {", ".join(arms)}')
    for name in arms:
        if not re.fullmatch('[A-Za-z](_?[A-Za-z0-9]){0,31}', name):
            raise SurgtoolError(f"{name!r} is not an arm's name, such as PSM1")
        if {name, re.sub('_[0-9]+$', '', name)} & set(classes):
            raise SurgtoolError(
                f'an arm cannot be called {name}, which is an id: call it PSM1, say'
            )
