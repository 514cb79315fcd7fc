"""Putting a weights file's tensors into exported networks, in int8 where it has ranges for that."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from surgtool_detector.engines import WEIGHTS_PREFIX
from surgtool_detector.engines.openvino_import import openvino
from surgtool_detector.model.info import Limit, Ranges
from surgtool_detector.model.tensors import read_tensors

KERNEL_LIMIT = 63
"""Kernels keep to 7 bits: without VNNI, a processor's sums of 8-bit products can overflow."""


def fill_in(networks: Sequence[Any], weights: Path, ranges: Ranges) -> None:
    """Turn the inputs that stand for the tensors in `weights` into constants."""
    slots = [
        (network, parameter, parameter.friendly_name.removeprefix(WEIGHTS_PREFIX))
        for network in networks
        for parameter in network.get_parameters()
        if parameter.friendly_name.startswith(WEIGHTS_PREFIX)
    ]
    tensors = read_tensors(weights, {name: parameter.shape for _, parameter, name in slots})
    spans = {f'{layer}.weight': span for layer, *span in ranges}
    for network, parameter, name in slots:
        if name in spans and parameter.output(0).get_target_inputs():  # Each step uses only some.
            value = _int8(parameter, tensors[name], *spans[name])
        else:
            value = openvino.op.Constant(tensors[name])
        parameter.output(0).replace(value.output(0))
        network.remove_parameter(parameter)


def _user(source: Any, kind: str) -> Any:
    """Return a node of this `kind` that reads the output `source`, if there is one."""
    users = (user.get_node() for user in source.get_target_inputs())
    return next((node for node in users if node.get_type_name() == kind), None)


def _int8(parameter: Any, kernels: np.ndarray, low: Limit, high: Limit) -> Any:
    """Quantise the input of `parameter`'s convolution, and return its kernels as scaled integers.

    Each channel spreads over all 256 levels, and the kernels undo that. With one range for all,
    the weak channels' rounding would add to the points' jitter.
    """
    reach = np.maximum(high, np.negative(low), dtype=np.float32).reshape(1, -1, 1, 1)
    if convolution := _user(parameter.output(0), 'Convolution'):
        kernels = kernels * reach
    else:  # A depthwise one.
        convolution = _user(_user(parameter.output(0), 'Reshape').output(0), 'GroupConvolution')
        kernels = kernels * reach.swapaxes(0, 1)
    # With 0 at a fixed level, no kernel has to subtract a zero point.
    lowest = np.float32(-128 / 127 if np.min(low) < 0 else 0)
    source = convolution.input_value(0)
    limits = lowest * reach, reach, lowest, np.float32(1)
    shared = _user(source, 'FakeQuantize')
    quantised = shared or openvino.opset13.fake_quantize(source, *limits, 256)
    convolution.input(0).replace_source_output(quantised.output(0))
    scales = np.abs(kernels).max((1, 2, 3), keepdims=True).clip(1e-9) / KERNEL_LIMIT
    integers = openvino.op.Constant(rounded(kernels / scales).astype(np.int8))
    return openvino.opset13.multiply(openvino.opset13.convert(integers, 'f32'), scales)


def rounded(kernels: np.ndarray) -> np.ndarray:
    """Round (outputs, inputs, h, w) so that each filter's sum, and each output's, stays true.

    Neighbouring activations are alike and mostly positive, so plain rounding's errors would add up.
    """
    whole = kernels.round()
    for rows in (len(kernels) * kernels.shape[1], len(kernels)):
        errors = (kernels - whole).reshape(rows, -1)
        owed = errors.sum(1, keepdims=True).round()
        # Round the other way those that this moves least.
        gains = np.sign(owed) * errors
        least = np.take_along_axis(np.sort(gains), -np.abs(owed).astype(int), 1)
        whole += (np.sign(owed) * (gains >= least)).reshape(whole.shape)
    return whole.clip(-KERNEL_LIMIT, KERNEL_LIMIT)
