"""From a frame's arrival to its answer, on the thread that owns the model."""

import itertools
import time
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import replace
from typing import TYPE_CHECKING

from rclpy.node import Node

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.geometry import cut, size_of
from surgtool_detector.inference.detector import Detector
from surgtool_detector.ros.dependencies import explain
from surgtool_detector.ros.node.camera import Arrival
from surgtool_detector.ros.node.health import EventCounter, Status, model_problems, roll_problems
from surgtool_detector.ros.node.inputs import MonoInput, StereoInput
from surgtool_detector.ros.node.listener import Listener
from surgtool_detector.ros.node.outputs import Answer, Outputs
from surgtool_detector.ros.node.parameters import Parameters
from surgtool_detector.ros.node.worker import Worker

if TYPE_CHECKING:
    from surgtool_detector.ros.node.robot import RobotStage


class Pipeline:
    """All that a configured node holds. Making one loads the model, or raises."""

    def __init__(
        self, node: Node, parameters: Parameters, stereo: bool, while_loading: Callable[[], None]
    ) -> None:
        """`while_loading` is called each second until the model is there. It may raise."""
        self._node, self._parameters = node, parameters
        self._events, self._failure, self._framing = EventCounter(), '', ''
        self._subscriptions = ExitStack()
        with ExitStack() as held:
            self._listener = Listener(node, lambda: self._worker.busy_for)
            held.callback(self._listener.close)
            self._worker: Worker[Arrival] = Worker(
                'model', self._answer, self._failed, self._listener
            )
            held.callback(self._worker.stop, timeout=0.1)
            self._detector = detector = self._load(while_loading)
            self._input = (StereoInput if stereo else MonoInput)(
                detector, parameters, self._listener
            )
            parameters.bind(detector.classes, detector.default_threshold)
            held.callback(parameters.unbind)
            self._outputs = Outputs(node, detector.info, self._failed)
            held.callback(self._outputs.close)
            if stereo:
                names = parameters.settings.rename
                ids = [*(names.get(each, each) for each in detector.classes), *names.values()]
                self._outputs.advertise_positions([*ids, *parameters.settings.arms])
            self._robot = self._load_robot()
            if self._robot:
                held.callback(self._robot.close)
            self._held = held.pop_all()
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
        self._held.close()

    def reset(self) -> None:
        """Forget the ids, and answer no frame that was sent until now."""
        for camera in self._input.cameras:
            camera.freshness.reset()
        self._worker.call(self._input.reset)
        if self._robot:
            self._worker.call(self._robot.reset)

    def statuses(self) -> list[Status]:
        window, roll = self._events.take(), self._detector.roll
        values = {
            'device': self._detector.device,
            'region': self._detector.region and list(self._detector.region),
            'roll_degrees': 'unknown' if roll is None else round(roll),
            'output_hz': window.rate('answered'),
            **window.milliseconds('latency'),
            **window.milliseconds('model'),
            **window.total('answered', 'dropped', 'late', 'failed'),
        }
        max_age = self._parameters.settings.max_age
        problems = model_problems(window, self._failure, self._worker.busy_for, max_age)
        model = Status('model', problems + roll_problems(roll), values)
        return [*self._input.statuses(), model, *(self._robot.statuses() if self._robot else ())]

    def _load(self, while_loading: Callable[[], None]) -> Detector:
        given = self._parameters.settings
        loading = self._worker.call(
            lambda: Detector(
                given.weights, given.device, given.threshold, given.crop, threads=given.threads
            )
        )
        for seconds in itertools.count(1):
            if wait([loading], timeout=1).done:
                break
            while_loading()
            if seconds == 5:
                self._node.get_logger().info('compiling the model; later starts are quicker')
        return loading.result()

    def _load_robot(self) -> 'RobotStage | None':
        if not self._parameters.settings.arms:
            return None
        if not self._detector.info.keypoints:
            raise SurgtoolError('arms are followed by points, and this model has none')
        from surgtool_detector.ros.node.robot import RobotStage

        return RobotStage(self._node, self._parameters.settings, self._outputs)

    def _offer(self, arrival: Arrival) -> None:
        if self._worker.offer(arrival):
            self._events.add('dropped')

    # The rest runs on the model's thread.

    def _answer(self, arrival: Arrival) -> None:
        if not (arrival.is_fresh() and self._try_to_answer(arrival)):
            void = arrival.camera.freshness.is_void(arrival.sent)
            self._events.add('dropped' if void else 'late')

    def _try_to_answer(self, arrival: Arrival) -> bool:
        """Return False if the answer came too late."""
        began, settings = time.monotonic(), self._parameters.settings
        if settings.threshold is not None:
            self._detector.threshold = settings.threshold
        if (rgb := arrival.decode(self._detector.crop)) is None:
            return True
        result, self._failure = self._input.detect(rgb, arrival), ''
        robot, region = self._robot, self._detector.region
        if robot and region:
            result = robot.name(result, arrival.stamp, self._input.eye, size_of(rgb), region)
        if names := settings.rename:
            renamed = [replace(each, id=names.get(each.id, each.id)) for each in result.detections]
            result = replace(result, detections=renamed)
        answer = Answer(self._input.header(arrival), rgb, result, arrival.is_fresh)
        inferred = time.monotonic()
        in_time = self._outputs.publish_boxes(answer)
        latency = time.monotonic() - arrival.time
        self._events.add('inferred', model=inferred - began)
        if in_time:
            self._events.add('answered', latency=latency)
            self._outputs.publish_points(answer)
        if robot:
            robot.publish(answer)
        if in_time:
            self._outputs.publish_pictures(answer)
        if robot and region:
            robot.learn(cut(rgb, region))
        if (framing := self._input.describe_framing()) != self._framing:
            self._framing = framing
            self._node.get_logger().info(framing or 'using the whole picture')
        return in_time

    def _failed(self, error: Exception) -> None:
        self._failure = explain(error)
        self._events.add('failed', self._failure)
