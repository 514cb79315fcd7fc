"""The two kinds of file that hold a bag's messages.

Both give their messages in the order of the recorder's times, which threaded compression does not
keep in the file. A file that lacks its end still gives everything before the cut: rosbags' own
reader refuses it outright.
"""

import heapq
import sqlite3
import struct
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Protocol

import numpy as np
from mcap import records
from mcap.exceptions import McapError
from mcap.reader import SeekingReader
from mcap.stream_reader import MAGIC_SIZE, StreamReader, breakup_chunk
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
    # A failed checksum is a ValueError, an unknown channel a KeyError, and lz4 raises RuntimeError.
    _FAULTS = (McapError, struct.error, ZstdError, ValueError, KeyError, RuntimeError)

    def __init__(self, path: Path) -> None:
        self._path = path
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self.damaged = False
        self._places: dict[str, array] | None = None
        """By topic, where the file has no index: each message's time, block and place in it."""
        if not self._read_summary():
            self._places = self._scan()
            self.counts = Counter({topic: len(own) // 3 for topic, own in self._places.items()})

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        with self._path.open('rb') as file:
            try:
                if self._places is None:
                    indexed = SeekingReader(file, validate_crcs=True).iter_messages(topics)
                    yield from (Record(on.topic, m.log_time, m.data) for _, on, m in indexed)
                else:
                    yield from _in_time_order(file, self._places, topics)
            except self._FAULTS:
                self.damaged = True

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
        if not summary.chunk_indexes:
            return False
        for key, channel in summary.channels.items():
            schema = summary.schemas.get(channel.schema_id)
            self.types[channel.topic] = schema.name if schema else ''
            self.counts[channel.topic] += summary.statistics.channel_message_counts.get(key, 0)
        return True

    def _scan(self) -> dict[str, array]:
        """Read the file from its start, for its topics and the places of their messages."""
        schemas: dict[int, str] = {}
        topics: dict[int, str] = {}
        places: dict[str, array] = defaultdict(lambda: array('Q'))
        with self._path.open('rb') as file:
            try:
                offset = MAGIC_SIZE
                for block in StreamReader(file, emit_chunks=True).records:
                    for place, each in enumerate(_unpacked(block)):
                        if isinstance(each, records.Message) and each.channel_id in topics:
                            places[topics[each.channel_id]].extend((each.log_time, offset, place))
                        elif isinstance(each, records.Schema):
                            schemas[each.id] = each.name
                        elif isinstance(each, records.Channel):
                            topics[each.id] = each.topic
                            self.types[each.topic] = schemas.get(each.schema_id, '')
                    offset = file.tell()
            except self._FAULTS:
                self.damaged = True
        return dict(places)


def _unpacked(block: Any) -> list[Any]:
    """The records in a chunk, or a record that stands by itself."""
    return breakup_chunk(block, validate_crc=True) if isinstance(block, records.Chunk) else [block]


def _in_time_order(
    file: BinaryIO, places: dict[str, array], topics: Collection[str]
) -> Iterator[Record]:
    @lru_cache(maxsize=2)
    def block_at(offset: int) -> list[Any]:
        file.seek(offset)
        return _unpacked(next(StreamReader(file, skip_magic=True, emit_chunks=True).records))

    def sorted_places(topic: str) -> Iterator[tuple]:
        rows = np.reshape(places.get(topic, []), (-1, 3))
        return ((*row.tolist(), topic) for row in rows[np.argsort(rows[:, 0], kind='stable')])

    for time, offset, place, topic in heapq.merge(*map(sorted_places, topics)):
        yield Record(topic, time, block_at(offset)[place].data)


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
        # Sorted here, since sqlite would give nothing of a table that it cannot read to the end.
        found = self._query(
            f'SELECT timestamp, id FROM messages NOT INDEXED WHERE topic_id IN ({keys}) ORDER BY id'
        )
        rows = np.fromiter(found, np.dtype((np.int64, 2)))
        ids = ((int(key),) for key in rows[np.argsort(rows[:, 0], kind='stable'), 1])
        for key, time, data in self._query(
            'SELECT topic_id, timestamp, data FROM messages WHERE id = ?', ids
        ):
            yield Record(self._names[key], time, data)

    def _looks_like_sqlite(self) -> bool:
        with self._path.open('rb') as file:
            return b'SQLite format 3\0'.startswith(file.read(16))

    def _query(self, query: str, values: Iterable[tuple] = ((),)) -> Iterator[tuple]:
        """The rows of `query`, run once with each of `values`, up to any damage."""
        # After a crash the newest messages are in a write-ahead log, which `immutable` ignores.
        mode = 'mode=ro' if Path(f'{self._path}-wal').exists() else 'immutable=1'
        uri = f'{self._path.absolute().as_uri()}?{mode}'
        try:
            with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as database:
                # Lets sqlite open a file that is shorter than its header says. Nothing is written.
                database.execute('PRAGMA writable_schema = ON')
                for each in values:
                    yield from database.execute(query, each)
        except sqlite3.DatabaseError:
            self.damaged = True


STORAGES: dict[str, type[McapStorage | SqliteStorage]] = {
    '.mcap': McapStorage,
    '.db3': SqliteStorage,
}
