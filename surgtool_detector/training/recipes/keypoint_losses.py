"""The skeleton's losses: where each point is, whether it can be seen, and how far off it is."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from surgtool_detector.core.records import KEYPOINTS, REGION_90
from surgtool_detector.model.box_net import Placement
from surgtool_detector.model.ops import cell_centres, weighted_mean
from surgtool_detector.model.windows import side_of, to_window
from surgtool_detector.training.targets import Targets

SHAFT_LENGTH = 0.35
"""The shaft's point is trained to lie this many window sides from the wrist."""
PART_SIGMA = 0.06
"""The standard deviation of a point's target in the hourglass, over its box's diagonal."""
_JAW1, _JAW2, _HINGE, _WRIST, _SHAFT = map(
    KEYPOINTS.index, ('jaw1', 'jaw2', 'hinge', 'wrist', 'shaft')
)


def focal_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Return each cell's cross-entropy, weighted by the square of its error."""
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction='none')
    return entropy * (logits.sigmoid() - target).square()


def part_loss(logits: Tensor, targets: Targets, names: Sequence[str]) -> Tensor:
    """Train the hourglass's (B, P, h, w) heatmap of each point, whichever instrument it is on."""
    cells, (low, high) = cell_centres(logits), targets.boxes.chunk(2, -1)
    xs, ys, (height, width) = cells[0, 0], cells[1, :, 0], logits.shape[2:]
    sigma = (PART_SIGMA * width * (high - low).norm(dim=-1)).clamp(min=0.8)[..., None, None]
    x, y = targets.keypoints.nan_to_num()[..., None].unbind(3)
    across = (-0.5 * ((xs - x) * width / sigma).square()).exp()
    down = (-0.5 * ((ys - y) * height / sigma).square()).exp() * (targets.visibility == 1)[
        ..., None
    ]
    target = torch.einsum('bmph,bmpw->bphw', down, across).clamp(max=1)
    # A point that has no label may be anywhere near its box.
    centre, reach = ((low + high) / 2)[..., None], 0.7 * (high - low)[..., None]
    near_x, near_y = ((s - centre[:, :, i]).abs() < reach[:, :, i] for i, s in enumerate((xs, ys)))
    unknown = targets.visibility.isnan() & (targets.labels >= 0)[..., None]
    ignored = torch.einsum(
        'bmph,bmw->bphw', (unknown[..., None] & near_y[:, :, None]).float(), near_x.float()
    )
    # Out of context, one jaw is like the other.
    jaws = target[:, _JAW1].maximum(target[:, _JAW2])
    wanted = torch.stack(
        [jaws if n in ('jaw1', 'jaw2') else target[:, KEYPOINTS.index(n)] for n in names], 1
    )
    counted = torch.stack(
        [(ignored[:, KEYPOINTS.index(n)] == 0) & (n != 'shaft') for n in names], 1
    )
    return (focal_loss(logits, wanted) * counted).sum() / (wanted * counted).sum().clamp(min=50)


def keypoint_losses(
    placed: Placement,
    truth: Targets,
    matched: Tensor,
    windows: Tensor,
    names: Sequence[str],
    pixels: Tensor,
) -> dict[str, Tensor]:
    """Compare N windows with their instruments, where `matched`. `pixels` is the size."""
    side, grid = side_of(windows)[:, None] * pixels.prod().sqrt(), math.isqrt(placed.heat.shape[2])
    guess = dict(zip(names, placed.keypoints.unbind(1), strict=True))
    points, visibility = _ordered_jaws(truth, guess, pixels)
    along = F.normalize((points[:, _SHAFT] - points[:, _WRIST]) * pixels, dim=1)
    wrist = guess.get('wrist', points[:, _WRIST]).detach()
    shaft = wrist + SHAFT_LENGTH * side * along / pixels
    points = torch.stack(
        [shaft if n == 'shaft' else points[:, KEYPOINTS.index(n)] for n in names], 1
    )
    visibility = torch.stack([visibility[:, KEYPOINTS.index(n)] for n in names], 1)

    local = to_window(points, windows).nan_to_num(-9)
    in_window = ((local > 0) & (local < 1)).all(2)
    is_shaft = torch.stack([torch.full_like(matched, n == 'shaft') for n in names], 1)
    seen = matched[:, None] & (visibility == 1) & points.isfinite().all(2)
    # A point that augmentation has hidden is still worth placing, if less.
    placeable = matched[:, None] & in_window & ~is_shaft
    weight = torch.where(seen, 1.0, 0.3 * placeable)
    # Far outside its window, a point would only pull the nearest votes astray.
    weight = weight * (is_shaft | ((local - 0.5).abs() < 0.7).all(2))
    error = ((placed.keypoints - points.nan_to_num()) * pixels).square().sum(2).add(1e-4).sqrt()

    cells = cell_centres(placed.heat.unflatten(2, (grid, grid))).flatten(1)
    nearness = (-0.5 * (grid / 0.8) ** 2 * (cells - local[..., None]).square().sum(2)).softmax(2)
    entropy = -(nearness * (placed.heat.log_softmax(2) - nearness.add(1e-9).log())).sum(2)
    offsets = ((placed.votes - local[..., None]).abs().sum(2) * nearness).sum(2)

    # The pinball loss puts the edge of sigma's 90% region at the errors' 90th centile.
    excess = (error.detach() + 0.5).log() - (REGION_90 * placed.sigmas * pixels.prod().sqrt()).log()
    known = matched[:, None] & visibility.isfinite()
    hidden = F.binary_cross_entropy_with_logits(
        placed.visibility, visibility.nan_to_num(), reduction='none'
    )
    return {
        'points': 6 * weighted_mean(error / side, weight),
        'point_heat': weighted_mean(0.4 * entropy + 2 * offsets, weight * placeable),
        'visibility': 2 * weighted_mean(hidden, known),
        'sigma': weighted_mean(torch.maximum(0.9 * excess, -0.1 * excess), seen),
    }


def _ordered_jaws(
    truth: Targets, guess: dict[str, Tensor], pixels: Tensor
) -> tuple[Tensor, Tensor]:
    """Return keypoints and visibility with `jaw2` clockwise of `jaw1`, as seen from the hinge.

    That order changes only as the jaws meet, so it is steady in a stream. Where one jaw alone is
    known, it is the one that the model puts nearer.
    """
    points = truth.keypoints * pixels
    one, two, hinge = points[:, _JAW1], points[:, _JAW2], points[:, _HINGE]
    centre = truth.boxes.unflatten(1, (2, 2)).mean(1) * pixels
    ahead, gap = (one + two) / 2 - torch.where(hinge.isnan(), centre, hinge), two - one
    swap = ahead[:, 0] * gap[:, 1] < ahead[:, 1] * gap[:, 0]
    if 'jaw1' in guess and 'jaw2' in guess:
        first, second = (guess[name].detach() * pixels for name in ('jaw1', 'jaw2'))
        kept, swapped = (
            torch.stack([one - a, two - b]).norm(dim=2).nansum(0)
            for a, b in ((first, second), (second, first))
        )
        swap = torch.where(gap.isfinite().all(1), swap, swapped < kept)
    index = torch.arange(len(KEYPOINTS), device=swap.device)
    order = torch.where(
        swap[:, None] & ((index == _JAW1) | (index == _JAW2)), _JAW1 + _JAW2 - index, index
    )
    return truth.keypoints.take_along_dim(order[..., None], 1), truth.visibility.gather(1, order)
