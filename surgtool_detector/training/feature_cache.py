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
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._offsets: dict[int, int] = {}
        self._blank = torch.empty(0)

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """Return `encode(images)`."""
        keys = [hash(image.byte().numpy().tobytes()) for image in images]
        if new := [index for index, key in enumerate(keys) if key not in self._offsets]:
            for index, features in zip(new, self._encode(images[new]), strict=True):
                self._blank = features.permute(1, 2, 0).half().contiguous()
                self._offsets[keys[index]] = self._file.tell()
                self._file.write(self._blank.numpy().data)
            self._file.flush()
        batch = self._blank.new_empty(len(keys), *self._blank.shape)
        for key, features in zip(keys, batch.numpy(), strict=True):
            os.preadv(self._file.fileno(), [features.data], self._offsets[key])
        return batch.float().permute(0, 3, 1, 2)
