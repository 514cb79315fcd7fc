"""A frozen encoder's output for a fixed set of views, computed once each."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor


class FeatureCache:
    """Keeps features in a scratch file, in half precision, under a hash of their picture."""

    def __init__(self, encode: Callable[[Tensor], Tensor], folder: Path) -> None:
        self._encode = encode
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._offsets: dict[int, int] = {}
        self._blank = torch.empty(0)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """Return `encode(images)`."""
        features = torch.stack([self._features(image).float() for image in images])
        return features.permute(0, 3, 1, 2)

    def _features(self, image: Tensor) -> Tensor:
        key = hash(image.byte().numpy().tobytes())
        if key in self._offsets:
            features = torch.empty_like(self._blank)
            os.preadv(self._file.fileno(), [features.numpy().data], self._offsets[key])
            return features
        self._blank = self._encode(image[None])[0].permute(1, 2, 0).half().contiguous()
        self._offsets[key] = self._file.tell()
        self._blank.numpy().tofile(self._file)
        return self._blank
