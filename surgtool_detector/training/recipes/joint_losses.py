"""The losses of a windowed cascade. Every shape is fixed, so a GPU never has to wait."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from surgtool_detector.core.records import KEYPOINTS
from surgtool_detector.model.box_net import Placement
from surgtool_detector.model.cascade import Maps, stretch, to_float
from surgtool_detector.model.info import JAW_POINTS
from surgtool_detector.model.ops import box_iou, cell_centres, find_peaks, giou_loss, weighted_mean
from surgtool_detector.model.windowed import WindowedCascade
from surgtool_detector.model.windows import box_windows, jaw_windows, pixels_of
from surgtool_detector.training.recipes import one_hot
from surgtool_detector.training.recipes.keypoint_losses import (
    focal_loss,
    keypoint_losses,
    part_loss,
)
from surgtool_detector.training.targets import Targets

TARGET_SIGMA = 0.17
"""A heatmap target's standard deviation, over its box's side."""
FALSE_POSITIVE_WEIGHT = 4.0
"""How much more a picture or a window counts if it has nothing to find."""
WINDOWS = 4
"""The most windows of one picture that the box net trains on."""
MEAN_WINDOWS = 2.5
"""How many a picture has on average: the rest would mostly be of bare background."""


def joint_losses(
    model: WindowedCascade, encode: Callable[[Tensor], Tensor], pictures: Tensor, targets: Targets
) -> dict[str, Tensor]:
    """Return the losses of both stages, which train together. `encode` does as the model's."""
    images, info = to_float(pictures), model.info
    small = stretch(images, info.hourglass_size)
    logits, boxes, features = model.dense(encode(small))
    heatmaps = logits.detach().sigmoid()
    labels, coarse, chosen = _proposals(heatmaps, boxes.detach(), targets)
    maps = _displaced((heatmaps, features) if info.traits.skeleton else (heatmaps,))
    windows, pixels = box_windows(coarse, info.input_size), pixels_of(info.input_size, images)
    placed = model.place((images, small), maps, labels, windows, chosen)

    same_class = labels[:, :, None] == targets.labels[:, None]
    overlap, owner = (box_iou(coarse[:, :, None], targets.boxes[:, None]) * same_class).max(2)
    picture, overlap, owner = chosen // WINDOWS, overlap.flatten()[chosen], owner.flatten()[chosen]
    truth, matched = targets.select((picture, owner)), overlap > 0.25
    twins = matched[:, None] & matched & (owner[:, None] == owner) & (picture[:, None] == picture)
    losses = _hourglass_losses(logits, boxes, targets) | _box_losses(placed, truth, overlap, twins)
    looks = [(placed, windows, info.keypoints)]
    if info.has_jaws:
        points = _jittered(placed.keypoints[:, : len(JAW_POINTS)].detach(), placed.boxes.detach())
        close = jaw_windows(points, placed.boxes.detach(), info.input_size)
        close = windows.flatten(0, 1).index_copy(0, chosen, close).view_as(windows)
        jaws = model.place_jaws((images, small), maps, labels, close, chosen)
        looks.append((jaws, close, JAW_POINTS))
    if info.tools:
        wrong = [_tool_loss(answer.tools, truth, matched) for answer, *_ in looks]
        losses['tool'] = 0.6 * torch.stack(wrong).sum()
    if info.keypoints and info.traits.skeleton:
        losses['parts'] = 3 * part_loss(model.part_head(features).float(), targets, info.keypoints)
        for prefix, (answer, where, names) in zip(('', 'jaw_'), looks, strict=False):
            own = keypoint_losses(
                answer, truth, matched, where.flatten(0, 1)[chosen], names, pixels
            )
            losses |= {prefix + name: (0.6 if prefix else 1) * loss for name, loss in own.items()}
    elif info.keypoints:
        tip = KEYPOINTS.index('tip')
        error = (placed.keypoints[:, 0] - truth.keypoints[:, tip].nan_to_num()).abs().mean(1)
        losses['points'] = 2 * weighted_mean(
            error / _side(truth), matched & (truth.visibility[:, tip] == 1)
        )
    return losses


