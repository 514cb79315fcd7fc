"""A rosbag2 in any form that `ros2 bag record` leaves, also after a crash."""

import logging
import shutil
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from rosbags.serde import SerdeError
from zstandard import FRAME_HEADER, ZstdDecompressor, ZstdError

from surgtool_detector.core.errors import SurgtoolError
from surgtool_detector.data.bags.files import COMPRESSED, METADATA, is_storage
from surgtool_detector.data.bags.storage import STORAGES, Record, Storage
from surgtool_detector.data.bags.types import typestore
from surgtool_detector.data.paths import files_in, read_yaml

log = logging.getLogger(__name__)


class Bag:
    """A bag's folder, or one storage file: MCAP or sqlite3, split or whole, compressed or not."""

    def __init__(self, path: Path) -> None:
        self.path = path = path.parent if path.name == METADATA else path
        files = files_in(path, (*STORAGES, COMPRESSED)) if path.is_dir() else [path]
        if not (files := list(filter(is_storage, files))):
            raise SurgtoolError(f'{path}: not a rosbag, nor an .mcap or .db3 file of one')
        # A crash while a file is being compressed leaves the original beside half of its copy.
        files = [f for f in files if f.suffix != COMPRESSED or f.with_suffix('') not in files]
        self._unfinished = path.is_dir() and not (path / METADATA).exists()
        self._stated: Counter[str] = Counter()
        if path.is_dir() and not self._unfinished:
            files = self._read_metadata(files)
        storages = [self._open(file) for file in files]
        self._stated |= sum((each.counts for each in storages), Counter())
        # Frames after a gap would be numbered wrongly.
        last = next((place for place, each in enumerate(storages) if each.damaged), len(storages))
        self._storages = storages[: last + 1]
        self.types = {topic: kind for each in storages for topic, kind in each.types.items()}
        self.counts: Counter[str] = sum((each.counts for each in self._storages), Counter())

    @property
    def cut_short(self) -> bool:
        """Whether the recording is known to lack messages, or was never closed."""
        damaged = any(each.damaged for each in self._storages)
        return damaged or self._unfinished or self.counts.total() < self._stated.total()

    def pick(self, types: Collection[str], wanted: str | None, what: str, option: str) -> str:
        """The topic `wanted`, or else the only one of `types` that has messages."""
        topics = self.topics(types)
        if not topics:
            cause = 'is cut short before any' if self.cut_short else 'holds no'
            raise SurgtoolError(f'{self.path}: the bag {cause} {what} messages')
        if wanted is None and len(topics) == 1:
            return topics[0]
        for topic in topics:
            if wanted is not None and topic.lstrip('/') == wanted.lstrip('/'):
                return topic
        fault = f'several {what} topics' if wanted is None else f'no {what} messages on {wanted}'
        raise SurgtoolError(f'{self.path}: {fault}; give {option} one of {", ".join(topics)}')

    def topics(self, types: Collection[str]) -> list[str]:
        """The topics of `types` that have messages."""
        return sorted(t for t, kind in self.types.items() if kind in types and self.counts[t])

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The serialised messages on `topics`, in the order that `ros2 bag play` sends them."""
        for storage in self._storages:
            yield from storage.records(topics)
            if storage.damaged:  # In its middle, which shows only now.
                return

    def message(self, record: Record) -> Any:
        """A record, deserialised."""
        data, kind = record.data, self.types[record.topic]
        try:
            if data.startswith(FRAME_HEADER):  # Plain CDR starts with a zero.
                data = ZstdDecompressor().decompressobj().decompress(data)
            return typestore().deserialize_cdr(data, kind)
        except (SerdeError, ZstdError) as error:
            raise SurgtoolError(f'the message is not a valid {kind}') from error

    def warn_if_cut(self, topic: str, read: int) -> None:
        """Say how much of a bag that is cut short could be read."""
        if self.cut_short:
            stated = self._stated[topic]
            share = f'{read} of its {stated}' if stated > read else read
            log.warning(
                f'{self.path} is cut short or was never closed: read {share} messages on {topic}'
            )

    def _read_metadata(self, files: list[Path]) -> list[Path]:
        """Note the counts that the recorder stated, and check that no file of its list is gone."""
        metadata = self.path / METADATA
        try:
            facts = read_yaml(metadata)['rosbag2_bagfile_information']
            listed = [Path(name).name for name in facts['relative_file_paths']]
            for each in facts['topics_with_message_count']:
                self._stated[each['topic_metadata']['name']] += int(each['message_count'])
        except (SurgtoolError, KeyError, TypeError, ValueError):
            self._unfinished = True  # The recorder died as it wrote this.
            return files
        present = {file.name.removesuffix(COMPRESSED): file for file in files}
        for name in listed:
            if name.removesuffix(COMPRESSED) not in present:
                raise SurgtoolError(f'{metadata} lists {name}, which is missing')
        return [present[name.removesuffix(COMPRESSED)] for name in listed]

    def _open(self, file: Path) -> Storage:
        plain = file
        if file.suffix == COMPRESSED:
            scratch = mkdtemp(prefix='surgtool-bag-')
            weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
            plain = Path(scratch, file.stem)
            with file.open('rb') as packed, plain.open('wb') as unpacked:
                try:
                    ZstdDecompressor().copy_stream(packed, unpacked)
                except ZstdError as error:
                    raise SurgtoolError(f'{file}: {error}') from error
        return STORAGES[plain.suffix](plain)
