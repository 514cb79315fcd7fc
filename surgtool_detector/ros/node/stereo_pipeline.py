"""The detector's pipeline and outputs, with a second eye."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from geometry_msgs.msg import PointStamped
from rclpy.node import Node
from rclpy.publisher import Publisher
from visualization_msgs.msg import MarkerArray

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Picture, Result
from surgtool_detector.data.messages.detections import NANOSECONDS, point_message, stamp_ns
from surgtool_detector.data.messages.images import decode_image
from surgtool_detector.data.messages.markers import markers_message
from surgtool_detector.data.messages.topics import topic_tokens
from surgtool_detector.inference.detector import Detector
from surgtool_detector.inference.stereo.detector import UNCALIBRATED, UNPAIRED, StereoDetector
from surgtool_detector.inference.stereo.rig import Rig
from surgtool_detector.ros.conversions import message_type
from surgtool_detector.ros.names import MARKERS_TOPIC, POINTS_TOPIC
from surgtool_detector.ros.node.camera import Arrival
from surgtool_detector.ros.node.health import Problem, Status, Tally, stereo_problems
from surgtool_detector.ros.node.lifecycle import ManagedNode
from surgtool_detector.ros.node.outputs import Answer, Outputs
from surgtool_detector.ros.node.parameters import Parameters
from surgtool_detector.ros.node.pipeline import Pipeline


class StereoOutputs(Outputs):
    """Adds a point for each instrument that has a position, and markers."""

    def __init__(
        self,
        node: Node,
        classes: Sequence[str],
        ids: Iterable[str],
        failed: Callable[[Exception], None],
    ) -> None:
        """`ids` get their topics at once, and other instruments with their first position."""
        super().__init__(node, classes, True, failed)
        self._markers = self.advertise(MarkerArray, MARKERS_TOPIC)
        self._points: dict[str, Publisher] = {}
        self._tokens: list[str] = []
        for name in ids:
            self._publisher_for(name)

    def publish_extras(self, answer: Answer) -> None:
        header, _, result, deadline = answer
        for each in result.detections:
            if each.position:
                point = PointStamped(
                    header=header, point=point_message(each.position, message_type)
                )
                self.send(self._publisher_for(each.id), point, deadline)
        super().publish_extras(answer)
        if self.wanted(self._markers):
            markers = markers_message(result.detections, header, message_type)
            self.send(self._markers, markers, deadline)

    def _publisher_for(self, name: str) -> Publisher:
        if name not in self._points:
            self._tokens.append(topic_tokens([*self._tokens, name])[-1])
            self._points[name] = self.advertise(PointStamped, f'{POINTS_TOPIC}/{self._tokens[-1]}')
        return self._points[name]


class StereoPipeline(Pipeline):
    """Answers left frames, with the help of their partners."""

    def __init__(self, node: ManagedNode, parameters: Parameters) -> None:
        self._rig: Rig | None = None
        self._outcomes = Tally()
        super().__init__(node, parameters)

    def make_outputs(self, node: ManagedNode) -> Outputs:
        classes, names = self.detector.classes, self._parameters.settings.rename
        ids = [*(names.get(each, each) for each in classes), *names.values()]
        return StereoOutputs(node, classes, ids, self._failed)

    def calibrate(self, rig: Rig | None) -> None:
        """Use `rig` from the next frame on."""
        self._rig = rig

    def stereo_status(self, calibration: list[Problem]) -> Status:
        window = self._outcomes.take()
        events = 'paired', 'unpaired', 'measured', 'unmeasured'
        values: dict[str, object] = {event: window.totals[event] for event in events}
        summary = 'ok' if self._rig else 'waiting for the calibration'
        return Status('stereo', calibration + stereo_problems(window), values, summary)

    # The rest runs on the model's thread.

    def load(self) -> Detector:
        self._stereo = StereoDetector(detector=super().load())
        return self._stereo.detector

    def detect(self, detector: Detector, rgb: Picture, arrival: Arrival) -> Result:
        stamp, partner = stamp_ns(arrival.message.header), arrival.partner
        right = _decoded(partner) if partner else None
        self._outcomes.add('paired' if partner else 'unpaired')
        self._stereo.rig = self._rig if right is None else self._fitting_rig(rgb, right)
        skew = stamp_ns(partner.message.header) - stamp if partner else 0
        result = self._stereo(rgb, right, stamp / NANOSECONDS, skew / NANOSECONDS)
        self._outcomes.add('measured', count=result.reasons.count(''))
        names = self._parameters.settings.rename
        for each, reason in zip(result.detections, result.reasons, strict=True):
            if reason:
                self._outcomes.add('unmeasured')
            if reason not in ('', UNCALIBRATED, UNPAIRED):  # Those are reported by themselves.
                self._outcomes.add('unmatched', f'{names.get(each.id, each.id)}: {reason}')
        return result

    def _fitting_rig(self, left: Picture, right: Picture) -> Rig | None:
        """Check the sizes here, so that a misfit is reported before any instrument is in view."""
        if rig := self._rig:
            try:
                rig.check_sizes(left, right)
            except SurgtoolError as error:
                self._outcomes.add('misfit', str(error))
                return None
        return rig


def _decoded(arrival: Arrival) -> Picture | None:
    try:
        rgb = decode_image(arrival.message)
    except SurgtoolError as error:
        arrival.tally.add('refused', str(error))
        return None
    arrival.tally.add('usable')
    return rgb
