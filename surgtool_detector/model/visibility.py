"""Which of an instrument's points count as seen. No other point is ever published."""

import torch
from torch import Tensor

from surgtool_detector.model.info import ModelInfo

MIN_VISIBILITY = 0.5
JAW_SIGMA = 1.4
"""Under a tip, its jaws may be this many times as unsure as the model's `max_sigma`."""
JOINT_SIGMA = 2.5
"""The hinge, wrist and shaft may be this many times as unsure as the model's `max_sigma`."""
_ENDS = ('tip', 'jaw1', 'jaw2')


def seen_points(keypoints: Tensor, sigmas: Tensor, visibility: Tensor, info: ModelInfo) -> Tensor:
    """Return (N, P): whether each point is in the picture, not hidden, and surely placed."""

    def named(values: Tensor) -> dict[str, Tensor]:
        return dict(zip(info.keypoints, values.unbind(1), strict=True))

    likely, limit = visibility >= MIN_VISIBILITY, info.max_sigma
    visible, sigma = named(likely & ((keypoints - 0.5).abs().amax(2) <= 0.5)), named(sigmas)
    seen = {n: visible[n] & (sigma[n] <= limit * (1 if n in _ENDS else JOINT_SIGMA)) for n in sigma}
    if set(_ENDS) <= set(seen):
        # The tip is midway between the jaws: with it both are seen, and without it one at most.
        tip, one, other = (
            seen['tip'] & visible['jaw1'] & visible['jaw2'],
            seen['jaw1'],
            seen['jaw2'],
        )
        tip = tip & (sigma['jaw1'].maximum(sigma['jaw2']) <= limit * JAW_SIGMA)
        one = one & ~(other & (sigma['jaw2'] < sigma['jaw1']))
        seen |= {'tip': tip, 'jaw1': tip | one, 'jaw2': tip | (other & ~one)}
    if 'shaft' in seen:  # It marks a direction from the wrist, so it may lie outside.
        sure = sigma['shaft'] <= limit * JOINT_SIGMA
        seen['shaft'] = seen['wrist'] & named(likely)['shaft'] & sure
    return torch.stack(list(seen.values()), 1)
