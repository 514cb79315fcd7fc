"""Optimal assignment for a frame's few detections. SciPy's would cost the node 48 MB."""

from collections.abc import Sequence

Pair = tuple[float, int, int]
"""The cost, the row and the column."""


def assign(costs: Sequence[Sequence[float]], gate: float) -> list[Pair]:
    """Return the pairs, cheapest first, that save the most in all against `gate` for each.

    It keeps the best pairs for each set of rows, so its time doubles with each contested row.
    """
    best: dict[int, tuple[float, list[Pair]]] = {0: (0.0, [])}
    for column, own in enumerate(zip(*costs, strict=True)):
        for rows, (saved, pairs) in list(best.items()):
            for row, cost in enumerate(own):
                more, total = rows | 1 << row, saved + gate - cost
                if cost < gate and more != rows and total > best.get(more, best[0])[0]:
                    best[more] = total, [*pairs, (cost, row, column)]
    return sorted(max(best.values(), key=lambda each: each[0])[1])
