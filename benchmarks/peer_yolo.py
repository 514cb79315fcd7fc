"""YOLO26n at its best, for peers.py: two classes, fused layers, and no padding beyond need."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from ultralytics import YOLO
from ultralytics.nn.tasks import DetectionModel

from surgtool_detector.core.geometry import resize
from surgtool_detector.engines.cpu import openvino
from surgtool_detector.engines.cuda import Graph
from surgtool_detector.engines.onnx import to_onnx

SIZES = {640: (640, 480), 320: (320, 256)}
"""What `predict` makes of a 640x480 frame at each image size."""
CONFIDENCE = 0.25


class FrameToBoxes(torch.nn.Module):
    """The whole of the work inside one graph, as ours has it. YOLO26 needs no NMS."""

    def __init__(self, size: tuple[int, int], dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.size, self.dtype = size, dtype
        self.net = DetectionModel('yolo26n.yaml', nc=2, verbose=False).eval()
        head = self.net.model[-1]
        head.end2end, head.export, head.format, head.max_det = True, True, 'onnx', 8
        self.net.fuse(verbose=False).to(dtype).requires_grad_(False)

    def forward(self, frame: torch.Tensor) -> dict[str, torch.Tensor]:
        planes = frame[None].permute(0, 3, 1, 2).to(self.dtype) / 255
        if frame.shape[1::-1] != self.size:
            planes = F.interpolate(planes, self.size[::-1], mode='bilinear')
        return {'rows': self.net(planes)[0].float()}


def yolo_contenders(side: int, device: str) -> dict[str, Callable]:
    """Return each way to run it at image size `side`, by name."""
    model = YOLO('yolo26n.yaml')
    model.model = DetectionModel('yolo26n.yaml', nc=2, verbose=False)

    def predict(frame: np.ndarray) -> np.ndarray:
        (result,) = model.predict(frame, imgsz=side, device=device, verbose=False)
        return result.boxes.data.cpu().numpy()

    ways = _on_cpu(SIZES[side]) if device == 'cpu' else _on_gpu(SIZES[side], device)
    return {'predict': predict} | {name: partial(_confident, run) for name, run in ways.items()}


def _confident(run: Callable, frame: np.ndarray) -> np.ndarray:
    rows = run(frame)[0]
    assert rows.shape[1] == 6, 'the peer must give finished boxes'
    return rows[rows[:, 4] >= CONFIDENCE]


def _on_cpu(size: tuple[int, int]) -> dict[str, Callable]:
    module, blank = FrameToBoxes(size), torch.zeros(size[1], size[0], 3, dtype=torch.uint8)
    module(blank)  # It makes its anchors on the first call.
    graph = to_onnx(module, module, {'frame': blank}).SerializeToString()
    session = onnxruntime.InferenceSession(graph, providers=['CPUExecutionProvider'])
    ways = {'ONNX Runtime': lambda frame: session.run(None, {'frame': resize(frame, size)})}
    core = openvino.Core()
    has = core.get_property('CPU', 'OPTIMIZATION_CAPABILITIES')
    for capability, precision in (('FP32', 'f32'), ('BF16', 'bf16'), ('FP16', 'f16')):
        if capability in has:
            settings = {'PERFORMANCE_HINT': 'LATENCY', 'INFERENCE_PRECISION_HINT': precision}
            compiled = core.compile_model(core.read_model(graph), 'CPU', settings)
            infer = partial(compiled.create_infer_request().infer, share_inputs=True)
            ways[f'OpenVINO {precision}'] = lambda frame, infer=infer: infer(resize(frame, size))
    return ways


def _on_gpu(size: tuple[int, int], device: str) -> dict[str, Callable]:
    torch.cuda.set_device(device)
    module = FrameToBoxes(size, torch.float16).to(device, memory_format=torch.channels_last)
    module(torch.zeros(480, 640, 3, dtype=torch.uint8, device=device))
    graphs = {
        'half, CUDA graph': Graph(module, (480, 640, 3)),
        'half, compiled, CUDA graph': Graph(torch.compile(module, dynamic=False), (480, 640, 3)),
    }
    return {name: lambda frame, g=g: [g(frame)['rows']] for name, g in graphs.items()}
