"""What goes into and comes out of a cascade. Coordinates are fractions of the picture."""

from typing import Any, NamedTuple, TypeAlias

Array: TypeAlias = Any
"""A torch tensor inside the model, and a NumPy array outside it."""


class Candidates(NamedTuple):
    """The hourglass's K highest peaks, best first."""

    scores: Array
    """(K,): the highest score that each can still reach."""
    labels: Array
    """(K,): indices into the model's classes."""
    boxes: Array
    """(K, 4): coarse x1, y1, x2, y2."""


class Predictions(NamedTuple):
    """The cascade's answer for N candidates. A field that a model lacks is None."""

    scores: Array
    labels: Array
    boxes: Array
    keypoints: Array = None
    """(N, P, 2), in the order of `ModelInfo.keypoints`."""
    sigmas: Array = None
    """(N, P), as fractions of the geometric mean of the picture's sides, before `sigma_scale`."""
    visibility: Array = None
    """(N, P): the chance that each point can be seen."""
    seen: Array = None
    """(N, P) booleans: the points that may be published."""
    tools: Array = None
    """(N, T): the chance of each of `TOOLS`."""

    def named(self) -> dict[str, Array]:
        """Return the fields that are there, by name."""
        return {n: v for n, v in zip(self._fields, self, strict=True) if v is not None}
