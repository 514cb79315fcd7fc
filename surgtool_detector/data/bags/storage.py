"""The two kinds of file that hold a bag's messages.

Both are read front to back, in the order of recording, so that a file which lacks its end still
gives everything before the cut. rosbags' own reader refuses such a file outright.
"""

import sqlite3
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Protocol

from mcap import records
from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.stream_reader import MAGIC_SIZE, StreamReader
from zstandard import ZstdError

from surgtool_detector.core.errors import SurgtoolError


class Record(NamedTuple):
    """A serialised message, and when it was recorded."""

    topic: str
    time_ns: int
    data: bytes


class Storage(Protocol):
    """One file of a bag."""

    types: dict[str, str]
    """Each topic's message type."""
    counts: Counter[str]
    """How many messages of each topic it holds."""
    damaged: bool

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages on `topics`, up to any damage."""


class McapStorage:
    """An `.mcap` file."""

    _MAGIC = b'\x89MCAP0\r\n'
    # A failed checksum is a ValueError, and lz4 raises RuntimeError.
    _FAULTS = (McapError, struct.error, ZstdError, ValueError, RuntimeError)

    def __init__(self, path: Path) -> None:
        self._path = path
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self.damaged = False
        if not self._read_summary():
            self.counts = Counter(record.topic for record in self._scan())

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        return (record for record in self._scan() if record.topic in topics)

    def _read_summary(self) -> bool:
        """Take the topics from the index at the file's end, if it has one."""
        with self._path.open('rb') as file:
            if not self._MAGIC.startswith(file.read(MAGIC_SIZE)):
                raise SurgtoolError(f'{self._path}: not an MCAP file')
            file.seek(max(0, self._path.stat().st_size - MAGIC_SIZE))
            if file.read() != self._MAGIC:
                return False
            file.seek(0)
            try:
                summary = SeekingReader(file).get_summary()
            except (*self._FAULTS, OSError):
                return False
        if not (summary and summary.statistics and summary.channels and summary.schemas):
            return False
        for key, channel in summary.channels.items():
            schema = summary.schemas.get(channel.schema_id)
            self.types[channel.topic] = schema.name if schema else ''
            self.counts[channel.topic] += summary.statistics.channel_message_counts.get(key, 0)
        return True

    def _scan(self) -> Iterator[Record]:
        schemas: dict[int, str] = {}
        topics: dict[int, str] = {}
        with self._path.open('rb') as file:
            try:
                for each in StreamReader(file, validate_crcs=True).records:
                    if isinstance(each, records.Message) and each.channel_id in topics:
                        yield Record(topics[each.channel_id], each.log_time, each.data)
                    elif isinstance(each, records.Schema):
                        schemas[each.id] = each.name
                    elif isinstance(each, records.Channel):
                        topics[each.id] = each.topic
                        self.types[each.topic] = schemas.get(each.schema_id, '')
            except self._FAULTS:
                self.damaged = True


class SqliteStorage:
    """A `.db3` file, of any schema version."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.damaged = False
        topics = list(self._query('SELECT id, name, type FROM topics'))
        if self.damaged and not topics and not self._looks_like_sqlite():
            raise SurgtoolError(f'{path}: not a sqlite3 file')
        self._names = {key: name for key, name, _ in topics}
        self.types = {name: kind for _, name, kind in topics}
        keys = self._query('SELECT topic_id FROM messages NOT INDEXED ORDER BY id')
        self.counts = Counter(self._names.get(key, '') for (key,) in keys)
        if self.damaged:  # The last row may have outlived its data.
            self.counts = Counter(record.topic for record in self.records(self.types))

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        keys = ','.join(str(int(key)) for key, name in self._names.items() if name in topics)
        for key, time, data in self._query(
            'SELECT topic_id, timestamp, data FROM messages NOT INDEXED '
            f'WHERE topic_id IN ({keys}) ORDER BY id'
        ):
            yield Record(self._names[key], time, data)

    def _looks_like_sqlite(self) -> bool:
        with self._path.open('rb') as file:
            return b'SQLite format 3\0'.startswith(file.read(16))

    def _query(self, query: str) -> Iterator[tuple]:
        # After a crash the newest messages are in a write-ahead log, which `immutable` ignores.
        mode = 'mode=ro' if Path(f'{self._path}-wal').exists() else 'immutable=1'
        uri = f'{self._path.absolute().as_uri()}?{mode}'
        try:
            with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
                # Lets sqlite open a file that is shorter than its header says. Nothing is written.
                database.execute('PRAGMA writable_schema = ON')
                yield from database.execute(query)
        except sqlite3.DatabaseError:
            self.damaged = True


STORAGES: dict[str, type[McapStorage | SqliteStorage]] = {
    '.mcap': McapStorage,
    '.db3': SqliteStorage,
}
