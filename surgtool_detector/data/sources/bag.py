"""One image topic of a rosbag."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from statistics import median

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import Picture
from surgtool_detector.data.bags.reader import Bag
from surgtool_detector.data.bags.storage import Record
from surgtool_detector.data.bags.types import IMAGE_TYPES
from surgtool_detector.data.messages.detections import NANOSECONDS, stamp_ns
from surgtool_detector.data.messages.images import BitDepth, decode_image
from surgtool_detector.data.sources.base import Entry, Source

_FRAMES_FOR_RATE = 16
_NODE_PICTURES = ('/instruments/overlay', '/instruments/heatmaps/')


class BagSource(Source):
    """Frames in the order of the times at which they were recorded, with their own headers."""

    def __init__(self, path: Path, topic: str | None = None, option: str = '--topic') -> None:
        self.path, self._depth = path, BitDepth()
        self.bag = bag = Bag(path)
        cameras = [t for t in bag.topics(IMAGE_TYPES) if not any(p in t for p in _NODE_PICTURES)]
        if topic is None and len(cameras) == 1:
            topic = cameras[0]
        self.topic = bag.pick(IMAGE_TYPES, topic, 'image', option)
        self.count = bag.counts[self.topic]
        self.cut_short = bag.cut_short
        first = islice(bag.records([self.topic]), _FRAMES_FOR_RATE)
        times = [(self._entry(record).stamp_ns, record.time_ns) for record in first]
        for clock in zip(*times, strict=True):  # The camera's, or else the recorder's.
            if gaps := [after - before for before, after in pairwise(clock) if after > before]:
                self.fps = NANOSECONDS / median(gaps)
                break
        if self.cut_short:
            bag.warn_if_cut(self.topic, self.count)

    def _entries(self) -> Iterator[Entry]:
        read = 0
        for record in self.bag.records([self.topic]):
            read += 1
            yield self._entry(record)
        if read != self.count:  # Damage in the middle, which the bag's index doesn't show.
            self.cut_short = True
            self.bag.warn_if_cut(self.topic, read)

    def _entry(self, record: Record) -> Entry:
        try:
            message = self.bag.message(record)
        except SurgtoolError as error:
            return Entry(partial(_fail, error), record.time_ns)
        header = message.header
        return Entry(partial(decode_image, message, self._depth), stamp_ns(header), header.frame_id)


def _fail(error: SurgtoolError) -> Picture:
    raise error
