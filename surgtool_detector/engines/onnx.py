"""The cascade as ONNX: in its two halves for the CPU engine, and whole for other runtimes."""

import logging
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from surgtool_detector.core.files import replacing
from surgtool_detector.core.geometry import Size
from surgtool_detector.model.cascade import Cascade, to_planes

OPSET = 18


class _Method(nn.Module):
    """Lets the exporter, which knows only `forward`, see another use of a model."""

    def __init__(self, model: Cascade, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(*inputs)


def export_halves(model: Cascade) -> tuple[bytes, bytes]:
    """Return `locate` and `refine`, for any number of candidates.

    `locate` takes an 8-bit picture, and `refine` 8-bit planes, which OpenCV is quicker to make.
    """
    small = _blank(model.info.hourglass_size)[None]
    picture = _blank(model.info.input_size)[None].permute(0, 3, 1, 2).contiguous()
    locate = _Method(model, lambda pixels: model.locate(to_planes(pixels)))
    refine = _Method(model, lambda planes, *found: model.refine(planes.float(), *found))
    with torch.no_grad():
        heatmaps, candidates = locate(small)
    # The exporter takes a size of 1 for fixed, so show it at least two candidates.
    inputs = (picture, heatmaps, candidates.repeat(2, 1))
    free = ((None, None, {0: torch.export.Dim.DYNAMIC}),)
    return (
        to_onnx(locate, (small,), ['small'], ['heatmaps', 'candidates']).SerializeToString(),
        to_onnx(
            refine, inputs, ['picture', 'heatmaps', 'candidates'], ['rows'], free
        ).SerializeToString(),
    )


def export_cascade(model: Cascade, size: Size, path: Path) -> None:
    """Write the whole cascade for frames of `size`, with fixed shapes and boxes in pixels."""

    def detect(frame: Tensor) -> tuple[Tensor, ...]:
        rows, heatmaps = model(frame)
        pixels = rows[:, 2:] * rows.new_tensor(size * 3)
        tips = [pixels[:, 4:]] * model.info.has_tips
        return rows[:, 0], rows[:, 1].long(), pixels[:, :4], *tips, heatmaps

    outputs = ['scores', 'classes', 'boxes', *['tips'] * model.info.has_tips, 'heatmaps']
    proto = to_onnx(_Method(model, detect), (_blank(size),), ['frame'], outputs)
    onnx.helper.set_model_props(proto, model.info.to_metadata())
    with replacing(path) as scratch:
        scratch.write_bytes(proto.SerializeToString())


def _blank(size: Size) -> Tensor:
    return torch.zeros(size[1], size[0], 3, dtype=torch.uint8)


def to_onnx(
    module: nn.Module,
    example: tuple[Tensor, ...],
    inputs: Sequence[str],
    outputs: Sequence[str],
    free: Any = None,
) -> onnx.ModelProto:
    """Export quietly. `free` is the exporter's `dynamic_shapes`."""
    for name in ('torch.onnx', 'onnxscript', 'onnx_ir'):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', FutureWarning)  # Raised by torch about its own calls.
        program = torch.onnx.export(
            module.eval(),
            example,
            input_names=inputs,
            output_names=outputs,
            dynamic_shapes=free,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:  # Stack traces, with this machine's paths.
        del node.metadata_props[:]
    return proto
