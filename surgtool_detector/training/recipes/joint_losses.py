"""The losses of a windowed cascade. Every shape is fixed, so a GPU never has to wait."""

import torch
import torch.nn.functional as F
from torch import Tensor

from surgtool_detector.model.box_net import Placement
from surgtool_detector.model.cascade import stretch, to_float
from surgtool_detector.model.fast import FastCascade
from surgtool_detector.model.ops import box_iou, cell_centres, find_peaks, giou_loss
from surgtool_detector.training.recipes import one_hot
from surgtool_detector.training.targets import Targets

TARGET_SIGMA = 0.17
"""A heatmap target's standard deviation, over its box's side."""
WINDOWS = 4
"""How many windows of each picture the box net trains on."""


def joint_losses(model: FastCascade, pictures: Tensor, targets: Targets) -> dict[str, Tensor]:
    """Return the losses of both stages, which train together."""
    images = to_float(pictures)
    logits, boxes = model.dense(stretch(images, model.info.hourglass_size))
    heatmaps = logits.detach().sigmoid()
    labels, coarse = _proposals(heatmaps, boxes.detach(), targets)
    placed = model.place(images, heatmaps, labels, coarse)
    return _hourglass_losses(logits, boxes, targets) | _box_losses(placed, labels, coarse, targets)


def gaussian_targets(targets: Targets, like: Tensor) -> Tensor:
    """Return a Gaussian on each box's centre, (B, M, h, w) as `like`; all 0 for padding."""
    (low, high), cells = targets.boxes.chunk(2, -1), cell_centres(like)
    sigma = torch.maximum(TARGET_SIGMA * (high - low), 2 * cells[:, 0, 0])  # At least one cell.
    away = (cells - (low + high)[..., None, None] / 2) / sigma[..., None, None]
    return (-0.5 * away.square().sum(2)).exp() * (targets.labels >= 0)[..., None, None]


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _hourglass_losses(logits: Tensor, boxes: Tensor, targets: Targets) -> dict[str, Tensor]:
    each = gaussian_targets(targets, logits)
    target = (each[:, :, None] * one_hot(targets, logits.shape[1])[..., None, None]).amax(1)
    entropy = F.binary_cross_entropy_with_logits(logits, target, reduction='none')
    heat = (entropy * (logits.sigmoid() - target).square()).sum() / target.sum().clamp(min=50)

    nearness, owner = each.flatten(2).max(1)
    truth = targets.boxes.take_along_dim(owner[..., None], 1)
    # Each instrument counts the same, whatever its size.
    weight = nearness.square() / each.square().sum((2, 3)).clamp(min=1e-6).gather(1, owner)
    return {'heat': 6 * heat, 'coarse': _mean(giou_loss(boxes.flatten(2).mT, truth), weight)}


def _proposals(heatmaps: Tensor, boxes: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Draw labels (B, WINDOWS) and boxes from the hourglass's own peaks and jittered targets."""
    peaks = find_peaks(heatmaps, boxes)
    size = (targets.boxes[..., 2:] - targets.boxes[..., :2]).repeat(1, 1, 2)
    jittered = targets.boxes + 0.12 * size * torch.randn_like(size)
    priority = torch.cat([peaks.scores, 0.8 * (targets.labels >= 0)], 1)
    chosen = (priority * (0.3 + torch.rand_like(priority))).topk(WINDOWS).indices
    return (
        torch.cat([peaks.labels, targets.labels], 1).gather(1, chosen),
        torch.cat([peaks.boxes, jittered], 1).take_along_dim(chosen[..., None], 1),
    )


def _box_losses(
    placed: Placement, labels: Tensor, coarse: Tensor, targets: Targets
) -> dict[str, Tensor]:
    same_class = labels[:, :, None] == targets.labels[:, None]
    overlap, owner = (box_iou(coarse[:, :, None], targets.boxes[:, None]) * same_class).max(2)
    picture = torch.arange(len(owner), device=owner.device).repeat_interleave(WINDOWS)
    overlap, owner = overlap.flatten(), owner.flatten()
    truth, matched = targets.select((picture, owner)), overlap > 0.25
    side = (truth.boxes[:, 2:] - truth.boxes[:, :2]).mean(1)
    box = giou_loss(placed.boxes, truth.boxes) + (placed.boxes - truth.boxes).abs().mean(1) / side
    tip, true_tip = placed.keypoints[:, 0], truth.keypoints[:, 0]
    error = (tip - true_tip.nan_to_num()).abs().mean(1) / side
    fit = box_iou(placed.boxes.detach(), truth.boxes) * (overlap > 0)
    # Labels are too loose to punish jitter, so the windows on one instrument must agree.
    twins = matched[:, None] & matched & (owner[:, None] == owner) & (picture[:, None] == picture)
    points = torch.cat([placed.boxes, tip], 1)
    return {
        'steady': _mean((points[:, None] - points).abs().mean(2) / side, twins),
        'box': _mean(box, matched),
        'tip': 2 * _mean(error, matched & true_tip[:, 0].isfinite()),
        'quality': 0.5 * F.binary_cross_entropy_with_logits(placed.quality, fit),
    }
