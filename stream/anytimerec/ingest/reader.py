"""Read each partition from the position that the database holds, and notice when its log has changed beneath us."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import structlog
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from xxhash import xxh3_64_digest

from anytimerec.ingest.hooks import assignment_of, forgive_header_names
from anytimerec.ingest.settings import KafkaSettings
from anytimerec.store import offsets, tenants
from anytimerec.store.clock import now_ms
from anytimerec.store.database import Database
from anytimerec.store.offsets import UNREAD, Position

log = structlog.get_logger()

Record: TypeAlias = ConsumerRecord[bytes, bytes]

# One read is one transaction. Larger ones cost less CPU for each record, but a quiet shop's event waits for a whole
# read of another shop's backlog, and so does a Record call that needs SQLite's write lock.
READ_BYTES = 2**20
SOLE_TENANT_READ_BYTES = 4 * READ_BYTES
FIRST_TURN_RECORDS, LONGEST_TURN_RECORDS = 4, 256
# After this long without news of a partition, its topic may have been replaced unseen.
SILENCE_MS = 5_000
COMMIT_INTERVAL_MS = COMPARE_INTERVAL_MS = 5_000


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
    forgive_header_names()
    return AIOKafkaConsumer(
        **settings.client_options(),
        group_id=group,
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="none",  # a silent reset would hide lost records
        fetch_max_bytes=32 * READ_BYTES,  # so that a few full partitions do not crowd the others out of a fetch
        max_partition_fetch_bytes=READ_BYTES,  # a broker still sends a larger batch when it comes first in a fetch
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
        self._committed_ms = self._compared_ms = 0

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
        most_bytes = SOLE_TENANT_READ_BYTES if tenants.is_sole(self._database) else READ_BYTES
        fetched: dict[TopicPartition, list[Record]] = {}
        astray: dict[TopicPartition, int] = {}  # the first offset of each log that does not hold our offset
        try:
            await self._take_turns(fetched, timeout_s, most_bytes)
        except OffsetOutOfRangeError as error:
            astray = await self.consumer.beginning_offsets(list(error.args[0]))
        except NoOffsetForPartitionError:
            pass  # a partition arrived during the wait, and the next read places it
        if assignment_of(self.consumer) is not self._assignment:
            return []
        stretches = [
            self._resume(one, astray[one]) if one in astray else await self._advance(one, fetched.get(one, []))
            for one in self._cursors
        ]
        return [stretch for stretch in stretches if stretch.end != stretch.start]

    def compare_with_stored(self) -> None:
        """Now and then, look for positions that a restore has moved. On a quiet partition no write would notice."""
        if now_ms() - self._compared_ms > COMPARE_INTERVAL_MS:
            for stored in offsets.every(self._database):
                cursor = self._cursors.get(TopicPartition(stored.topic, stored.partition))
                if cursor and cursor.position.next_offset != stored.next_offset:
                    self.rewind()
            self._compared_ms = now_ms()

    async def commit_to_kafka(self) -> None:
        """Now and then, tell Kafka how far the last read got. Only lag tools use that, so a failure is harmless."""
        reached = {partition: max(cursor.position.next_offset, 0) for partition, cursor in self._cursors.items()}
        if reached != self._committed and now_ms() - self._committed_ms > COMMIT_INTERVAL_MS and not self._must_rewind:
            self._committed_ms = now_ms()
            with suppress(KafkaError, TimeoutError):
                await asyncio.wait_for(self.consumer.commit(reached), 1)
                self._committed = reached

    def _place(self) -> None:
        """Seek to the last record that was stored, to check its fingerprint, or to 0 if the log should hold none."""
        if self._must_rewind or assignment_of(self.consumer) is not self._assignment:
            self._must_rewind, self._assignment, self._cursors = False, assignment_of(self.consumer), {}
        now = now_ms()
        for partition in self.consumer.assignment():
            if partition not in self._cursors or now - self._cursors[partition].heard_ms > SILENCE_MS:
                stored = offsets.starting_point(self._database, *partition)
                self._cursors[partition] = _Cursor(stored, now, now, verified=stored.next_offset <= 0)
                self.consumer.seek(partition, stored.last_offset if stored.fingerprint else 0)

    async def _take_turns(self, fetched: dict[TopicPartition, list[Record]], timeout_s: float, most_bytes: int) -> None:
        """Wait for a record, then fill `fetched` from each partition in turn, so that no backlog holds up the rest."""
        fetched |= await self.consumer.getmany(timeout_ms=int(timeout_s * 1000), max_records=1)
        waiting, turn, size = list(self._cursors) if fetched else [], FIRST_TURN_RECORDS, 0
        while waiting and size < most_bytes:
            partitions, waiting = waiting, []
            for partition in partitions:
                records = (await self.consumer.getmany(partition, max_records=turn)).get(partition, [])
                fetched.setdefault(partition, []).extend(records)
                size += sum([max(record.serialized_value_size, 32) for record in records])  # empty ones cost too
                if len(records) == turn:
                    waiting.append(partition)
            turn = min(2 * turn, LONGEST_TURN_RECORDS)

    async def _advance(self, partition: TopicPartition, records: list[Record]) -> Stretch:
        cursor = self._cursors[partition]
        start = cursor.position
        if now_ms() - cursor.heard_ms > SILENCE_MS:  # the process stood still, so the next read must check the log
            return Stretch(start, start)
        cursor.heard_ms = max(cursor.heard_ms, self.consumer.last_poll_timestamp(partition) or 0)
        if not records and cursor.heard_ms == cursor.placed_ms:
            return Stretch(start, start)
        reached, log_end = await self.consumer.position(partition), self.consumer.last_stable_offset(partition)

        if not cursor.verified and not start.fingerprint:
            if log_end < start.next_offset or (records and records[0].offset < start.next_offset):
                return self._start_over(partition)
            cursor.verified = reached >= start.next_offset
        elif not cursor.verified:
            if reached == start.last_offset < log_end:  # the record to check is on its way
                return Stretch(start, start)
            if not records or fingerprint(records[0]) != start.fingerprint:
                return self._start_over(partition)
            cursor.verified, records = True, records[1:]

        reached = max(reached, start.next_offset)
        cursor.position = _after(start, records, reached)._replace(lag_records=max(log_end - reached, 0))
        return Stretch(start, cursor.position, records)

    def _resume(self, partition: TopicPartition, first_offset: int) -> Stretch:
        """Go on from an offset that lies outside the log, at either end."""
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
        return self._jump(partition, 0, 0)

    def _jump(self, partition: TopicPartition, offset: int, lost: int) -> Stretch:
        start, now = self._cursors[partition].position, now_ms()
        end = start._replace(
            next_offset=offset, last_offset=UNREAD, fingerprint=b"", lost_records=start.lost_records + lost
        )
        self._cursors[partition] = _Cursor(end, now, now, verified=True)
        self.consumer.seek(partition, offset)
        return Stretch(start, end)
