"""A copy of the cascade with less to do: BatchNorm folded away, and layers in half precision."""

import copy
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval, fuse_linear_bn_eval

from surgtool_detector.model.cascade import Cascade


def folded(model: Cascade, dtype: torch.dtype) -> Cascade:
    """Return the copy. Only the layers take `dtype`: coordinates need all of float32."""
    model = copy.deepcopy(model).eval().requires_grad_(False)
    for parent in list(model.modules()):
        for (name, layer), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(layer, norm))
            elif isinstance(layer, nn.Linear) and isinstance(norm, nn.BatchNorm1d):
                setattr(parent, name, fuse_linear_bn_eval(layer, norm))
            else:
                continue
            # timm's BatchNorm layers hold their activation.
            setattr(parent, norm_name, getattr(norm, 'act', nn.Identity()))
    getattr(model, 'encoder', nn.Identity()).to(dtype)
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear | nn.BatchNorm2d):
            module.to(dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model
