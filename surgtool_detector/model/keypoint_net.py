"""The second stage for a whole skeleton: the box net, with a heatmap for each point."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from surgtool_detector.core.records import TOOLS
from surgtool_detector.model.blocks import conv, scaled
from surgtool_detector.model.box_net import Placement, vgg_features, vote
from surgtool_detector.model.ops import cell_centres

PER_POINT = 5
"""The head's channels for each point: heat, an offset in x and y, visibility and uncertainty."""
JAW_WEIGHT = 3.0
"""How much more the jaw net counts than an equally sure box net, which errs more on new rigs."""


class SkeletonVgg(nn.Module):
    """Sees a window's pixels, and the hourglass's features there, which know the whole picture.

    Each cell of a point's heatmap votes for its place. How far the votes scatter goes into its
    sigma, so a point with two likely places says so even on a rig that it never saw.
    """

    def __init__(self, width: float, context: int, keypoints: Sequence[str]) -> None:
        super().__init__()
        self.names = tuple(keypoints) or ('tip',)
        narrow, middle, wide = (scaled(channels, width) for channels in (32, 64, 128))
        self.features = vgg_features(narrow, middle, wide, context)
        self.lateral, self.fuse = conv(wide, middle, 1), conv(middle, middle)
        self.box_head = nn.Conv2d(wide, 2 * (5 + len(TOOLS)), 1)
        self.keypoint_head = nn.Conv2d(middle, PER_POINT * len(self.names), 1)
        for head in (self.box_head, self.keypoint_head):
            nn.init.normal_(head.weight, std=0.01)
            head.bias = nn.Parameter(torch.zeros(head.out_channels))

    def forward(self, windows: Tensor, context: Tensor) -> Placement:
        """Place the instrument in (N, 5, S, S) windows, given (N, C, S/4, S/4) `context`."""
        unshuffle, first, block, *rest = self.features
        *second, pool = block.children()
        dtype = self.box_head.weight.dtype
        fine = torch.cat([first(unshuffle(windows.to(dtype))), context.to(dtype)], 1)
        for layer in second:
            fine = layer(fine)
        coarse = pool(fine)
        for layer in rest:
            coarse = layer(coarse)
        boxes, logits = vote(self.box_head(coarse), points=2)
        fused = self.fuse(fine + F.interpolate(self.lateral(coarse), scale_factor=2.0))
        points = self._points(self.keypoint_head(fused).float())
        return Placement(boxes, logits[:, 0], tools=logits[:, 1:], **points)

    def _points(self, raw: Tensor) -> dict[str, Tensor]:
        cells = cell_centres(raw).flatten(1)
        heat, dx, dy, seen, doubt = raw.flatten(2).unflatten(1, (-1, PER_POINT)).unbind(2)
        votes = 0.25 * torch.stack([dx, dy], 2) + cells
        # Squaring the chances keeps a faint second peak from pulling the point aside.
        weights = (2 * heat).softmax(2)
        points = dict(zip(self.names, (votes * weights[:, :, None]).sum(3).unbind(1), strict=True))
        weights, chances = weights.detach(), heat.detach().softmax(2)
        visibility = 2 * (seen * chances).sum(2)
        if {'tip', 'jaw1', 'jaw2'} <= set(points):
            # The tip's own estimate and the jaws' midpoint meet halfway, if both jaws are seen.
            trust = 0.5 * visibility[:, self.names.index('tip'), None].detach().sigmoid()
            middle = (points['jaw1'] + points['jaw2']) / 2
            shift = trust * (points['tip'] - middle)
            points |= {name: points[name] + shift for name in ('jaw1', 'jaw2')}
            points['tip'] = middle + shift
        placed = torch.stack(list(points.values()), 1)
        scatter = ((votes - placed[..., None]).detach().square().sum(2) * chances).sum(2)
        sigmas = (scatter + 4e-4).sqrt() * (doubt * weights).sum(2).clamp(-3, 3).exp()
        if 'shaft' in points:  # Only its direction counts, so its offsets are from the wrist.
            index = self.names.index('shaft')
            along = ((votes[:, index] - cells) * weights[:, index, None]).sum(2)
            points['shaft'] = points['wrist'].detach() + along
            placed = torch.stack(list(points.values()), 1)
        return {
            'keypoints': placed,
            'sigmas': sigmas,
            'visibility': visibility,
            'heat': heat,
            'votes': votes,
        }


def fuse(whole: Placement, jaws: Placement) -> Placement:
    """Join the box net's answer with the jaw net's, whose points are the first of its own.

    Each counts by how sure it is of the tip, and what they disagree by adds to the sigmas.
    """
    count = jaws.keypoints.shape[1]
    points, variances = whole.keypoints[:, :count], whole.sigmas[:, :count].square()
    shares = variances / (variances + jaws.sigmas.square() / JAW_WEIGHT)
    # The jaws share the tip's weight, which keeps it midway between them.
    shares = torch.cat([shares[:, :1].expand(-1, 3), shares[:, 3:]], 1)
    step = jaws.keypoints - points
    variances = variances + shares * (jaws.sigmas.square() - variances)
    own = {
        'keypoints': points + shares[..., None] * step,
        'sigmas': (variances + shares * (1 - shares) * step.square().sum(2)).sqrt(),
        'visibility': (whole.visibility[:, :count] + jaws.visibility) / 2,
    }
    fields = {n: torch.cat([first, getattr(whole, n)[:, count:]], 1) for n, first in own.items()}
    return whole._replace(tools=(whole.tools + jaws.tools) / 2, **fields)
