"""Windows: their geometry, and what is sampled in them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from surgtool_detector.model import windows
from surgtool_detector.model.box_net import Placement
from surgtool_detector.model.keypoint_net import JAW_WEIGHT, fuse
from surgtool_detector.model.ops import cell_centres

SIZE = (512, 384)


@given(st.integers(0, 10**6))
def test_a_jaw_window_is_square_and_samples_where_it_says(seed):
    points = 0.45 + 0.1 * torch.rand(1, 4, 2, generator=torch.Generator().manual_seed(seed))
    window = windows.jaw_windows(points, torch.tensor([[0.4, 0.4, 0.6, 0.6]]), SIZE)
    along, across = window[0, 1:] * torch.tensor(SIZE)
    assert across.tolist() == pytest.approx([-along[1].item(), along[0].item()], abs=1e-3)
    local = windows.to_window(points, window)
    assert local[0, 0].tolist() == pytest.approx([windows.TIP_PLACE, 0.5], abs=1e-4)
    torch.testing.assert_close(windows.to_picture(local, window), points)
    sampled = windows.sample(cell_centres(torch.empty(96, 128))[None], window[None], 8)[:, :, 0]
    cells = windows.to_picture(cell_centres(sampled).flatten(1).T[None], window)
    torch.testing.assert_close(sampled.flatten(2).mT, cells)


def test_two_looks_that_disagree_give_a_wider_sigma_and_the_surer_counts_more():
    def look(x, sigma, count):
        points, ones = torch.tensor([x, 0.5]).repeat(1, count, 1), torch.ones(1, count)
        return Placement(torch.ones(1, 4), torch.ones(1), points, sigma * ones, ones, ones[:, :4])

    agreed = fuse(look(0.5, 0.01, 6), look(0.5, 0.01, 4))
    assert agreed.sigmas[0].tolist() == pytest.approx([0.01] * 6)
    apart = fuse(look(0.5, 0.02, 6), look(0.6, 0.01, 4))
    mean = np.average([0.5, 0.6], weights=[1 / 0.02**2, JAW_WEIGHT / 0.01**2])
    assert apart.keypoints[0, :, 0].tolist() == pytest.approx([mean] * 4 + [0.5] * 2)
    assert apart.sigmas[0, 0] > 0.025


def test_a_small_window_keeps_fine_stripes_and_a_large_one_does_not_alias_on_them():
    image = (torch.arange(512) % 2).float().expand(1, 3, 384, 512)
    small = torch.full((1, 3, 192, 256), 0.5)
    close = torch.tensor([[0.25, 0.25], [64 / 512, 0], [0, 64 / 384]])
    far = torch.tensor([[0.25, 0.25], [192 / 512, 0], [0, 192 / 384]])
    spreads = windows.sample_smoothly(image, small, torch.stack([close, far])[None], 64).std(
        (0, 1, 3, 4)
    )
    assert spreads[0] > 0.45
    assert spreads[1] < 0.01
