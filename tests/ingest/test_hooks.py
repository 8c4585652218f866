"""What hooks.py assumes of Faust and aiokafka, on a real broker. Run these first when raising either's version."""

import asyncio
import inspect
from contextlib import asynccontextmanager

import faust
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import NewPartitions

from anytimerec.ingest import hooks
from anytimerec.ingest.reader import new_consumer
from tests.ingest.running import settings_for


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


class Numbers:
    """A source whose reads are [1], [2] and so on."""

    def __init__(self, settings):
        self.settings, self.reads, self.rewound_in = settings, 0, None

    def connect(self):
        self.consumer = new_consumer(self.settings, self.settings.group)
        return self.consumer

    async def read(self):
        await asyncio.sleep(0.01)
        self.reads += 1
        return [self.reads]

    def rewind(self):
        self.rewound_in = hooks.assignment_of(self.consumer)


@asynccontextmanager
async def running(source, handle, folder):
    app = hooks.new_app([source.settings.topics[0].name], source, handle, str(folder))
    starting = asyncio.ensure_future(app.start())
    try:
        yield app
    finally:
        starting.cancel()
        await asyncio.wait_for(app.stop(), 30)


@pytest.fixture
def source(kafka):
    return Numbers(settings_for(kafka.address, kafka.create_topic()))


def test_each_overridden_method_exists_in_faust(tmp_path):
    async def classes():
        app = hooks.new_app(["orders"], None, None, str(tmp_path))
        return type(app.consumer), type(app.consumer._thread), type(app.tables), app.BootStrategy

    for ours in asyncio.run(classes()):
        theirs = ours.__base__
        overridden = [name for name, value in vars(ours).items() if inspect.isfunction(value) or value is False]
        assert ours.__module__ == hooks.__name__
        assert overridden
        assert [name for name in overridden if not hasattr(theirs, name)] == []


def test_reads_reach_the_agent_in_order_and_one_at_a_time(source, tmp_path):
    seen = []

    async def handle(read):
        await asyncio.sleep(0.05)
        seen.append((*read, source.reads))

    async def run():
        async with running(source, handle, tmp_path) as app:
            await until(lambda: len(seen) >= 5)
            hooks.check(app)
            assert not hooks.is_standing_by(app)

    asyncio.run(run())
    assert seen[:5] == [(n, n) for n in range(1, 6)]


def test_a_rebalance_rewinds_the_source_and_replaces_the_assignment(kafka, source, tmp_path):
    async def run():
        async with running(source, lambda _: asyncio.sleep(0), tmp_path):
            await until(lambda: source.reads)
            assignment = hooks.assignment_of(source.consumer)
            await asyncio.to_thread(
                kafka.admin, "create_partitions", {source.settings.topics[0].name: NewPartitions(2)}
            )
            await until(lambda: source.rewound_in not in (assignment, None))
            reads = source.reads
            await until(lambda: source.reads > reads + 1)

    asyncio.run(run())


def test_an_error_in_the_agent_stops_the_reads_and_check_raises_it(source, tmp_path):
    async def fail(_):
        raise ZeroDivisionError

    async def run():
        async with running(source, fail, tmp_path) as app:
            await until(lambda: app.crashed)
            await asyncio.sleep(0.2)
            hooks.check(app)

    with pytest.raises(ZeroDivisionError):
        asyncio.run(run())
    assert source.reads == 1


@asynccontextmanager
async def plain_faust(kafka, topic, committed, folder):
    """Run an app without our hooks, in a group that has committed an offset. Give it, and what its agent sees."""
    async with AIOKafkaConsumer(
        topic, bootstrap_servers=kafka.address, group_id=topic, enable_auto_commit=False
    ) as old:
        await old.commit({TopicPartition(topic, 0): committed})
    options = {"web_enabled": False, "topic_disable_leader": True, "stream_recovery_delay": 0}
    app, seen = faust.App(topic, broker=f"kafka://{kafka.address}", datadir=str(folder), **options), []

    @app.agent(app.topic(topic, value_serializer="raw"))
    async def agent(stream):
        async for value in stream:
            seen.append(value)
            assert value != b"fails"

    starting = asyncio.ensure_future(app.start())
    try:
        yield app, seen
    finally:
        starting.cancel()
        await asyncio.wait_for(app.stop(), 30)


def test_plain_faust_reads_aborted_records_and_commits_past_one_that_failed(kafka, tmp_path):
    kafka.transact(topic := kafka.create_topic(), (b"aborted", "abort"))
    kafka.publish(topic, [b"fails", b"last"])

    async def run():
        async with plain_faust(kafka, topic, 0, tmp_path) as (_, seen):
            await until(lambda: b"last" in seen)
        return seen

    assert asyncio.run(run()) == [b"aborted", b"fails", b"last"]
    [committed] = kafka.admin("list_consumer_group_offsets", topic).values()
    assert committed.offset > 2  # the abort's marker is at 1


def test_plain_faust_overwrites_a_seek_made_on_assignment(kafka, tmp_path):
    kafka.publish(topic := kafka.create_topic(), [b"0", b"1", b"2", b"3"])

    async def run():
        async with plain_faust(kafka, topic, 3, tmp_path) as (app, seen):

            @app.on_partitions_assigned.connect
            async def seek(app, assigned, **_):
                await app.consumer.seek(*assigned, 1)
                seen.append("sought")

            await until(lambda: b"3" in seen)
        return seen

    assert asyncio.run(run()) == ["sought", b"3"]


def test_plain_faust_is_silent_when_its_offset_lies_beyond_the_log(kafka, tmp_path):
    kafka.publish(topic := kafka.create_topic(), [b"0", b"1"])

    async def run():
        async with plain_faust(kafka, topic, 9, tmp_path) as (app, seen):
            await until(lambda: app.consumer_generation_id and not app.rebalancing)
            await asyncio.sleep(3)
            return seen, app.crashed

    assert asyncio.run(run()) == ([], False)
