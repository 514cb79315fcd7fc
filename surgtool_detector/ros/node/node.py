"""The detector node: a camera, a thread that owns the model, and the outputs."""

import threading
from typing import Any

from std_srvs.srv import Trigger

from surgtool_detector.ros.names import RESET_SERVICE
from surgtool_detector.ros.node.camera import Camera
from surgtool_detector.ros.node.health import Status
from surgtool_detector.ros.node.lifecycle import ManagedNode
from surgtool_detector.ros.node.parameters import Parameters
from surgtool_detector.ros.node.pipeline import Pipeline
from surgtool_detector.ros.transport import release_memory


class DetectorNode(ManagedNode):
    """Answers the newest frame on `image`, on the topics under `instruments/`."""

    def __init__(self, stopping: threading.Event, **options: Any) -> None:
        super().__init__('surgtool_detector', stopping, **options)
        self.parameters = self.make_parameters()
        self._pipeline: Pipeline | None = None
        self._cameras: list[Camera] = []
        self.create_service(Trigger, RESET_SERVICE, self._reset)

    def make_parameters(self) -> Parameters:
        return Parameters(self)

    def autostart(self) -> bool:
        """Start, unless a manager is to do that. Return False if starting failed."""
        return not self.parameters.settings.autostart or self.start()

    def configure(self) -> None:
        self._pipeline = Pipeline(self, self.parameters)

    def listen(self, pipeline: Pipeline) -> list[Camera]:
        """Subscribe to the cameras that feed `pipeline`."""
        return [Camera(self, 'image', pipeline.offer)]

    def activate(self) -> None:
        assert self._pipeline
        self._pipeline.outputs.enable(True)
        self._cameras = self.listen(self._pipeline)
        self.get_logger().info(f'listening on {", ".join(c.topic for c in self._cameras)}')

    def deactivate(self) -> None:
        while self._cameras:
            self._cameras.pop().close()
        if self._pipeline:
            self._pipeline.outputs.enable(False)

    def cleanup(self) -> None:
        if self._pipeline:
            self._pipeline.close()
        self._pipeline = None
        release_memory()

    def statuses(self) -> list[Status]:
        assert self._pipeline
        return [*(camera.status() for camera in self._cameras), self._pipeline.status()]

    def _reset(self, request: Any, response: Any) -> Any:
        if self._pipeline:
            self._pipeline.reset()
        response.success = self._pipeline is not None
        response.message = 'ids start afresh' if response.success else 'the node is unconfigured'
        return response
