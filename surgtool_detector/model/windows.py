"""Windows on a picture, which may be turned: where they lie, and sampling maps in them.

A window is (..., 3, 2): its first corner, then its two sides, in fractions of the picture. There
is no matrix product here, since mixed precision would round its coordinates.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from surgtool_detector.core.geometry import Size

BOX_SCALE = 1.6
"""A box's window has a long side of this many times the box's."""
JAW_SCALE = 1.75
"""A jaw window's side, over the jaws' length or gap."""
TIP_PLACE = 0.7
"""How far along its jaw window the tip lies."""


def pixels_of(size: Size, like: Tensor) -> Tensor:
    """Return `size` as a tensor, made on `like`'s device with no copy from the host."""
    return torch.stack([like.new_full((), side) for side in size])


def box_windows(boxes: Tensor, size: Size) -> Tensor:
    """Return upright windows around (..., 4) boxes, in shape halfway from theirs to a square."""
    low, high = boxes.chunk(2, -1)
    pixels = pixels_of(size, boxes)
    sides = (high - low).clamp(min=0.03) * pixels
    sides = BOX_SCALE * (sides * sides.amax(-1, keepdim=True)).sqrt() / pixels
    upright = sides[..., None] * torch.eye(2, device=boxes.device)
    return torch.cat([(low + high - sides)[..., None, :] / 2, upright], -2)


def jaw_windows(points: Tensor, boxes: Tensor, size: Size) -> Tensor:
    """Return square windows in which the jaws point right, for (N, 4, 2) tips, jaws and hinges."""
    pixels = pixels_of(size, boxes)
    tip, jaw1, jaw2, hinge = (points * pixels).unbind(1)
    low, high = (boxes.unflatten(1, (2, 2)) * pixels).unbind(1)
    reach = torch.stack([tip - hinge, jaw1 - jaw2, 0.25 * (high - low)], 1).square().sum(2).amax(1)
    # Jaws that point at the lens have no steady direction of their own.
    ahead = tip - hinge + 0.3 * (tip - (low + high) / 2) + 1e-3
    along = ahead * JAW_SCALE * (reach.clamp(min=24**2) / ahead.square().sum(1)).sqrt()[:, None]
    across = torch.stack([-along[:, 1], along[:, 0]], 1)
    return torch.stack([tip - TIP_PLACE * along - across / 2, along, across], 1) / pixels


def to_picture(points: Tensor, windows: Tensor) -> Tensor:
    """Map (..., P, 2) fractions of `windows` to fractions of the picture."""
    corner, along, across = windows[..., None, :].unbind(-3)
    return corner + points[..., :1] * along + points[..., 1:] * across


def to_window(points: Tensor, windows: Tensor) -> Tensor:
    """Undo `to_picture`."""
    corner, along, across = windows[..., None, :].unbind(-3)
    offset = points - corner
    return (
        torch.stack([_cross(offset, across), _cross(along, offset)], -1)
        / _cross(along, across)[..., None]
    )


def side_of(windows: Tensor) -> Tensor:
    """Return the square root of each window's area."""
    _, along, across = windows.unbind(-2)
    return _cross(along, across).sqrt()


def sample(maps: Tensor, windows: Tensor, side: int) -> Tensor:
    """Sample (B, C, H, W) in (B, N) windows, to (B, C, N, side, side); 0 past the edge."""
    steps = (torch.arange(side, device=maps.device) + 0.5) * (2 / side)
    # Rows of x, y, x, y and so on are far quicker to fill than a last dimension of 2.
    corner, along, across = windows.repeat(1, 1, 1, side).split(1, 2)
    rows = (2 * corner - 1 + steps.repeat_interleave(2) * along) + steps[:, None] * across
    grid = rows.flatten(1, 2).unflatten(2, (side, 2))
    return F.grid_sample(maps.float(), grid, align_corners=False).unflatten(2, (-1, side))


def sample_smoothly(image: Tensor, small: Tensor, windows: Tensor, side: int) -> Tensor:
    """As `sample`, in `small`, with `image`'s detail where samples lie too close to alias on it.

    As in video, colour is the coarser: detail comes from green alone, for a third of the work.
    """
    pitch = side_of(windows) * ((image.shape[2] * image.shape[3]) ** 0.5 / side)
    share = (2 - pitch).clamp(0, 1)[:, None, :, None, None]
    coarse, fine = sample(small, windows, side), sample(image[:, 1:2], windows, side)
    return coarse + share * (fine - coarse[:, 1:2])


def _cross(a: Tensor, b: Tensor) -> Tensor:
    # Exported, a split is one operation where indexing would be one for each number.
    (ax, ay), (bx, by) = a.split(1, -1), b.split(1, -1)
    return (ax * by - ay * bx).squeeze(-1)
