"""The optimiser of a full run."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from surgtool_detector.model.blocks import conv
from surgtool_detector.training.muon import Muon, hidden_kernels, orthogonalised


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(1, 24), st.booleans(), st.floats(1e-4, 1e3))
def test_a_step_is_as_long_in_weak_directions_as_in_strong_ones(seed, rows, tall, scale):
    torch.manual_seed(seed)
    gradient = scale * torch.randn(rows, 64) * torch.logspace(0, -1, rows)[:, None]
    gradient = gradient.T if tall else gradient
    step = orthogonalised(gradient).float()
    assert ((torch.linalg.svdvals(step) - 1).abs() < 0.4).all()
    assert (step * gradient).sum() > 0


def test_hidden_kernels_and_heads_both_learn():
    torch.manual_seed(0)
    net = nn.Sequential(conv(3, 8), nn.Conv2d(8, 8, 3, groups=8, bias=False), nn.Conv2d(8, 1, 1))
    assert [kernel.shape for kernel in hidden_kernels(net)] == [(8, 3, 3, 3)]
    optimiser = Muon(
        [{'params': [p], 'muon': p in hidden_kernels(net)} for p in net.parameters()], lr=0.02
    )
    before, pictures = [p.clone() for p in net.parameters()], torch.randn(8, 3, 10, 10)
    for _ in range(100):
        loss = (net(pictures) - pictures[:, :1, 1:-1, 1:-1]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    assert loss < 0.1
    assert not any(map(torch.equal, before, net.parameters()))
