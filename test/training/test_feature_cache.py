"""A frozen encoder runs once for each view."""

import torch

from surgtool_detector.training.feature_cache import FeatureCache


def test_features_come_back_without_running_the_encoder_again(tmp_path):
    calls = []

    def encode(images):
        calls.append(len(images))
        return images[:, :2, ::2, ::2] / 4

    images = torch.arange(3 * 3 * 4 * 6).view(3, 3, 4, 6).float()
    cache = FeatureCache(encode, tmp_path)
    cache(images[:2])
    torch.testing.assert_close(cache(images.flip(0)), images.flip(0)[:, :2, ::2, ::2] / 4)
    assert sum(calls) == 3
