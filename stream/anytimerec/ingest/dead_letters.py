"""Set records aside in `<topic>.dead-letters`: unchanged, but for headers that say why, and where they came from."""

from collections.abc import Sequence
from dataclasses import replace

import structlog
from aiokafka import AIOKafkaProducer
from aiokafka.errors import MessageSizeTooLargeError, RecordListTooLargeError

from anytimerec.ingest.intake import DeadLetter
from anytimerec.ingest.reader import Record
from anytimerec.ingest.settings import DEAD_LETTERS, KafkaSettings

log = structlog.get_logger()

REASON, PARTITION, OFFSET, TIME = (f"dead-letter-{name}" for name in ("reason", "partition", "offset", "time-ms"))
MAX_REASON_CHARACTERS = 500


def new_producer(settings: KafkaSettings) -> AIOKafkaProducer:
    return AIOKafkaProducer(**settings.client_options(), acks="all", compression_type="gzip", max_batch_size=2**19)


async def send(producer: AIOKafkaProducer, topic: str, letters: Sequence[DeadLetter]) -> None:
    """Return once Kafka holds all the letters. They go to one partition, so that a replay keeps their order."""
    sent = 0
    while sent < len(letters):
        sent += await _send_batch(producer, topic, letters[sent:])


async def _send_batch(producer: AIOKafkaProducer, topic: str, letters: Sequence[DeadLetter]) -> int:
    """Send as many letters as one batch holds, and count them. A batch always takes its first record."""
    batch = producer.create_batch()
    for record, reason in letters:
        notes = {REASON: reason[:MAX_REASON_CHARACTERS], PARTITION: record.partition, OFFSET: record.offset}
        headers = [
            (name, str(note).encode(errors="replace")) for name, note in (notes | {TIME: record.timestamp}).items()
        ]
        # The letter's own time is now, or retention would delete an old record's letter at once.
        if (
            batch.append(key=record.key, value=record.value, timestamp=None, headers=[*record.headers, *headers])
            is None
        ):
            break
    count: int = batch.record_count()
    try:
        await (await producer.send_batch(batch, topic + DEAD_LETTERS, partition=0))
    except (MessageSizeTooLargeError, RecordListTooLargeError):
        record, reason = letters[0]
        if count > 1:
            return await _send_batch(producer, topic, letters[: count // 2])
        if not (record.key or record.value or record.headers):
            raise
        log.error(
            "a dead letter is too large for its topic", topic=topic, partition=record.partition, offset=record.offset
        )
        stub = replace(record, key=None, value=None, headers=())
        return await _send_batch(producer, topic, [DeadLetter(stub, f"too large to copy; {reason}")])
    return count


def unwrap(letter: Record) -> DeadLetter:
    """Give back the record that a letter holds, with its first place and time."""
    notes = {name: value or b"" for name, value in letter.headers}

    def number(name: str, otherwise: int) -> int:
        return int(notes[name]) if notes.get(name, b"").isdigit() and len(notes[name]) < 16 else otherwise

    original = replace(
        letter,
        topic=letter.topic.removesuffix(DEAD_LETTERS),
        partition=number(PARTITION, letter.partition),
        offset=number(OFFSET, letter.offset),
        timestamp=number(TIME, letter.timestamp),
        headers=[header for header in letter.headers if header[0] not in (REASON, PARTITION, OFFSET, TIME)],
    )
    return DeadLetter(original, notes.get(REASON, b"").decode(errors="replace"))
