"""The plain torch model: the reference that the tuned engines are held to."""

import torch

from surgtool_detector.core.records import Floats, Picture
from surgtool_detector.model.cascade import Cascade


class EagerEngine:
    """Runs a model in evaluation mode as it is, wherever it is."""

    def __init__(self, model: Cascade) -> None:
        self._model = model
        self._device = model.hourglass.head.weight.device

    @torch.inference_mode()
    def __call__(self, frame: Picture, threshold: float) -> tuple[Floats, Floats]:
        rows, heatmaps = self._model(torch.from_numpy(frame.copy()).to(self._device))
        return rows.cpu().numpy(), heatmaps.cpu().numpy()
