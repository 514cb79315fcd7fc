"""The cascade as ONNX: in its three steps for the CPU engine, and whole for other runtimes."""

import logging
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from surgtool_detector.core.files import replacing
from surgtool_detector.core.geometry import Size
from surgtool_detector.engines import WEIGHTS_PREFIX
from surgtool_detector.model.cascade import Cascade, to_float
from surgtool_detector.model.records import Candidates

OPSET = 18
Call = Callable[..., dict[str, Tensor]]


class _Method(nn.Module):
    """Lets the exporter, which knows only `forward`, see another use of a model."""

    def __init__(self, model: nn.Module, call: Call) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(*inputs)


def export_steps(model: Cascade) -> tuple[bytes, ...]:
    """Return `locate`, `refine` for any number of candidates, and `suppress` for all of them.

    `locate` takes an 8-bit picture, and `refine` 8-bit planes, which OpenCV makes quicker.
    Between them go the maps, with their channels last, as convolutions leave them.
    After those come the weights file's tensors, as inputs named `WEIGHTS_PREFIX` and their name.
    """

    def locate(pixels: Tensor) -> dict[str, Tensor]:
        maps, candidates = model.locate(to_float(pixels))
        named = {f'maps_{index}': each.permute(0, 2, 3, 1) for index, each in enumerate(maps)}
        return named | {f'candidate_{n}': v for n, v in candidates._asdict().items()}

    def refine(image: Tensor, small: Tensor, *located: Tensor) -> dict[str, Tensor]:
        maps = tuple(each.permute(0, 3, 1, 2) for each in located[:-3])
        candidates = Candidates(*located[-3:])
        named = model.refine(image, small, maps, candidates).named()
        return {name: value.clone() for name, value in named.items()}  # No input is an output.

    def suppress(*found: Tensor) -> dict[str, Tensor]:
        return {'kept': model.suppress(*found).clone()}

    small = _blank(model.info.hourglass_size)[None]
    image = _blank(model.info.input_size)[None].permute(0, 3, 1, 2).contiguous()
    with torch.no_grad():
        located = locate(small)
    inputs = {'image': image, 'small': small.permute(0, 3, 1, 2).contiguous()}
    inputs |= {n: located.pop(n).contiguous() for n in [*located] if n.startswith('maps')}
    free = (*[None] * len(inputs), *[{0: torch.export.Dim.DYNAMIC}] * len(located))
    # The exporter takes a size of 1 for fixed, so show it at least two candidates.
    inputs |= {name: torch.cat([field, field]) for name, field in located.items()}
    state = model.own_state()
    weights = {WEIGHTS_PREFIX + name: tensor.clone() for name, tensor in state.items()}

    def export(call: Call, example: dict[str, Tensor], free: Any = None) -> bytes:
        method = _Method(model, call)

        def given_weights(*inputs: Tensor) -> dict[str, Tensor]:
            given = dict(zip((f'model.{n}' for n in state), inputs[len(example) :], strict=True))
            return torch.func.functional_call(method, given, inputs[: len(example)])

        free = free and ((*free, *[None] * len(weights)),)
        return to_onnx(model, given_weights, example | weights, free).SerializeToString()

    found = {name.removeprefix('candidate_'): field for name, field in located.items()}
    last = to_onnx(model, suppress, found).SerializeToString()
    return export(locate, {'small': small}), export(refine, inputs, free), last


def export_cascade(model: Cascade, size: Size, path: Path) -> None:
    """Write the whole cascade for frames of `size`, in pixels, with NaN for points not seen."""

    def detect(frame: Tensor) -> dict[str, Tensor]:
        found, heatmaps = model(frame)
        pixels = found.boxes.new_tensor(size)
        outputs = {'scores': found.scores, 'classes': found.labels}
        outputs['boxes'] = found.boxes * pixels.repeat(2)
        if found.keypoints is not None:
            points = found.keypoints * pixels
            if found.seen is not None:
                points = torch.where(found.seen[..., None], points, torch.nan)
                outputs |= {
                    'keypoints': points,
                    'sigmas': found.sigmas * model.info.sigma_unit(size),
                }
            if model.info.has_tips:
                outputs['tips'] = points[:, model.info.keypoints.index('tip')]
        if found.tools is not None:
            outputs['tools'] = found.tools
        return outputs | {'heatmaps': heatmaps}

    proto = to_onnx(model, detect, {'frame': _blank(size)})
    onnx.helper.set_model_props(proto, model.info.to_metadata())
    with replacing(path) as scratch:
        scratch.write_bytes(proto.SerializeToString())


def _blank(size: Size) -> Tensor:
    return torch.zeros(size[1], size[0], 3, dtype=torch.uint8)


def to_onnx(
    model: nn.Module, call: Call, example: dict[str, Tensor], free: Any = None
) -> onnx.ModelProto:
    """Export `call`, which uses `model`, quietly. `free` is the exporter's `dynamic_shapes`."""
    module = _Method(model, call).eval()
    with torch.no_grad():
        outputs = list(call(*example.values()))
    for name in ('torch.onnx', 'onnxscript', 'onnx_ir'):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', FutureWarning)  # Raised by torch about its own calls.
        program = torch.onnx.export(
            module,
            tuple(example.values()),
            input_names=list(example),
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
