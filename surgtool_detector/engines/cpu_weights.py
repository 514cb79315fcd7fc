"""Putting a weights file's tensors into exported networks, in int8 where it has ranges for that."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from surgtool_detector.engines import WEIGHTS_PREFIX
from surgtool_detector.engines.openvino_import import openvino
from surgtool_detector.model.info import Ranges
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
        if name in spans:
            for user in parameter.output(0).get_target_inputs():
                _quantise_input(user.get_node(), *spans[name])
        value = _int8(tensors[name]) if name in spans else openvino.op.Constant(tensors[name])
        parameter.output(0).replace(value.output(0))
        network.remove_parameter(parameter)


def _int8(kernels: np.ndarray) -> Any:
    """Return a node that gives `kernels` as integers times a scale for each."""
    scales = np.abs(kernels).max((1, 2, 3), keepdims=True).clip(1e-9) / KERNEL_LIMIT
    integers = openvino.op.Constant((kernels / scales).round().astype(np.int8))
    return openvino.opset13.multiply(openvino.opset13.convert(integers, 'f32'), scales)


def _quantise_input(convolution: Any, low: float, high: float) -> None:
    if convolution.get_type_name() == 'Reshape':  # A grouped convolution's kernels come this way.
        (user,) = convolution.output(0).get_target_inputs()
        convolution = user.get_node()
    if low < 0:  # With 0 at a fixed level, no kernel has to subtract a zero point.
        high = max(high, -low)
        low = -high * 128 / 127
    source = convolution.input_value(0)
    users = [user.get_node() for user in source.get_target_inputs()]
    quantised = next((node for node in users if node.get_type_name() == 'FakeQuantize'), None)
    limits = [np.float32(limit) for limit in (low, high) * 2]
    quantised = quantised or openvino.opset13.fake_quantize(source, *limits, 256)
    convolution.input(0).replace_source_output(quantised.output(0))
