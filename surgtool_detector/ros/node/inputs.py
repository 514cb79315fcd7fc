"""The node's two kinds of input: one camera, or a stereo pair."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from rclpy.node import Node

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Picture, Result
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.stereo.detector import UNCALIBRATED, UNPAIRED, StereoDetector
from surgtool_detector.ros.node.camera import Arrival, Camera
from surgtool_detector.ros.node.health import EventCounter, Status, stereo_problems
from surgtool_detector.ros.node.parameters import Parameters
from surgtool_detector.ros.node.stereo import CameraInfos, Pairing


class MonoInput:
    """The frames on `image`."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector

    def open(self, node: Node, deliver: Callable[[Arrival], None], stack: ExitStack) -> None:
        """Subscribe, until `stack` is closed."""
        self.cameras = [stack.enter_context(closing(Camera(node, 'image', deliver)))]

    def statuses(self) -> list[Status]:
        return [camera.status() for camera in self.cameras]

    def detect(self, rgb: Picture, arrival: Arrival) -> Result:
        return self._detector(rgb, arrival.stamp)


class StereoInput:
    """The frames on `left/image`, each with its partner on `right/image` if that comes in time."""

    def __init__(self, detector: Detector, parameters: Parameters) -> None:
        self._stereo, self._parameters = StereoDetector(detector=detector), parameters
        self._events = EventCounter()

    def open(self, node: Node, deliver: Callable[[Arrival], None], stack: ExitStack) -> None:
        """Subscribe, until `stack` is closed."""
        settings = self._parameters.settings
        self._infos = stack.enter_context(closing(CameraInfos(node, settings.rectified)))
        pairing = Pairing(node, settings.max_skew, settings.max_wait, deliver)
        stack.callback(pairing.close)
        eyes = ('left/image', pairing.left), ('right/image', pairing.right)
        self.cameras = [stack.enter_context(closing(Camera(node, *eye))) for eye in eyes]

    def statuses(self) -> list[Status]:
        window = self._events.take()
        problems = self._infos.problems() + stereo_problems(window)
        values = window.total('paired', 'unpaired', 'measured', 'unmeasured')
        summary = 'ok' if self._infos.rig else 'waiting for the calibration'
        return [*(c.status() for c in self.cameras), Status('stereo', problems, values, summary)]

    def detect(self, rgb: Picture, arrival: Arrival) -> Result:
        partner, rig = arrival.partner, self._infos.rig
        right, skew = (partner.decode(), partner.stamp - arrival.stamp) if partner else (None, 0.0)
        self._events.add('paired' if partner else 'unpaired')
        if rig and right is not None:
            try:  # Here, so that a misfit is reported before any instrument is in view.
                rig.check_sizes(rgb, right)
            except SurgtoolError as error:
                self._events.add('misfit', str(error))
                rig = None
        self._stereo.rig = rig
        result = self._stereo(rgb, right, arrival.stamp, skew)
        names = self._parameters.settings.rename
        for each, reason in zip(result.detections, result.reasons, strict=True):
            self._events.add('measured' if each.positions else 'unmeasured')
            # A missing calibration or partner is reported by itself.
            if not each.positions and reason not in (UNCALIBRATED, UNPAIRED):
                self._events.add('unmatched', f'{names.get(each.id, each.id)}: {reason}')
        return result
