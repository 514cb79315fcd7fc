"""The stereo node: the detector node on the left eye, with each tip's position in metres."""

from dataclasses import dataclass

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.inference.stereo.pairing import MAX_SKEW
from surgtool_detector.ros.node.camera import Camera
from surgtool_detector.ros.node.health import Status
from surgtool_detector.ros.node.node import DetectorNode
from surgtool_detector.ros.node.parameters import SPECS, Parameters, Settings, Spec
from surgtool_detector.ros.node.pipeline import Pipeline
from surgtool_detector.ros.node.stereo_inputs import EYES, CameraInfos, Pairing
from surgtool_detector.ros.node.stereo_pipeline import StereoPipeline

STEREO_SPECS = {
    'rectified': Spec(
        None,
        bool,
        'Whether the pictures are rectified. Until it is set, as their topics are named.',
    ),
    'max_skew': Spec(
        MAX_SKEW, float, "Seconds by which a pair's stamps may differ.", limits=(0.0, 1.0)
    ),
    'max_wait': Spec(
        0.05, float, 'Seconds that a left frame waits for its right one.', limits=(0.0, 3600.0)
    ),
}


@dataclass(frozen=True)
class StereoSettings(Settings):
    rectified: bool | None
    max_skew: float
    max_wait: float


class StereoNode(DetectorNode):
    """Answers the newest frame on `left/image`, whether or not `right/image` has its partner."""

    _pairing: Pairing | None = None
    _infos: CameraInfos | None = None

    def make_parameters(self) -> Parameters:
        return Parameters(self, SPECS | STEREO_SPECS, StereoSettings)

    def configure(self) -> None:
        self._pipeline = StereoPipeline(self, self.parameters)

    def listen(self, pipeline: Pipeline) -> list[Camera]:
        settings = self.parameters.settings
        assert isinstance(settings, StereoSettings) and isinstance(pipeline, StereoPipeline)
        images = [self.resolve_topic_name(f'{eye}/image') for eye in EYES]
        if images[0] == images[1]:
            raise SurgtoolError(f'both eyes are {images[0]}: give each its own topic')
        self._infos = CameraInfos(self, images, settings.rectified, pipeline.calibrate)
        self._pairing = Pairing(self, settings.max_skew, settings.max_wait, pipeline.offer)
        return [
            Camera(self, 'left/image', self._pairing.left),
            Camera(self, 'right/image', self._pairing.right),
        ]

    def deactivate(self) -> None:
        super().deactivate()
        for part in (self._pairing, self._infos):
            if part:
                part.close()
        self._pairing = self._infos = None

    def statuses(self) -> list[Status]:
        assert isinstance(self._pipeline, StereoPipeline) and self._infos
        return [*super().statuses(), self._pipeline.stereo_status(self._infos.problems())]
