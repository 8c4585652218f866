"""Everything that relies on the private parts of Faust and aiokafka. Their versions are pinned for this module.

Faust spends about 140 µs on each record that it hands to an agent. So its consumer is made to hand over a whole read
as one record, and to wait until the agent is done with it: whatever arrives meanwhile makes the next read larger.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

import faust
from aiokafka import AIOKafkaConsumer, ConsumerRecord
from aiokafka.consumer import fetcher
from aiokafka.errors import KafkaError
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords, _MemoryRecordsPy
from faust.app.base import BootStrategy
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver


class Source(Protocol):
    """What Faust's consumer thread runs."""

    def connect(self) -> AIOKafkaConsumer: ...

    async def read(self) -> list[Any]: ...

    def rewind(self) -> None: ...


def assignment_of(consumer: AIOKafkaConsumer) -> object:
    """Give an object that each rebalance replaces. A rebalance forgets every seek, even on partitions that stay."""
    subscription = consumer._subscription.subscription
    return subscription and subscription.assignment


def new_app(topics: list[str], source: Source, handle: Callable[[list[Any]], Awaitable[None]], folder: str) -> Any:
    """Make a Faust app whose one agent passes each read of `source` to `handle`."""
    handled = asyncio.Event()
    handled.set()

    class Thread(driver.AIOKafkaConsumerThread):
        def _create_worker_consumer(self, transport: object) -> AIOKafkaConsumer:
            return source.connect()  # Faust's own reads uncommitted records

    class Consumer(driver.Consumer):
        def _new_consumer_thread(self) -> Thread:
            return Thread(self, loop=self.loop, beacon=self.beacon)

        async def _getmany(self, active_partitions: Any, timeout: float) -> Any:
            await handled.wait()
            read = await self._thread.call_thread(source.read)
            if not read or not active_partitions:  # or a rebalance has begun, which ends in `perform_seek`
                return {}
            handled.clear()
            carrier = min(active_partitions)
            return {carrier: [ConsumerRecord(*carrier, 0, 0, 0, None, read, None, 0, 0, ())]}

        async def perform_seek(self) -> None:
            """Faust calls this after each rebalance, and after it has dropped a read. Its own seeks would undo ours."""
            source.rewind()
            handled.set()

        def highwater(self, tp: object) -> int:
            return 0  # only for Faust's monitor; asking the consumer fails if a rebalance has just taken the partition

        def verify_event_path(self, now: float, tp: object) -> None:
            """This looks for missing acknowledgements, and we make none."""

    class WithoutTables(TableManager):
        async def sleep(self, *_: Any, **__: Any) -> None:
            """It would wait a second at the start, for tables to be declared."""

    class WithoutProducer(BootStrategy):
        enable_kafka_producer = False

    class App(faust.App):
        BootStrategy = WithoutProducer

    app = App(
        "anytimerec",
        broker="kafka://",
        datadir=folder,
        web_enabled=False,  # it would listen on every interface
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        TableManager=WithoutTables,
        stream_wait_empty=False,
        stream_recovery_delay=0,
    )
    app.transport.Consumer = Consumer  # type: ignore[misc]

    # Faust acknowledges a record even when the agent raises, so it is not asked to.
    @app.agent(app.topic(*topics, value_serializer="raw", acks=False))
    async def ingest(stream: Any) -> None:
        async for event in stream.events():
            try:
                await handle(event.message.value)
            except Exception as error:
                await app.crash(error)  # Faust would restart the agent, and go on after the read that failed
            else:
                handled.set()

    return app


def check(app: Any) -> None:
    """Raise the error that has ended the app or its membership of the group. Neither raises by itself."""
    if app.crashed:
        raise app.crash_reason
    consumer = app.consumer._thread._consumer
    if consumer is not None and consumer._coordinator is not None:
        if error := consumer._coordinator._pending_exception:
            raise error
        for task in consumer._coordinator._coordination_task, consumer._fetcher.error_future:
            if task.done():
                task.result()


def is_standing_by(app: Any) -> bool:
    """Whether the app is a member of the group that was given no partition."""
    return bool(app.unassigned and not app.rebalancing)


def forgive_header_names() -> None:
    """Brokers accept a header name that is not UTF-8. aiokafka would fail on it at each try, and never get past it."""
    fetcher.MemoryRecords = _batches


def _batches(fetched: bytes) -> Any:
    """Try the compiled parser, which is quick, and use the one in Python only where that fails."""
    trial = MemoryRecords(fetched)
    try:
        while trial.has_next():
            deque(trial.next_batch(), maxlen=0)
    except UnicodeDecodeError:
        return _ForgivingBatches(fetched)
    except KafkaError:
        pass  # aiokafka meets it again, at a place where it reports it
    return MemoryRecords(fetched)


class _ForgivingBatches(_MemoryRecordsPy):  # type: ignore[misc]
    def next_batch(self) -> Any:
        batch = _ForgivingBatch(self._next_slice)
        self._cache_next()
        return batch


class _ForgivingBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    def __iter__(self) -> Any:
        self._maybe_uncompress()
        self._buffer: bytearray = _ForgivingBytes(self._buffer)
        return self


class _ForgivingBytes(bytearray):
    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        return _ForgivingBytes(part) if isinstance(key, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
