"""Predictions from the `Detection2DArray` messages in a bag, matched to frames by their stamps."""

import logging
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from surgtool_detector.core.errors import SurgtoolError, located
from surgtool_detector.core.progress import progress
from surgtool_detector.core.records import LabelledFrame
from surgtool_detector.data.bags.reader import Bag
from surgtool_detector.data.bags.types import DETECTIONS_TYPE
from surgtool_detector.data.labels.pictures import by_source, check_labelled
from surgtool_detector.data.messages.detections import NANOSECONDS, read_detections, stamp_ns
from surgtool_detector.data.sources import open_source
from surgtool_detector.evaluation.loaders import Key, Predictions

log = logging.getLogger(__name__)

_LONGEST_LATENCY = 10 * NANOSECONDS
"""An answer that seems older than this was stamped by another clock than the recorder's."""


class Timeline:
    """The frames' stamps, which may repeat, as they do when a bag loops."""

    def __init__(self) -> None:
        self.keys: list[Key] = []
        self._places: dict[int, list[int]] = {}
        self._last: dict[str, int] = {}
        self.stuck = 0
        """How many frames have the stamp of the one before."""

    def add(self, source: Path, stamps: Mapping[int, int]) -> None:
        """Add all of a source's frames, given their stamps by index."""
        for index, stamp in stamps.items():
            places = self._places.setdefault(stamp, [])
            if places and (other := self.keys[places[0]][0]) != source:
                raise SurgtoolError(
                    f'{other} and {source} have frames with the same stamp, so answers in one bag '
                    'fit both; score one source at a time'
                )
            places.append(len(self.keys))
            self.keys.append((source, index))
        self.stuck += sum(before == after for before, after in pairwise(stamps.values()))

    def frame_for(self, topic: str, stamp: int) -> Key | None:
        """The frame that a topic's next message is for: the next with its stamp, or the last."""
        if (places := self._places.get(stamp)) is None:
            return None
        following = bisect_right(places, self._last.get(topic, -1))
        self._last[topic] = place = places[min(following, len(places) - 1)]
        return self.keys[place]


def add_from_bag(
    predictions: Predictions,
    path: Path,
    frames: Sequence[LabelledFrame],
    topic: str | None = None,
    detections_topic: str | None = None,
) -> None:
    """Add what the bag at `path` holds for the sources of `frames`. `topic` is the images'."""
    bag = Bag(path)
    topics = boxes_topic, *point_topics = _topics(bag, detections_topic)
    timeline = Timeline()
    for source_path, indices in by_source(frames).items():
        source = open_source(source_path, topic)
        stamps = source.stamps()
        timeline.add(source_path, stamps)
        unread = [index for index in indices if index not in stamps]
        check_labelled(source, indices, unread)
        predictions.unread.update((source_path, index) for index in unread)
    count = bag.counts[boxes_topic]
    if timeline.stuck > len(timeline.keys) / 2 and count != len(timeline.keys):
        raise SurgtoolError(
            f'{frames[0].source}: the stamps do not advance, so the {count} answers cannot be '
            f'matched to its {len(timeline.keys)} frames'
        )
    labelled = {(frame.source, frame.frame) for frame in frames}
    arrays: dict[str, dict[Key, Any]] = {each: {} for each in topics}
    read = strays = 0
    for record in progress(bag.records(topics), path.name, sum(bag.counts[t] for t in topics)):
        with located(f'{path}, {record.topic}'):
            message = bag.message(record)
            stamp = stamp_ns(message.header)
            key = timeline.frame_for(record.topic, stamp)
            if key in labelled:
                arrays[record.topic].setdefault(key, message)
            if record.topic != boxes_topic:
                continue
            read += 1
            if key is None:
                strays += 1
                continue
            predictions.add(key, read_detections(message), is_labelled=False)
        if 0 < record.time_ns - stamp < _LONGEST_LATENCY:
            predictions.latencies.append((record.time_ns - stamp) / 1e6)
    bag.warn_if_cut(boxes_topic, read)
    if strays == read:
        raise SurgtoolError(
            f'{path}: no stamp on {boxes_topic} is that of a frame of {frames[0].source}'
        )
    if strays:
        log.warning(f'{path}: {strays} of {read} answers have a stamp that no frame has')
    predictions.detections |= {
        key: read_detections(boxes, *(arrays[each].get(key) for each in point_topics))
        for key, boxes in arrays[boxes_topic].items()
    }
    predictions.latency_of = "from a frame's stamp to the recording of its answer"


def _topics(bag: Bag, wanted: str | None) -> list[str]:
    """The topic of the boxes, then those of the tips and the keypoints beside it, or ''."""
    boxes = [
        topic
        for topic in bag.topics([DETECTIONS_TYPE])
        if not topic.endswith(('/tips', '/keypoints'))
    ]
    if wanted is None and len(boxes) == 1:
        wanted = boxes[0]
    topic = bag.pick([DETECTIONS_TYPE], wanted, 'Detection2DArray', '--detections-topic')
    beside = (f'{topic.rpartition("/")[0]}/{name}' for name in ('tips', 'keypoints'))
    return [topic, *(each if bag.types.get(each) == DETECTIONS_TYPE else '' for each in beside)]
