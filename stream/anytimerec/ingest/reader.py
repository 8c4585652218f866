"""Read each partition from the position that the database holds, and notice when its log has changed beneath us."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from xxhash import xxh3_64_digest

from anytimerec.ingest.hooks import assignment_of
from anytimerec.ingest.settings import KafkaSettings
from anytimerec.store import offsets
from anytimerec.store.clock import now_ms
from anytimerec.store.database import Database
from anytimerec.store.offsets import UNREAD, Position

log = structlog.get_logger()

Record = ConsumerRecord[bytes, bytes]

# One read is one transaction. These bound its memory, and how long it holds SQLite's write lock.
MAX_READ_RECORDS = 50_000
MAX_FETCH_BYTES = 4 * 2**20
# After this long without news of a partition, its topic may have been replaced unseen.
SILENCE_MS = 5_000
COMMIT_INTERVAL_MS = 5_000


class Stretch(NamedTuple):
    """The records of one partition between two positions. Without records, only the position has news."""

    start: Position
    end: Position
    records: Sequence[Record] = ()

    def before(self, offset: int) -> "Stretch":
        """Cut the stretch off at `offset`."""
        records = [record for record in self.records if record.offset < offset]
        if len(records) == len(self.records):
            return self
        return Stretch(self.start, _after(self.start, records, offset), records)


@dataclass
class _Cursor:
    position: Position
    placed_ms: int
    heard_ms: int  # when the broker last answered for this partition, or else `placed_ms`
    verified: bool  # whether the log is known to be the one that `position` speaks of


def fingerprint(record: Record) -> bytes:
    return xxh3_64_digest(b"%d %d %b" % (record.offset, record.timestamp, record.value or b""))


def _after(start: Position, records: Sequence[Record], next_offset: int) -> Position:
    end = start._replace(next_offset=next_offset)
    return end._replace(last_offset=records[-1].offset, fingerprint=fingerprint(records[-1])) if records else end


def new_consumer(settings: KafkaSettings, group: str | None) -> AIOKafkaConsumer:
    return AIOKafkaConsumer(
        **settings.client_options(),
        group_id=group,
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="none",  # a silent reset would hide lost records
        fetch_max_bytes=MAX_FETCH_BYTES,
        max_partition_fetch_bytes=MAX_FETCH_BYTES,
        consumer_timeout_ms=1_000,  # how often the idle fetcher wakes
        heartbeat_interval_ms=1_000,  # a member learns of a rebalance from its heartbeat
        rebalance_timeout_ms=30_000,
        max_poll_interval_ms=2**31 - 1,  # Faust does not poll for a member without partitions, which must still stay
        metadata_max_age_ms=5_000,  # how soon added partitions are found
    )


class Reader:
    """Each read goes on where the last one ended. If a read was not stored, call `rewind`."""

    def __init__(self, database: Database, consumer: AIOKafkaConsumer) -> None:
        self.consumer = consumer
        self._database = database
        self._cursors: dict[TopicPartition, _Cursor] = {}
        self._assignment: object = None
        self._must_rewind = False
        self._committed: dict[TopicPartition, int] = {}
        self._committed_ms = 0

    def rewind(self) -> None:
        """Start the next read from the stored positions. Any thread may call this."""
        self._must_rewind = True

    def in_touch(self) -> bool:
        """Whether the broker has answered for any partition since the reader was last placed there."""
        return any(cursor.heard_ms > cursor.placed_ms for cursor in list(self._cursors.values()))

    def has_reached(self, partition: TopicPartition, offset: int) -> bool:
        cursor = self._cursors[partition]
        return cursor.verified and cursor.position.next_offset >= offset

    async def read(self, timeout_s: float) -> list[Stretch]:
        self._place()
        fetched: dict[TopicPartition, list[Record]] = {}
        try:
            fetched = await self.consumer.getmany(timeout_ms=int(timeout_s * 1000), max_records=MAX_READ_RECORDS)
        except OffsetOutOfRangeError as error:
            return await self._recover(error.args[0])
        except NoOffsetForPartitionError:
            pass  # a partition arrived during the wait, and the next read places it
        if assignment_of(self.consumer) is not self._assignment:
            return []
        stretches = [await self._advance(partition, fetched.get(partition, [])) for partition in self._cursors]
        return [stretch for stretch in stretches if stretch.end != stretch.start]

    async def commit_to_kafka(self) -> None:
        """Now and then, tell Kafka how far the last read got. Only lag tools use that, so a failure is harmless."""
        reached = {partition: max(cursor.position.next_offset, 0) for partition, cursor in self._cursors.items()}
        if reached != self._committed and now_ms() - self._committed_ms > COMMIT_INTERVAL_MS and not self._must_rewind:
            self._committed_ms = now_ms()
            with suppress(KafkaError, TimeoutError):
                await asyncio.wait_for(self.consumer.commit(reached), 1)
                self._committed = reached

    def _place(self) -> None:
        """Seek to the last record that was stored, so that its fingerprint can be checked."""
        if self._must_rewind or assignment_of(self.consumer) is not self._assignment:
            self._must_rewind, self._assignment, self._cursors = False, assignment_of(self.consumer), {}
        now = now_ms()
        for partition in self.consumer.assignment():
            if partition not in self._cursors or now - self._cursors[partition].heard_ms > SILENCE_MS:
                stored = offsets.get(self._database, *partition)
                self._cursors[partition] = _Cursor(stored, now, now, verified=not stored.fingerprint)
                self.consumer.seek(partition, stored.last_offset if stored.fingerprint else max(stored.next_offset, 0))

    async def _advance(self, partition: TopicPartition, records: list[Record]) -> Stretch:
        cursor = self._cursors[partition]
        start = cursor.position
        cursor.heard_ms = max(cursor.heard_ms, self.consumer.last_poll_timestamp(partition) or 0)
        if not records and cursor.heard_ms == cursor.placed_ms:
            return Stretch(start, start)
        reached, log_end = await self.consumer.position(partition), self.consumer.last_stable_offset(partition)

        if not cursor.verified:
            if reached == start.last_offset < log_end:  # the record to check is on its way
                return Stretch(start, start)
            if not records or fingerprint(records[0]) != start.fingerprint:
                return self._start_over(partition)
            cursor.verified, records = True, records[1:]

        reached = max(reached, start.next_offset)
        cursor.position = _after(start, records, reached)._replace(lag_records=max(log_end - reached, 0))
        return Stretch(start, cursor.position, records)

    async def _recover(self, partitions: Iterable[TopicPartition]) -> list[Stretch]:
        """Go on from an offset that lies outside the log, at either end."""
        firsts = await self.consumer.beginning_offsets(list(partitions))
        if assignment_of(self.consumer) is not self._assignment:
            return []
        return [self._resume(partition, first) for partition, first in firsts.items()]

    def _resume(self, partition: TopicPartition, first_offset: int) -> Stretch:
        cursor = self._cursors[partition]
        start = cursor.position
        if first_offset <= (start.next_offset if cursor.verified else start.last_offset):
            return self._start_over(partition)  # the offset was not too early, so the log ends before it
        lost = 0 if start.next_offset == UNREAD else max(first_offset - start.next_offset, 0)
        if lost:
            log.error("Kafka deleted records before they were read", **partition._asdict(), lost_records=lost)
        return self._jump(partition, max(first_offset, start.next_offset), lost)

    def _start_over(self, partition: TopicPartition) -> Stretch:
        unread = self._cursors[partition].position.lag_records
        log.warning("the topic was recreated or cut short; reading it again", **partition._asdict(), unread=unread)
        return self._jump(partition, UNREAD, 0)

    def _jump(self, partition: TopicPartition, offset: int, lost: int) -> Stretch:
        start, now = self._cursors[partition].position, now_ms()
        end = start._replace(
            next_offset=offset, last_offset=UNREAD, fingerprint=b"", lost_records=start.lost_records + lost
        )
        self._cursors[partition] = _Cursor(end, now, now, verified=True)
        self.consumer.seek(partition, max(offset, 0))
        return Stretch(start, end)
