"""The parts of `--preset paper --quick`."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import default_collate

from surgtool_detector import Detection
from surgtool_detector.model.box_net import FrameVgg
from surgtool_detector.training.augment.geometric import cropped
from surgtool_detector.training.narrow_layers import pack_narrow_layers
from surgtool_detector.training.recipes.two_step.echoes import shifted
from surgtool_detector.training.recipes.two_step.head_start import FRONT, give_head_start
from surgtool_detector.training.targets import Targets

seeded = settings(derandomize=True, max_examples=25, deadline=None)


def targets_of(box):
    return Targets.of([Detection('a', box)], 'a', (1, 1))


@seeded
@given(st.integers(1, 9), st.integers(1, 17), st.sampled_from([1, 3]), st.integers(1, 12))
def test_packed_layers_give_the_plain_answers_and_gradients(inputs, outputs, kernel, width):
    torch.manual_seed(0)
    plain = nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2), nn.BatchNorm2d(outputs), nn.ReLU()
    )
    features = torch.randn(2, inputs, 3, width)
    plain(features)
    packed = copy.deepcopy(plain.eval())
    pack_narrow_layers(packed)
    results = [net(features) for net in (plain, packed)]
    torch.testing.assert_close(*results)
    sum(results).square().mean().backward()
    torch.testing.assert_close(*([p.grad for p in net.parameters()] for net in (plain, packed)))


def test_a_packed_batchnorm_learns_the_plain_statistics():
    torch.manual_seed(0)
    plain, packed = nn.BatchNorm2d(4), nn.BatchNorm2d(4)
    pack_narrow_layers(packed)
    features = (torch.randn(8, 4, 64, 64) + 1) * torch.arange(1, 5)[:, None, None]
    torch.testing.assert_close(packed(features), plain(features), atol=0.2, rtol=0)
    for name in ('running_mean', 'running_var'):
        torch.testing.assert_close(getattr(packed, name), getattr(plain, name), atol=0.01, rtol=0)


@seeded
@given(st.integers(0, 1000))
def test_a_crop_lies_within_its_view_at_the_same_scale(seed):
    view, extent = np.array([[1.0, 0, 0], [0, 1, 0]]), np.array([0.3, 0.5])
    part = cropped(view, extent, targets_of((0.8, 0.1, 0.9, 0.2)), np.random.default_rng(seed))
    np.testing.assert_allclose(part[:, :2], np.diag(1 / extent))
    assert (part[:, 2] <= 0).all()
    assert (part.sum(1) >= 1 - 1e-9).all()


@seeded
@given(st.integers(0, 1000), st.integers(0, 17), st.integers(0, 12))
def test_an_echo_moves_features_and_boxes_together_and_loses_neither(seed, x, y):
    features = torch.zeros(15, 20, 1)
    features[y : y + 3, x : x + 3] = 1
    box = x / 20, y / 15, (x + 3) / 20, (y + 3) / 15
    targets = default_collate([targets_of(box).padded(2)]).select(0)
    features, targets = shifted(features, targets, np.random.default_rng(seed))
    x1, y1, x2, y2 = (targets.boxes[0] * torch.tensor([20, 15] * 2)).round().int()
    assert features[y1:y2, x1:x2].sum() == features.sum() == 9


def test_with_a_head_start_the_vggs_front_keeps_a_discs_centre_and_ignores_the_picture():
    torch.manual_seed(0)
    vgg = FrameVgg(2, (320, 240), 0.03).eval()
    give_head_start(vgg)
    stack = torch.cat([torch.randn(3, 3, 240, 320), torch.zeros(3, 2, 240, 320)], 1)
    for each, left in zip(stack, (100, 104, 108), strict=True):
        each[3, 100:120, left : left + 20] = 1
    features = vgg.features[:FRONT](stack).detach()
    assert not features[:, 1].any()
    profile = features[:, 0].sum(1)
    centres = 16 * (profile * torch.arange(20)).sum(1) / profile.sum(1)
    assert centres.diff().tolist() == pytest.approx([4, 4], abs=1.5)
