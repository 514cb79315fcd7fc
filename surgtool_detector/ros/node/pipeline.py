"""From a frame's arrival to its answer, on the thread that owns the model."""

import itertools
import time
from concurrent.futures import wait
from dataclasses import replace

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Picture, Result
from surgtool_detector.data.messages.detections import NANOSECONDS, stamp_ns
from surgtool_detector.data.messages.images import decode_image
from surgtool_detector.inference.detector import Detector
from surgtool_detector.ros.dependencies import explain
from surgtool_detector.ros.node.camera import Arrival
from surgtool_detector.ros.node.health import Status, Tally, model_problems, roll_problems
from surgtool_detector.ros.node.lifecycle import ManagedNode
from surgtool_detector.ros.node.outputs import Answer, Outputs
from surgtool_detector.ros.node.parameters import Parameters
from surgtool_detector.ros.node.worker import Worker

LINGER = 0.02
"""Seconds that the executor gives way to the model. Its own chores would delay it by 0.4 ms."""


class Pipeline:
    """All that a configured node holds. Making one loads the model, or raises."""

    def __init__(self, node: ManagedNode, parameters: Parameters) -> None:
        self._parameters = parameters
        self._tally = Tally()
        self._failure = ''
        self._worker = Worker('model', self.answer, self._failed)
        try:
            loading = self._worker.call(self.load)
            for tenths in itertools.count():
                if wait([loading], timeout=0.1).done:
                    break
                if tenths == 50:
                    node.get_logger().info('compiling the model; later starts are quicker')
                if node.stopping.is_set():
                    raise SurgtoolError('stopped while the model was loading')
            self.detector = detector = loading.result()
            parameters.bind(detector.classes, detector.default_threshold)
            self.outputs = self.make_outputs(node)
        except Exception:
            self._worker.stop(timeout=0.1)
            parameters.unbind()
            raise
        node.get_logger().info(
            f'running on {detector.device}, with the classes {", ".join(detector.classes)}'
        )

    def make_outputs(self, node: ManagedNode) -> Outputs:
        return Outputs(node, self.detector.classes, self.detector.has_tips, self._failed)

    def close(self) -> None:
        self._worker.stop()
        self.outputs.close()
        self._parameters.unbind()

    def offer(self, arrival: Arrival) -> None:
        if self._worker.offer(arrival, LINGER):
            self._tally.add('dropped')

    def reset(self) -> None:
        """Forget the ids before the next frame."""
        self._worker.call(self.detector.reset)

    def status(self) -> Status:
        window = self._tally.take()
        max_age = self._parameters.settings.max_age
        roll = self.detector.roll
        values = {
            'device': self.detector.device,
            'roll_degrees': 'unknown' if roll is None else round(roll),
            'output_hz': window.rate('answered'),
            **window.milliseconds('latency'),
            **window.milliseconds('model'),
            **{event: window.totals[event] for event in ('answered', 'dropped', 'late', 'failed')},
        }
        problems = model_problems(window, self._failure, self._worker.busy_for, max_age)
        return Status('model', problems + roll_problems(roll), values)

    # The rest runs on the model's thread.

    def load(self) -> Detector:
        settings = self._parameters.settings
        return Detector(settings.weights, settings.device, settings.threshold, settings.crop)

    def answer(self, arrival: Arrival) -> None:
        began = time.monotonic()
        if answer := self.look(self.detector, arrival):
            looked = time.monotonic()
            if self.outputs.publish_boxes(answer):
                latency = time.monotonic() - arrival.time
                self.outputs.publish_extras(answer)
                self._tally.add('answered', latency=latency, model=looked - began)
            else:
                self._tally.add('late', model=looked - began)

    def look(self, detector: Detector, arrival: Arrival) -> Answer | None:
        """Detect in one frame, or count it as refused."""
        settings, header = self._parameters.settings, arrival.message.header
        if settings.threshold not in (None, detector.threshold):
            detector.threshold = settings.threshold
        try:
            rgb = decode_image(arrival.message)
            result = self.detect(detector, rgb, arrival)
        except SurgtoolError as error:
            arrival.tally.add('refused', str(error))
            return None
        arrival.tally.add('usable')
        self._failure = ''
        if names := settings.rename:
            renamed = [replace(each, id=names.get(each.id, each.id)) for each in result.detections]
            result = replace(result, detections=renamed)
        return Answer(header, rgb, result, arrival.time + settings.max_age)

    def detect(self, detector: Detector, rgb: Picture, arrival: Arrival) -> Result:
        return detector(rgb, stamp_ns(arrival.message.header) / NANOSECONDS)

    def _failed(self, error: Exception) -> None:
        self._failure = explain(error)
        self._tally.add('failed', self._failure)
