"""The plain torch model: the reference that the tuned engines are held to."""

import torch

from surgtool_detector.core.records import Floats, Picture
from surgtool_detector.model.cascade import Cascade
from surgtool_detector.model.records import Predictions


class EagerEngine:
    """Runs a model in evaluation mode as it is, wherever it is."""

    def __init__(self, model: Cascade) -> None:
        self._model = model
        self._device = model.hourglass.head.weight.device

    @torch.inference_mode()
    def __call__(self, frame: Picture, threshold: float) -> tuple[Predictions, Floats]:
        predictions, heatmaps = self._model(torch.from_numpy(frame.copy()).to(self._device))
        fields = {name: value.cpu().numpy() for name, value in predictions.named().items()}
        return Predictions(**fields), heatmaps.cpu().numpy()
