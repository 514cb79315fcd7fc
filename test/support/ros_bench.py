"""A camera, a subscriber and a lifecycle manager around the real node, all over rclpy."""

import itertools
import signal
import threading
import time
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from vision_msgs.msg import Detection2DArray

from surgtool_detector import Detector
from surgtool_detector.data.messages.detections import read_detections
from surgtool_detector.ros.node.node import DetectorNode
from surgtool_detector.ros.tools.player import Player
from surgtool_detector.ros.tools.program import DETECTOR, Program, ros_arguments
from surgtool_detector.ros.tools.session import Inbox, background_node, spinning
from surgtool_detector.synthetic import Scene

PATIENCE = 90.0
"""Seconds. Only a test that fails waits this long, however busy the machine."""
BLANK = np.zeros((480, 640, 3), np.uint8)
_numbers = itertools.count()


@cache
def _scene():
    return Scene(0)


@cache
def scene_frame(index=0):
    return _scene().frame(index)


@cache
def reference():
    return Detector(device='cpu', track=False)


def until(condition):
    """Return the first true value of `condition`."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, 'it never happened'
        time.sleep(0.01)
    return value


def assert_same_boxes(found, expected, within=0.01):
    """Both hold at least one detection, and the same classes in the same places."""
    assert expected
    found, expected = (sorted(each, key=lambda d: d.box) for each in (found, expected))
    assert [d.instrument for d in found] == [d.instrument for d in expected]
    for one, other in zip(found, expected, strict=True):
        assert one.box == pytest.approx(other.box, abs=within)


class Bench:
    """The other end of each of the node's topics and services, in the node's namespace."""

    def __init__(self, node, namespace, topic='image'):
        self.node, self.namespace, self.topic = node, namespace, f'{namespace}/{topic}'
        self.boxes = self.inbox(Detection2DArray, 'instruments/detections')
        self._diagnostics = Inbox(node, DiagnosticArray, '/diagnostics')
        self._clients = {}
        self._camera = None

    @property
    def camera(self):
        self._camera = self._camera or Player(self.node, self.topic)
        return self._camera

    def inbox(self, kind, topic):
        return Inbox(self.node, kind, f'{self.namespace}/{topic}')

    def send(self, picture, stamp=None, camera=None):
        """Publish an RGB array or a ready message, and return its `frame_id`, which is unique."""
        camera, frame_id = camera or self.camera, f'frame {next(_numbers)}'
        message = camera.message(picture) if isinstance(picture, np.ndarray) else picture
        camera.send(message, frame_id, stamp)
        return frame_id

    def answer(self, frame_id, inbox=None, timeout=PATIENCE):
        while received := (inbox or self.boxes).take(timeout):
            if received.message.header.frame_id == frame_id:
                return received.message
        return None

    def connect(self, *inboxes, picture=BLANK, camera=None):
        """Send until the boxes and each of `inboxes` answer one frame. Return those answers."""
        waits = itertools.count(0.2, 0.1)

        def answers():
            frame_id, wait = self.send(picture, camera=camera), next(waits)
            heard = [self.answer(frame_id, inbox, wait) for inbox in (self.boxes, *inboxes)]
            return None not in heard and heard

        return until(answers)

    def detect(self, picture, stamp=None):
        """Send one frame, once, and return the detections that answer it."""
        boxes = self.answer(self.send(picture, stamp))
        assert boxes is not None
        return read_detections(boxes)

    def call(self, kind, name, **request):
        if name not in self._clients:
            self._clients[name] = self.node.create_client(kind, f'{self.namespace}/{name}')
        until(self._clients[name].service_is_ready)
        reply = self._clients[name].call_async(kind.Request(**request))
        until(reply.done)
        return reply.result()

    def set(self, name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        reply = self.call(SetParameters, 'surgtool_detector/set_parameters', parameters=parameters)
        return reply.results[0]

    def change(self, verb):
        transition = Transition(id=getattr(Transition, f'TRANSITION_{verb.upper()}'))
        reply = self.call(ChangeState, 'surgtool_detector/change_state', transition=transition)
        return reply.success

    def state(self):
        return self.call(GetState, 'surgtool_detector/get_state').current_state.label

    def status(self, part, wanted=lambda status: True, meanwhile=lambda: None):
        """Wait for a diagnostic on 'image' or 'model' that is `wanted`."""
        name = f'{self.namespace[1:]}/surgtool_detector: {part}'

        def found():
            meanwhile()
            reports = self._diagnostics.take_all()
            statuses = (status for report, _ in reports for status in report.status)
            return next((s for s in statuses if s.name == name and wanted(s)), None)

        return until(found)


def values(status):
    return {pair.key: pair.value for pair in status.values}


def _arguments(topic, parameters):
    namespace = f'/rig_{next(_numbers)}'
    # No result is late by default, so that a busy machine changes nothing.
    parameters = {'device': 'cpu', 'max_age': 0, **parameters}
    return namespace, ros_arguments(parameters, [f'__ns:={namespace}', f'image:={topic}'])


@contextmanager
def node_in_thread(topic='image', stereo=False, **parameters):
    """The node in this process, where a test can slow or break its model."""
    namespace, arguments = _arguments(topic, parameters)

    def make(context):
        node = DetectorNode(threading.Event(), stereo, context=context, cli_args=arguments)
        assert node.autostart()
        return node

    with spinning(make), background_node('bench') as node:
        yield Bench(node, namespace, topic)


@contextmanager
def node_in_process(topic='image', python=DETECTOR, **parameters):
    """The node as users run it. The bench's `program` is its process."""
    namespace, arguments = _arguments(topic, parameters)
    with Program(*python, *arguments) as program, background_node('bench') as node:
        bench = Bench(node, namespace, topic)
        bench.program = program
        try:
            yield bench
        finally:
            print(program.output)


@contextmanager
def launched(*arguments):
    """`ros2 launch` with these arguments, and a node to talk to what it starts."""
    ros2 = 'import sys; from ros2cli.cli import main; sys.exit(main())'
    with Program('-c', ros2, 'launch', *arguments) as program, background_node('bench') as node:
        try:
            yield program, node
        finally:
            program.process.send_signal(signal.SIGINT)  # On SIGTERM, launch leaves its nodes.
            program.process.wait(60)
            print(program.output)
