"""From a frame's arrival to its answer, on the thread that owns the model."""

import itertools
import threading
import time
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import replace

from rclpy.node import Node

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.inference.detector import Detector
from surgtool_detector.ros.dependencies import explain
from surgtool_detector.ros.node.camera import Arrival
from surgtool_detector.ros.node.health import EventCounter, Status, model_problems, roll_problems
from surgtool_detector.ros.node.inputs import MonoInput, StereoInput
from surgtool_detector.ros.node.outputs import Answer, Outputs
from surgtool_detector.ros.node.parameters import Parameters
from surgtool_detector.ros.node.worker import Worker

LINGER = 0.02
"""Seconds that the executor gives way to the model. Its own chores would delay it by 0.4 ms."""


class Pipeline:
    """All that a configured node holds. Making one loads the model, or raises."""

    def __init__(
        self, node: Node, parameters: Parameters, stereo: bool, stopping: threading.Event
    ) -> None:
        self._node, self._parameters = node, parameters
        self._events, self._failure = EventCounter(), ''
        self._subscriptions = ExitStack()
        self._worker = Worker('model', self._answer, self._failed)
        try:
            self._detector = detector = self._load(stopping)
            self._input = StereoInput(detector, parameters) if stereo else MonoInput(detector)
            parameters.bind(detector.classes, detector.default_threshold)
            self._outputs = Outputs(node, detector.info, self._failed)
            if stereo:
                names = parameters.settings.rename
                ids = [*(names.get(each, each) for each in detector.classes), *names.values()]
                self._outputs.advertise_positions(ids)
        except Exception:
            self._worker.stop(timeout=0.1)
            parameters.unbind()
            raise
        node.get_logger().info(
            f'running on {detector.device}, with the classes {", ".join(detector.classes)}'
        )

    def start(self) -> None:
        """Subscribe to the input, and publish."""
        self._outputs.enable(True)
        self._input.open(self._node, self._offer, self._subscriptions)
        topics = ', '.join(camera.topic for camera in self._input.cameras)
        self._node.get_logger().info(f'listening on {topics}')

    def stop(self) -> None:
        """Unsubscribe. Nothing is published once this has returned."""
        self._subscriptions.close()
        self._outputs.enable(False)

    def close(self) -> None:
        self.stop()
        self._worker.stop()
        self._outputs.close()
        self._parameters.unbind()

    def reset(self) -> None:
        """Forget the ids before the next frame."""
        self._worker.call(self._detector.reset)

    def statuses(self) -> list[Status]:
        window, roll = self._events.take(), self._detector.roll
        values = {
            'device': self._detector.device,
            'roll_degrees': 'unknown' if roll is None else round(roll),
            'output_hz': window.rate('answered'),
            **window.milliseconds('latency'),
            **window.milliseconds('model'),
            **window.total('answered', 'dropped', 'late', 'failed'),
        }
        max_age = self._parameters.settings.max_age
        problems = model_problems(window, self._failure, self._worker.busy_for, max_age)
        return [*self._input.statuses(), Status('model', problems + roll_problems(roll), values)]

    def _load(self, stopping: threading.Event) -> Detector:
        given = self._parameters.settings
        loading = self._worker.call(
            lambda: Detector(given.weights, given.device, given.threshold, given.crop)
        )
        for tenths in itertools.count():
            if wait([loading], timeout=0.1).done:
                break
            if tenths == 50:
                self._node.get_logger().info('compiling the model; later starts are quicker')
            if stopping.is_set():
                raise SurgtoolError('stopped while the model was loading')
        return loading.result()

    def _offer(self, arrival: Arrival) -> None:
        if self._worker.offer(arrival, LINGER):
            self._events.add('dropped')

    # The rest runs on the model's thread.

    def _answer(self, arrival: Arrival) -> None:
        began, settings = time.monotonic(), self._parameters.settings
        if settings.threshold is not None:
            self._detector.threshold = settings.threshold
        if (rgb := arrival.decode(self._detector.crop)) is None:
            return
        result, self._failure = self._input.detect(rgb, arrival), ''
        if names := settings.rename:
            renamed = [replace(each, id=names.get(each.id, each.id)) for each in result.detections]
            result = replace(result, detections=renamed)
        answer = Answer(arrival.message.header, rgb, result, arrival.time + settings.max_age)
        model = time.monotonic() - began
        if self._outputs.publish_boxes(answer):
            latency = time.monotonic() - arrival.time
            self._outputs.publish_extras(answer)
            self._events.add('answered', latency=latency, model=model)
        else:
            self._events.add('late', model=model)

    def _failed(self, error: Exception) -> None:
        self._failure = explain(error)
        self._events.add('failed', self._failure)
