"""The real node in a process of its own, on a private domain, for the demo, replays and timing."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from rclpy.node import Node
from std_srvs.srv import Trigger

from surgtool_detector.core.records import Picture
from surgtool_detector.data.messages.detections import stamp_ns
from surgtool_detector.data.messages.topics import DETECTIONS_TOPIC, RESET_SERVICE
from surgtool_detector.ros.tools.domain import private_domain
from surgtool_detector.ros.tools.player import Player
from surgtool_detector.ros.tools.program import DETECTOR, Program, ros_arguments
from surgtool_detector.ros.tools.session import Inbox, Received, background_node

START_TIMEOUT = 600.0
"""Seconds. A first start compiles the model."""
ANSWER_TIMEOUT = 60.0


class Harness:
    """A running detector, and a node of ours to publish and subscribe with."""

    def __init__(self, node: Node, detector: Program) -> None:
        self.node = node
        self.detector = detector
        self._reset = node.create_client(Trigger, RESET_SERVICE)

    def warm_up(self, player: Player, rgb: Picture, inboxes: Sequence[Inbox]) -> None:
        """Send `rgb` until every inbox hears of it, then leave no trace in them or in the ids.

        Each end of a topic connects in its own time, and only an answer shows that all have.
        """
        message = player.message(rgb)
        first = time.time_ns()

        def answered() -> bool:
            # Only an answer to the newest frame proves that no other is still on its way.
            frame_id = f'warm-up {time.time_ns() - first}'
            player.send(message, frame_id)
            patience = 0.2 + (time.time_ns() - first) / 1e9
            return all(each.find(lambda h: h.frame_id == frame_id, patience) for each in inboxes)

        self.detector.wait_until(answered, 'a first answer', ANSWER_TIMEOUT)
        self.reset()

    def reset(self) -> None:
        """Make the detector forget its ids."""
        self.detector.wait_until(self._reset.service_is_ready, 'the reset service', ANSWER_TIMEOUT)
        reply = self._reset.call_async(Trigger.Request())
        self.detector.wait_until(reply.done, 'a reset', ANSWER_TIMEOUT)

    def answer(self, inbox: Inbox, stamp: int) -> Received:
        """Wait for the message with this stamp."""
        arrived = partial(inbox.find, lambda header: stamp_ns(header) == stamp, 0.5)
        return self.detector.wait_until(arrived, 'an answer', ANSWER_TIMEOUT)


@contextmanager
def running_detector(
    parameters: Mapping[str, object], program: Sequence[str] = DETECTOR
) -> Iterator[Harness]:
    """Start a detector that listens on /image. Raise with its reason if it cannot start."""
    with (
        private_domain(),
        background_node('surgtool_harness') as node,
        Program(*program, *ros_arguments(parameters)) as detector,
    ):
        detector.wait_until(
            lambda: node.count_subscribers('image') and node.count_publishers(DETECTIONS_TOPIC),
            'the node to start',
            START_TIMEOUT,
        )
        yield Harness(node, detector)
