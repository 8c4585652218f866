"""List and replay the dead letters that are waiting.

A dead-letter topic is a queue with a stored position. A replay folds its records straight into the database, so the
shop's own topic is never written to, and puts those that fail again back at the end.
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

from aiokafka import TopicPartition
from aiokafka.errors import KafkaTimeoutError

from anytimerec.ingest import dead_letters, topics
from anytimerec.ingest.checkpoint import Checkpoint
from anytimerec.ingest.intake import DeadLetter
from anytimerec.ingest.reader import Reader, Stretch, new_consumer
from anytimerec.ingest.settings import DEAD_LETTERS, KafkaSettings
from anytimerec.store.clock import now_ms
from anytimerec.store.database import Database

PATIENCE_MS = 30_000


class Replayed(NamedTuple):
    accepted: int
    still_dead: int


async def waiting(database: Database, settings: KafkaSettings, limit: int) -> list[DeadLetter]:
    """List the oldest letters that no replay has taken in."""
    letters: dict[tuple[str, int, int], DeadLetter] = {}  # nothing is stored here, so the reader may repeat itself
    async with aclosing(_reads(database, settings)) as reads:
        async for stretch in reads:
            letters |= {(one.topic, one.partition, one.offset): dead_letters.unwrap(one) for one in stretch.records}
            if len(letters) >= limit:
                break
    return list(letters.values())[:limit]


async def replay(database: Database, settings: KafkaSettings) -> Replayed:
    read = still_dead = 0
    producer = dead_letters.new_producer(settings)
    async with topics.started(producer, settings), aclosing(_reads(database, settings)) as reads:
        async for stretch in reads:
            checkpoint = Checkpoint(database, settings, [stretch])
            await checkpoint.send_dead_letters(producer)
            checkpoint.commit()
            read, still_dead = read + len(stretch.records), still_dead + len(checkpoint.intake.dead_letters)
    return Replayed(read - still_dead, still_dead)


async def _reads(database: Database, settings: KafkaSettings) -> AsyncGenerator[Stretch]:
    """Read each dead-letter topic from its stored position up to where it ends now."""
    names = {topic.name + DEAD_LETTERS for topic in settings.topics}
    partitions = await topics.partitions(settings, names)
    if not partitions:
        return
    async with topics.started(new_consumer(settings, group=None), settings) as consumer:
        consumer.assign(partitions)
        ends: dict[TopicPartition, int] = await consumer.end_offsets(partitions)
        reader, deadline_ms = Reader(database, consumer), now_ms() + PATIENCE_MS
        while ends:
            for stretch in await reader.read(0.1):
                partition = TopicPartition(stretch.start.topic, stretch.start.partition)
                if partition in ends:
                    yield stretch.before(ends[partition])
                    deadline_ms = now_ms() + PATIENCE_MS
            ends = {partition: end for partition, end in ends.items() if not reader.has_reached(partition, end)}
            if now_ms() > deadline_ms:
                raise KafkaTimeoutError("the dead letters did not arrive")
