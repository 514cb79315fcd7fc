"""YOLO26n-pose at its best: two classes, our five points, fused layers, int8 and no padding."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torch.nn.functional as F

from surgtool_detector.core.geometry import resize
from surgtool_detector.engines.cuda import Graph
from surgtool_detector.evaluation.timing import sample_frames

# Left alone, Ultralytics, ONNX Runtime and NNCF report their use to their makers.
os.environ |= {'YOLO_OFFLINE': 'true', 'YOLO_AUTOINSTALL': 'false', 'ORT_DISABLE_TELEMETRY': '1'}
os.environ |= {'NNCF_CI': '1', 'CI': 'true'}
from ultralytics import YOLO
from ultralytics.nn.tasks import PoseModel

SIZES = {640: (640, 480), 320: (320, 256)}
"""What `predict` makes of a 640x480 frame at each image size."""
CONFIDENCE = 0.25
POINTS = 5


def _network() -> PoseModel:
    return PoseModel('yolo26n-pose.yaml', nc=2, data_kpt_shape=(POINTS, 3), verbose=False)


class FrameToRows(torch.nn.Module):
    """The whole of the work inside one graph, as ours has it. YOLO26 needs no NMS."""

    def __init__(self, size: tuple[int, int], dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.size, self.dtype, self.net = size, dtype, _network().eval()
        head = self.net.model[-1]
        head.end2end, head.export, head.format, head.max_det = True, True, 'onnx', 8
        self.net.fuse(verbose=False).to(dtype).requires_grad_(False)

    def forward(self, frame: torch.Tensor) -> dict[str, torch.Tensor]:
        planes = frame[None].permute(0, 3, 1, 2).to(self.dtype) / 255
        if frame.shape[1::-1] != self.size:
            planes = F.interpolate(planes, self.size[::-1], mode='bilinear')
        return {'rows': self.net(planes)[0].float()}


def yolo_contenders(side: int, device: str, threads: int = 0) -> dict[str, Callable]:
    """Return each way to run it at image size `side`, by name."""
    model = YOLO('yolo26n-pose.yaml')
    model.model = _network()

    def predict(frame: np.ndarray) -> np.ndarray:
        (result,) = model.predict(frame, imgsz=side, device=device, verbose=False)
        return result.keypoints.data.cpu().numpy()

    ways = _on_cpu(SIZES[side], threads) if device == 'cpu' else _on_gpu(SIZES[side], device)
    return {'predict': predict} | {name: partial(_confident, run) for name, run in ways.items()}


def _confident(run: Callable, frame: np.ndarray) -> np.ndarray:
    rows = run(frame)[0]
    assert rows.shape[1] == 6 + 3 * POINTS, 'the peer must give finished boxes and points'
    return rows[rows[:, 4] >= CONFIDENCE]


def _on_cpu(size: tuple[int, int], threads: int) -> dict[str, Callable]:
    from surgtool_detector.engines.onnx import to_onnx
    from surgtool_detector.engines.openvino_import import openvino

    # isort: split
    import nncf
    import onnxruntime

    module, blank = FrameToRows(size), torch.zeros(size[1], size[0], 3, dtype=torch.uint8)
    module(blank)  # It makes its anchors on the first call.
    graph = to_onnx(module, module, {'frame': blank}).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options, ['CPUExecutionProvider'])
    ways = {'ONNX Runtime': lambda frame: session.run(None, {'frame': resize(frame, size)})}
    core = openvino.Core()
    core.set_property('CPU', {'PERFORMANCE_HINT': 'LATENCY', 'INFERENCE_NUM_THREADS': threads})
    has, plain = core.get_property('CPU', 'OPTIMIZATION_CAPABILITIES'), core.read_model(graph)
    frames = nncf.Dataset(sample_frames(size, 2))
    preset = nncf.QuantizationPreset.MIXED  # As Ultralytics' own export has it.
    int8 = nncf.quantize(plain, frames, preset=preset, subset_size=2)
    for capability, precision in (('FP32', 'f32'), ('BF16', 'bf16'), ('FP16', 'f16')):
        for name, network in (('', plain), ('int8 and ', int8)) if capability in has else ():
            compiled = core.compile_model(network, 'CPU', {'INFERENCE_PRECISION_HINT': precision})
            infer = partial(compiled.create_infer_request().infer, share_inputs=True)
            ways[f'OpenVINO {name}{precision}'] = lambda frame, run=infer: run(resize(frame, size))
    return ways


def _on_gpu(size: tuple[int, int], device: str) -> dict[str, Callable]:
    torch.cuda.set_device(device)
    module = FrameToRows(size, torch.float16).to(device, memory_format=torch.channels_last)
    module(torch.zeros(480, 640, 3, dtype=torch.uint8, device=device))
    graphs = {
        'half, CUDA graph': Graph(module, (480, 640, 3)),
        'half, compiled, CUDA graph': Graph(torch.compile(module, dynamic=False), (480, 640, 3)),
    }
    return {name: lambda frame, g=g: [g(frame)['rows']] for name, g in graphs.items()}
