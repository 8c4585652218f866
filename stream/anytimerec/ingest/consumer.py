"""The ingest role: a Faust worker that folds Kafka's records into the database."""

import asyncio
import gc
import logging
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from anytimerec.events import metrics
from anytimerec.events.fold import warm_up
from anytimerec.events.limits import InvalidInputError
from anytimerec.ingest import dead_letters, hooks, topics
from anytimerec.ingest.checkpoint import Checkpoint
from anytimerec.ingest.reader import Reader, Stretch, new_consumer
from anytimerec.ingest.settings import KafkaSettings
from anytimerec.store import offsets
from anytimerec.store.database import Database
from anytimerec.store.errors import ConflictError, NotFoundError, UnavailableError
from anytimerec.store.store import Store

log = structlog.get_logger()
_Result = TypeVar("_Result")

READ_TIMEOUT_S = 0.3
READ_INTERVAL_S = 0.02  # a steady trickle shares transactions, and each record waits at most twice this long
RETRY_S = 1.0
JOIN_DEADLINE_S = 120
STOP_DEADLINE_S = 5
REPEAT_S = 10


def consume(store: Store, settings: KafkaSettings, stop: threading.Event, pulse: Callable[[], None]) -> None:
    """Consume until `stop` is set, and call `pulse` while that goes well. It takes the process as its own."""
    for library in "faust", "mode", "aiokafka":
        logging.getLogger(library).setLevel(logging.WARNING)  # below that they are chatty, and may quote records
    for handler in logging.getLogger().handlers:
        handler.addFilter(_WithoutRepeats())
    warm_up()
    gc.freeze()
    gc.set_threshold(200_000)  # a read makes many objects and no cycles, so collecting during one is wasted work
    asyncio.run(_until(stop, _run(store.database, settings, stop, pulse)))


class _WithoutRepeats(logging.Filter):
    """Let each of aiokafka's messages through once in a while. It logs dozens a second while a broker is away."""

    def __init__(self) -> None:
        super().__init__()
        self._since_s, self._seen = 0.0, set[tuple[str, int]]()

    def filter(self, record: logging.LogRecord) -> bool:
        if time.monotonic() - self._since_s > REPEAT_S:
            self._since_s, self._seen = time.monotonic(), set()
        is_repeat = (place := (record.pathname, record.lineno)) in self._seen
        self._seen.add(place)
        return not (is_repeat and record.name.startswith("aiokafka"))


async def _until(stop: threading.Event, work: Awaitable[None]) -> None:
    """Run `work`, which ends by itself after `stop`, unless it hangs on a broker that does not answer."""
    task = asyncio.ensure_future(work)
    while not (task.done() or stop.is_set()):
        await asyncio.wait([task], timeout=0.25)
    try:
        await asyncio.wait_for(task, STOP_DEADLINE_S)
    except TimeoutError:
        if not stop.is_set():
            raise
        log.warning("stopped without leaving the consumer group")


async def _run(database: Database, settings: KafkaSettings, stop: threading.Event, pulse: Callable[[], None]) -> None:
    await topics.create_missing(settings)
    names = [topic.name for topic in settings.topics]
    found = await topics.partitions(settings, set(names))
    for name in names:
        await _patiently(partial(offsets.enlist, database, name, [one.partition for one in found if one.topic == name]))
    async with topics.started(dead_letters.new_producer(settings), settings) as producer:
        with tempfile.TemporaryDirectory(prefix="anytimerec-faust-") as folder:  # Faust insists on one
            worker = _Worker(database, settings, producer)
            app = hooks.new_app(names, worker, worker.store, folder)
            starting = asyncio.ensure_future(app.start())
            log.info("consuming", topics=names, group=settings.group)
            try:
                await _watch(app, starting, worker, stop, pulse)
            finally:
                starting.cancel()
                with suppress(TimeoutError):
                    await asyncio.wait_for(app.stop(), STOP_DEADLINE_S)


async def _watch(
    app: Any, starting: "asyncio.Future[None]", worker: "_Worker", stop: threading.Event, pulse: Callable[[], None]
) -> None:
    deadline = time.monotonic() + JOIN_DEADLINE_S
    while not stop.is_set():
        hooks.check(app)
        if starting.done():
            starting.result()
        elif time.monotonic() > deadline:
            raise UnavailableError(f"could not join the consumer group in {JOIN_DEADLINE_S} s")
        if worker.take_progress() or hooks.is_standing_by(app):
            pulse()
        await asyncio.sleep(0.2)


class _Worker:
    """Reads on Faust's consumer thread, which also sends the heartbeats, and stores on the agent's thread."""

    def __init__(self, database: Database, settings: KafkaSettings, producer: AIOKafkaProducer) -> None:
        self._database, self._settings, self._producer = database, settings, producer
        self._reader: Reader
        self._read_at = 0.0
        self._progressed = False

    def connect(self) -> AIOKafkaConsumer:
        self._reader = Reader(self._database, new_consumer(self._settings, self._settings.group))
        return self._reader.consumer

    def rewind(self) -> None:
        self._reader.rewind()

    def take_progress(self) -> bool:
        """Whether a read was stored, or found nothing left to store, since the last call."""
        progressed, self._progressed = self._progressed, False
        return progressed

    async def read(self) -> list[Stretch]:
        await self._reader.commit_to_kafka()
        await asyncio.sleep(self._read_at + READ_INTERVAL_S - time.monotonic())
        try:
            self._reader.compare_with_stored()
            stretches = await self._reader.read(READ_TIMEOUT_S)
        except UnavailableError as error:
            await _wait_for_database(error)
            return []
        self._read_at = time.monotonic()
        if not stretches and self._reader.in_touch():
            self._progressed = True
        return stretches

    async def store(self, stretches: list[Stretch]) -> None:
        try:
            checkpoint = await _patiently(lambda: Checkpoint(self._database, self._settings, stretches))
            await checkpoint.send_dead_letters(self._producer)
            await _patiently(checkpoint.commit)
        except (ConflictError, NotFoundError, InvalidInputError) as error:
            # Between sorting and writing, the partition got a new owner, or a tenant was deleted or filled up.
            log.info("reading again from the stored positions", reason=str(error))
            self.rewind()
        else:
            self._progressed = True
            metrics.ACCEPTED.inc(checkpoint.intake.events)
            if letters := checkpoint.intake.dead_letters:
                metrics.DEAD_LETTERED.inc(len(letters))
                log.warning("records became dead letters", count=len(letters), topic=letters[0].record.topic)


async def _patiently(step: Callable[[], _Result]) -> _Result:
    while True:
        try:
            return step()
        except UnavailableError as error:
            await _wait_for_database(error)


async def _wait_for_database(error: UnavailableError) -> None:
    log.warning("waiting for the database", error=str(error))
    await asyncio.sleep(RETRY_S)
