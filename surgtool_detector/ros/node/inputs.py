"""The node's two kinds of input: one camera, or a stereo pair."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from rclpy.node import Node
from std_msgs.msg import Header

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Picture, Result
from surgtool_detector.data.messages.detections import tf_frame
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.stereo.calibration import Calibration
from surgtool_detector.inference.stereo.detector import UNCALIBRATED, UNPAIRED, StereoDetector
from surgtool_detector.inference.stereo.rig import Eye
from surgtool_detector.ros.node.calibrations import EYES, Calibrations
from surgtool_detector.ros.node.camera import Arrival, Camera
from surgtool_detector.ros.node.health import EventCounter, Status, stereo_problems
from surgtool_detector.ros.node.listener import Listener
from surgtool_detector.ros.node.pairing import Pairing
from surgtool_detector.ros.node.parameters import Parameters


def _read(*files: str) -> list[Calibration]:
    return [Calibration.from_file(Path(each).expanduser()) for each in files if each]


class MonoInput:
    """The frames on `image`."""

    def __init__(self, detector: Detector, parameters: Parameters, listener: Listener) -> None:
        self._detector, self._parameters, self._listener = detector, parameters, listener
        self.cameras: list[Camera] = []
        self._files = _read(parameters.settings.calibration)
        self._infos: Calibrations | None = None

    @property
    def eye(self) -> Eye | None:
        """The calibration of the left or only eye."""
        return self._infos.eye if self._infos else None

    def open(self, node: Node, deliver: Callable[[Arrival], None], stack: ExitStack) -> None:
        """Subscribe, until `stack` is closed."""
        if self._parameters.settings.arms:
            self._calibrate(node, [''], stack)
        self._subscribe(node, {'image': deliver}, stack)

    def reset(self) -> None:
        self._detector.reset()

    def statuses(self) -> list[Status]:
        return [camera.status() for camera in self.cameras]

    def describe_framing(self) -> str:
        """Which part of the frames is used, if the node has found that out for itself."""
        return self._detector.framing.description

    def header(self, arrival: Arrival) -> Header:
        """The header of a frame's answers."""
        return arrival.message.header

    def detect(self, rgb: Picture, arrival: Arrival) -> Result:
        return self._detector(rgb, arrival.stamp)

    def _calibrate(self, node: Node, eyes: Sequence[str], stack: ExitStack) -> None:
        infos = Calibrations(node, self._parameters.settings.rectified, self._files, eyes)
        self._infos = stack.enter_context(closing(infos))
        stack.enter_context(self._listener.doing(infos.update))

    def _subscribe(
        self, node: Node, receivers: dict[str, Callable[[Arrival], None]], stack: ExitStack
    ) -> None:
        def max_age() -> float:
            return self._parameters.settings.max_age

        self.cameras = [
            stack.enter_context(closing(Camera(node, topic, receiver, max_age)))
            for topic, receiver in receivers.items()
        ]
        for camera in self.cameras:
            stack.enter_context(self._listener.hearing(camera))
            stack.enter_context(self._listener.doing(camera.follow))


class StereoInput(MonoInput):
    """The frames on `left/image`, each with its partner on `right/image` or in its right half."""

    _infos: Calibrations

    def __init__(self, detector: Detector, parameters: Parameters, listener: Listener) -> None:
        super().__init__(detector, parameters, listener)
        given = parameters.settings
        if bool(given.left_calibration) != bool(given.right_calibration):
            raise SurgtoolError('give both left_calibration and right_calibration, or neither')
        self._files = _read(given.left_calibration, given.right_calibration)
        self._stereo, self._events = StereoDetector(detector=detector), EventCounter()

    def open(self, node: Node, deliver: Callable[[Arrival], None], stack: ExitStack) -> None:
        """Subscribe, until `stack` is closed."""
        settings = self._parameters.settings
        self._calibrate(node, EYES, stack)
        if node.resolve_topic_name('left/image') == node.resolve_topic_name('right/image'):
            self._subscribe(node, {'left/image': deliver}, stack)
            return
        pairing = Pairing(settings.max_skew, settings.max_wait, deliver)
        stack.enter_context(self._listener.doing(pairing.expire))

        def left(arrival: Arrival) -> None:
            (deliver if self._stereo.side_by_side else pairing.left)(arrival)

        self._subscribe(node, {'left/image': left, 'right/image': pairing.right}, stack)

    def reset(self) -> None:
        self._stereo.reset()

    def statuses(self) -> list[Status]:
        window = self._events.take()
        problems = self._infos.problems() + stereo_problems(window)
        values = window.total('paired', 'unpaired', 'measured', 'unmeasured')
        summary = 'ok' if self._infos.rig else 'waiting for the calibration'
        eyes = super().statuses()[: 1 if self._stereo.side_by_side else 2]
        return [*eyes, Status('stereo', problems, values, summary)]

    def describe_framing(self) -> str:
        if self._stereo.side_by_side:
            return 'the eyes are side by side: taking both from the left topic'
        return super().describe_framing()

    def header(self, arrival: Arrival) -> Header:
        """The left image's, with a frame that tf2 takes."""
        header = arrival.message.header
        return Header(stamp=header.stamp, frame_id=tf_frame(header.frame_id))

    def detect(self, rgb: Picture, arrival: Arrival) -> Result:
        partner, self._stereo.rig = arrival.partner, self._infos.rig
        right = partner.decode() if partner and partner.is_fresh() else None
        skew = 0.0 if right is None else partner.stamp - arrival.stamp
        result = self._stereo(rgb, right, arrival.stamp, skew)
        paired = right is not None or self._stereo.side_by_side
        self._events.add('paired' if paired else 'unpaired')
        if self._stereo.misfit:
            self._events.add('misfit', self._stereo.misfit)
        names = self._parameters.settings.rename
        for each, reason in zip(result.detections, result.reasons, strict=True):
            self._events.add('measured' if each.positions else 'unmeasured')
            # A missing calibration or partner is reported by itself.
            if not each.positions and reason not in (UNCALIBRATED, UNPAIRED, self._stereo.misfit):
                self._events.add('unmatched', f'{names.get(each.id, each.id)}: {reason}')
        return result