def gaussian_targets(targets: Targets, like: Tensor) -> Tensor:
    """Return a Gaussian on each box's centre, (B, M, h, w) as `like`; all 0 for padding."""
    (low, high), cells = targets.boxes.chunk(2, -1), cell_centres(like)
    sigma = torch.maximum(TARGET_SIGMA * (high - low), 2 * cells[:, 0, 0])  # At least one cell.
    away = (cells - (low + high)[..., None, None] / 2) / sigma[..., None, None]
    return (-0.5 * away.square().sum(2)).exp() * (targets.labels >= 0)[..., None, None]


def _hourglass_losses(logits: Tensor, boxes: Tensor, targets: Targets) -> dict[str, Tensor]:
    each = gaussian_targets(targets, logits)
    target = (each[:, :, None] * one_hot(targets, logits.shape[1])[..., None, None]).amax(1)
    focal = focal_loss(logits, target).sum((1, 2, 3))
    emphasis = torch.where((targets.labels >= 0).any(1), 1, FALSE_POSITIVE_WEIGHT)
    heat = (focal * emphasis).sum() / target.sum().clamp(min=50)

    nearness, owner = each.flatten(2).max(1)
    truth = targets.boxes.take_along_dim(owner[..., None], 1)
    # Each instrument counts the same, whatever its size.
    weight = nearness.square() / each.square().sum((2, 3)).clamp(min=1e-6).gather(1, owner)
    return {
        'heat': 6 * heat,
        'coarse': weighted_mean(giou_loss(boxes.flatten(2).mT, truth), weight),
    }


def _proposals(heatmaps: Tensor, boxes: Tensor, targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """Draw labels (B, WINDOWS) and boxes from the hourglass's own peaks and jittered targets.

    Also return which of all those to train on.
    """
    peaks = find_peaks(heatmaps, boxes)
    size = (targets.boxes[..., 2:] - targets.boxes[..., :2]).repeat(1, 1, 2)
    jittered = targets.boxes + 0.12 * size * torch.randn_like(size)
    priority = torch.cat([peaks.scores, 0.7 * (targets.labels >= 0)], 1)
    priority, best = (priority * (0.3 + torch.rand_like(priority))).topk(WINDOWS)
    return (
        torch.cat([peaks.labels, targets.labels], 1).gather(1, best),
        torch.cat([peaks.boxes, jittered], 1).take_along_dim(best[..., None], 1),
        priority.flatten().topk(round(MEAN_WINDOWS * len(priority))).indices,
    )


def _displaced(maps: Maps) -> Maps:
    """Move the maps by a cell at times: on a new rig they are less exact than on these frames."""
    shifts = (0.6 * torch.randn(2)).round().clamp(-1, 1).int().tolist()
    return tuple(each.roll(shifts, (2, 3)) for each in maps)


def _jittered(points: Tensor, boxes: Tensor) -> Tensor:
    """Move (N, P, 2) points together and apart, as the box net errs on rigs that it never saw."""
    noise = torch.randn_like(points[:, :1]) + 0.7 * torch.randn_like(points)
    reach = 0.08 * torch.rand_like(boxes[:, 0]) * (boxes[:, 2:] - boxes[:, :2]).mean(1)
    return points + noise * reach[:, None, None]


def _tool_loss(logits: Tensor, truth: Targets, matched: Tensor) -> Tensor:
    wrong = F.cross_entropy(
        logits, truth.tools.clamp(min=0), reduction='none', label_smoothing=0.05
    )
    return weighted_mean(wrong, matched & (truth.tools >= 0))


def _side(truth: Targets) -> Tensor:
    return (truth.boxes[:, 2:] - truth.boxes[:, :2]).mean(1)


def _box_losses(
    placed: Placement, truth: Targets, overlap: Tensor, twins: Tensor
) -> dict[str, Tensor]:
    side = _side(truth)
    box = giou_loss(placed.boxes, truth.boxes) + (placed.boxes - truth.boxes).abs().mean(1) / side
    fit = box_iou(placed.boxes.detach(), truth.boxes) * (overlap > 0)
    emphasis = torch.where(overlap > 0, 1, FALSE_POSITIVE_WEIGHT)
    # Labels are too loose to punish jitter, so the windows on one instrument must agree.
    points = torch.cat([placed.boxes, placed.keypoints[:, 0]], 1)
    return {
        'steady': weighted_mean((points[:, None] - points).abs().mean(2) / side, twins),
        'box': 2 * weighted_mean(box, overlap > 0.25),
        'quality': F.binary_cross_entropy_with_logits(placed.quality, fit, emphasis),
    }
