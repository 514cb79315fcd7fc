"""Times a node from camera to subscriber, each of the three in a process of its own."""

import itertools
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from vision_msgs.msg import Detection2DArray

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Picture
from surgtool_detector.data.messages.detections import NANOSECONDS, stamp_ns
from surgtool_detector.data.messages.topics import DETECTIONS_TOPIC
from surgtool_detector.ros.tools.harness import Harness
from surgtool_detector.ros.tools.player import Player, paced
from surgtool_detector.ros.tools.program import Program, ending_on_sigterm
from surgtool_detector.ros.tools.session import Inbox, background_node

USUAL_RATES = (30, 60)
HIGHER_RATES = (90, 120, 180, 240, 360, 480, 720)
WARM_UP_SECONDS = 0.7
"""Lets the node connect and meet the new size, as it has in any run longer than this."""


@dataclass(frozen=True)
class Run:
    rate: float
    sent: int
    camera_rate: float
    """What the camera kept up, which a busy machine holds below `rate`."""
    latencies: dict[int, float]
    """Milliseconds, by the stamp of each frame that was answered."""

    @property
    def lost(self) -> float:
        return 1 - len(self.latencies) / self.sent

    @property
    def held(self) -> bool:
        return self.lost < 0.01 and self.camera_rate > 0.97 * self.rate


class LatencyMeter:
    """The subscriber's side of a timing run."""

    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._inbox = Inbox(harness.node, Detection2DArray, DETECTIONS_TOPIC)

    def run(self, frames: Sequence[Picture], rate: float, seconds: float) -> Run:
        count = max(2, round(rate * seconds))
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, 'frames.npy')
            np.save(path, frames)
            with Program('-m', __name__, str(path), str(rate), str(count)) as camera:
                if camera.process.wait():
                    raise SurgtoolError(f'the camera failed: {camera.last_words}')
                took = int(camera.last_words) / NANOSECONDS
        time.sleep(0.3)
        self._harness.detector.check()
        answers = ((message.header, received) for message, received in self._inbox.take_all())
        latencies = {
            stamp_ns(header): (received - stamp_ns(header)) / 1e6
            for header, received in answers
            if int(header.frame_id) >= 0
        }
        return Run(rate, count, (count - 1) / took, latencies)

    def climb(self, frames: Sequence[Picture], seconds: float) -> Iterator[Run]:
        """Run at the usual rates, then at higher ones until one is not held."""
        for rate in (*USUAL_RATES, *HIGHER_RATES):
            run = self.run(frames, rate, seconds)
            yield run
            if rate >= USUAL_RATES[-1] and not run.held:
                return


def _camera(path: str, rate: float, count: int) -> None:
    """The camera's process. It plays from memory, so that decoding takes nothing from the node.

    Each frame's `frame_id` is its number, which is negative during the warm-up.
    """
    with ending_on_sigterm(), background_node('surgtool_camera') as node:
        player = Player(node, 'image')
        messages = itertools.cycle([player.message(frame) for frame in np.load(path)])
        player.wait_until_heard(30)
        numbers = paced(range(-round(WARM_UP_SECONDS * rate), count), rate)
        stamps = [player.send(next(messages), str(number)) for number in numbers]
        player.flush()
    print(stamps[-1] - stamps[-count])


if __name__ == '__main__':
    _camera(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
