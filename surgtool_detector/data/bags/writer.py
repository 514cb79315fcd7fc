"""Writing detections as a bag that `ros2 bag play` and Foxglove open."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from rosbags.interfaces import Connection
from rosbags.rosbag2 import StoragePlugin, Writer

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.core.records import KEYPOINTS, Detection
from surgtool_detector.data.bags.types import DETECTIONS_TYPE, typestore
from surgtool_detector.data.messages.detections import array_topics, make_header


class DetectionBag:
    """An open bag of `Detection2DArray` topics."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._connections: dict[str, Connection] = {}

    def write(self, detections: Sequence[Detection], stamp_ns: int, frame_id: str) -> None:
        """Add one frame's arrays as the node would publish them, recorded at the stamp."""
        store = typestore()
        types = store.types.__getitem__
        header = make_header(stamp_ns, frame_id, types)
        for topic, build in array_topics(KEYPOINTS).items():
            data = store.serialize_cdr(build(detections, header, types), DETECTIONS_TYPE)
            self.write_serialised(f'/{topic}', stamp_ns, bytes(data))

    def write_serialised(self, topic: str, time_ns: int, data: bytes) -> None:
        """Add an array as it came off the wire. `time_ns` less its stamp counts as latency."""
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, DETECTIONS_TYPE, typestore=typestore()
            )
        self._writer.write(self._connections[topic], time_ns, data)


@contextmanager
def bag_writer(path: Path) -> Iterator[DetectionBag]:
    """Yield an MCAP bag, which becomes the folder `path` if the block succeeds.

    It replaces a bag that was written this way before, and nothing else.
    """
    ours = {'metadata.yaml', f'{path.name}.mcap'}
    if path.exists() and not (path.is_dir() and {file.name for file in path.iterdir()} <= ours):
        raise SurgtoolError(f'{path} exists and is not a bag of detections; move it away')
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f'.{path.name}.', dir=path.parent) as scratch:
        written = Path(scratch, path.name)
        # Version 8 is the newest that both Humble and Jazzy read.
        with Writer(written, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
            yield DetectionBag(writer)
        if path.exists():
            shutil.rmtree(path)
        written.rename(path)
