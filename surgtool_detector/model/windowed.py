"""The cascade of `fast` and `large`: the box net runs on a window around each heatmap peak.

With a skeleton, the jaw net then takes a closer look at the jaws that the box net found.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from surgtool_detector.model.box_net import WINDOW, Placement, WindowVgg
from surgtool_detector.model.cascade import Cascade, Maps, normalise
from surgtool_detector.model.hourglass import Hourglass, heatmap_head
from surgtool_detector.model.info import JAW_POINTS, ModelInfo
from surgtool_detector.model.keypoint_net import SkeletonVgg, fuse
from surgtool_detector.model.ops import cell_centres, find_peaks, nms
from surgtool_detector.model.records import Candidates, Predictions
from surgtool_detector.model.visibility import seen_points
from surgtool_detector.model.windows import (
    box_windows,
    jaw_windows,
    sample,
    sample_smoothly,
    side_of,
    to_picture,
)

Chosen = Tensor | slice
ALL = slice(None)
Images = tuple[Tensor, Tensor]
"""A batch at `input_size`, and at `hourglass_size`."""
SCORE_MARGIN = 0.05
"""With a skeleton, a score stays this far under its peak's root, as all but perfect fits do anyway.

The many peaks that only a perfect fit would lift over a threshold then need no box net.
"""


class DenseMaps(NamedTuple):
    """The hourglass's answer, each (B, channels, h, w)."""

    logits: Tensor
    """One heatmap for each class, before its sigmoid."""
    boxes: Tensor
    """The box that each cell sees."""
    features: Tensor


class WindowedCascade(Cascade):
    """Several instruments per class. A subclass gives the hourglass's layers."""

    def __init__(
        self,
        info: ModelInfo,
        layers: tuple[Sequence[nn.Module], Sequence[nn.Module], Sequence[nn.Module]],
        channels: int,
    ) -> None:
        """`layers` are the hourglass's `down`, `skips` and `up`, which end in `channels`."""
        super().__init__(info)
        self.hourglass = Hourglass(*layers, head=heatmap_head(channels, len(info.classes), 4))
        self._margin = SCORE_MARGIN * info.traits.skeleton
        if info.traits.skeleton:
            self.box_net = SkeletonVgg(info.width, channels, info.keypoints)
            if info.has_jaws:
                self.jaw_net = SkeletonVgg(info.width, channels, JAW_POINTS)
            # Only training reads this: it makes the features tell an instrument's parts apart.
            self.part_head = heatmap_head(channels, max(1, len(info.keypoints)))
        else:
            self.box_net = WindowVgg(info.width)

    def encode(self, small: Tensor) -> Tensor:
        """Map images of `hourglass_size` to the hourglass's input. This part never trains."""
        return normalise(small)

    def dense(self, encoded: Tensor) -> DenseMaps:
        """Run the hourglass."""
        features = self.hourglass.features(encoded)
        logits, sides = self.hourglass.head(features).float().split([len(self.info.classes), 4], 1)
        outwards = 0.16 * (torch.arange(4, device=sides.device)[:, None, None] // 2 - 0.5)
        boxes = cell_centres(logits).repeat(2, 1, 1) + outwards * sides.clamp(-4, 3).exp()
        return DenseMaps(logits, boxes, features.float())

    def place(
        self, images: Images, maps: Maps, labels: Tensor, windows: Tensor, chosen: Chosen = ALL
    ) -> Placement:
        """Run the box net in (B, N) windows on instruments of `labels`.

        The answers are for the `chosen` of all B * N, in fractions of the picture.
        """
        return self._look(self.box_net, WINDOW, images, maps, labels, windows, chosen)

    def place_jaws(
        self, images: Images, maps: Maps, labels: Tensor, windows: Tensor, chosen: Chosen = ALL
    ) -> Placement:
        """As `place`, with the jaw net. Its points are `JAW_POINTS`, and its boxes mean nothing."""
        side = self.info.traits.jaw_window
        return self._look(self.jaw_net, side, images, maps, labels, windows, chosen)

    def locate(self, small: Tensor) -> tuple[Maps, Candidates]:
        logits, boxes, features = self.dense(self.encode(small))
        heatmaps = logits.sigmoid()
        maps = (heatmaps, features) if self.info.traits.skeleton else (heatmaps,)
        peaks = Candidates(*(field[0] for field in find_peaks(heatmaps, boxes)))
        return maps, peaks._replace(scores=(peaks.scores - self._margin).clamp(min=0))

    def refine(
        self, image: Tensor, small: Tensor, maps: Maps, candidates: Candidates
    ) -> Predictions:
        (bounds, labels, coarse), size = candidates, self.info.input_size
        placed = self.place((image, small), maps, labels[None], box_windows(coarse, size)[None])
        if self.info.has_jaws:
            windows = jaw_windows(placed.keypoints[:, : len(JAW_POINTS)], placed.boxes, size)
            jaws = self.place_jaws((image, small), maps, labels[None], windows[None])
            placed = fuse(placed, jaws)
        scores = ((bounds + self._margin) * placed.quality.sigmoid().sqrt()).minimum(bounds)
        boxes = placed.boxes.clamp(0, 1)
        if not self.info.traits.skeleton:
            tips = placed.keypoints.clamp(0, 1) if self.info.keypoints else None
            return Predictions(scores, labels, boxes, tips)
        found = Predictions(scores, labels, boxes)
        if self.info.tools:
            found = found._replace(tools=placed.tools.softmax(1))
        if self.info.keypoints:
            sigmas, visibility = placed.sigmas, placed.visibility.sigmoid()
            seen = seen_points(placed.keypoints, sigmas, visibility, self.info)
            found = found._replace(
                keypoints=placed.keypoints, sigmas=sigmas, visibility=visibility, seen=seen
            )
        return found

    def suppress(self, scores: Tensor, labels: Tensor, boxes: Tensor) -> Tensor:
        rank = torch.ones_like(scores).cumsum(0)
        priority = scores - 1e-6 * rank if self.info.traits.skeleton else -rank
        return scores * nms(boxes, labels, priority)

    def _look(
        self,
        net: nn.Module,
        side: int,
        images: Images,
        maps: Maps,
        labels: Tensor,
        windows: Tensor,
        chosen: Chosen,
    ) -> Placement:
        if self.info.traits.skeleton:
            pixels = sample_smoothly(*images, windows, side)
        else:
            pixels = sample(images[0], windows, side)
        heat = sample(maps[0], windows, side)
        # The net sees "this class" and "the others", so it serves any set of classes.
        mine = labels[:, None] == torch.arange(heat.shape[1], device=labels.device)[:, None]
        own = (heat * mine[..., None, None]).sum(1, keepdim=True)
        stack = torch.cat([normalise(pixels), own, heat.sum(1, keepdim=True) - own], 1)
        inputs = stack, *(sample(each, windows, side // 4) for each in maps[1:])
        placed = net(*(each.transpose(1, 2).flatten(0, 1)[chosen] for each in inputs))
        sides, windows = side_of(windows).flatten()[chosen, None], windows.flatten(0, 1)[chosen]
        return placed._replace(
            boxes=to_picture(placed.boxes.unflatten(1, (2, 2)), windows).flatten(1),
            keypoints=to_picture(placed.keypoints, windows),
            sigmas=None if placed.sigmas is None else placed.sigmas * sides,
        )
