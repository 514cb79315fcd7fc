"""Times a node from camera to subscriber, each of the three in a process of its own."""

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
from surgtool_detector.ros.tools import timed_camera
from surgtool_detector.ros.tools.program import Program
from surgtool_detector.ros.tools.rig import Rig
from surgtool_detector.ros.tools.session import Inbox

USUAL_RATES = (30, 60)
HIGHER_RATES = (90, 120, 180, 240, 360, 480, 720)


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


class Stopwatch:
    """The subscriber's side of a timing run."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._inbox = Inbox(rig.node, Detection2DArray, DETECTIONS_TOPIC)

    def run(self, frames: Sequence[Picture], rate: float, seconds: float) -> Run:
        count = max(2, round(rate * seconds))
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, 'frames.npy')
            np.save(path, frames)
            with Program('-m', timed_camera.__name__, str(path), str(rate), str(count)) as camera:
                if camera.process.wait():
                    raise SurgtoolError(f'the camera failed: {camera.last_words}')
                took = int(camera.last_words) / NANOSECONDS
        time.sleep(0.3)
        self._rig.detector.check()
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
