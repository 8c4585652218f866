import asyncio
import os
import signal
import sqlite3
import time
from contextlib import closing
from functools import partial

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete
from aiokafka.coordinator.assignors.range import RangePartitionAssignor

from anytimerec.ingest import intake
from anytimerec.store import engines, offsets
from anytimerec.store.errors import ConflictError
from anytimerec.store.offsets import Position
from tests.ingest.running import Ingest, counted, read_so_far, settings_for, until
from tests.shop import buy, pairs, popularity


def purchases(prefix, count):
    return [buy(f"{prefix}{n}", prefix) for n in range(count)]


def test_missing_topics_are_created_and_every_codec_is_read(kafka, store, database, tenant):
    codecs = ["none", "gzip", "snappy", "lz4", "zstd"]
    with Ingest(store, settings_for(kafka.address, "fresh", partitions=3)):
        for codec in codecs:
            kafka.publish("fresh", purchases(codec, 200), "-X", f"compression.codec={codec}")
        until(lambda: counted(database) == 1000)
    assert popularity(database, tenant) == dict.fromkeys(codecs, 200)
    assert len(offsets.every(database)) == 3
    assert "fresh.dead-letters" in kafka.admin("list_topics")


def test_kill_9_in_mid_stream_loses_and_repeats_nothing(kafka, store, database, tenant):
    events = [buy(f"u{n % 5003}", f"i{n % 701}") for n in range(150_000)]
    settings = settings_for(kafka.address, topic := kafka.create_topic(partitions=3))
    kafka.publish(topic, events)
    killed = Ingest(store, settings)
    until(lambda: read_so_far(database))
    killed.process.kill()
    killed.process.join()
    assert 0 < counted(database) == read_so_far(database) < len(events)
    assert offsets.totals(database).lag_records > 0

    with Ingest(store, settings):
        until(lambda: read_so_far(database) == len(events))
        assert counted(database) == pairs(database, tenant) == len(events)
        kafka.publish(topic, events)
        until(lambda: read_so_far(database) == 2 * len(events))
    assert pairs(database, tenant) == len(events)
    assert offsets.totals(database) == (0, 0, 0)


def test_the_database_decides_where_reading_starts_and_kafka_only_hears_of_it(kafka, store, database, tenant):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    kafka.publish(topic, purchases("A", 5))
    with Ingest(store, settings):
        committed = partial(kafka.admin, "list_consumer_group_offsets", settings.group)
        until(lambda: [one.offset for one in committed().values()] == [5])
    database.run("DELETE FROM offsets")  # as after restoring an older backup
    with Ingest(store, settings):
        until(lambda: counted(database) == 10)


def test_an_idle_consumer_pulses_and_writes_nothing(kafka, store, database):
    kafka.publish(topic := kafka.create_topic(), purchases("A", 1))
    with Ingest(store, settings_for(kafka.address, topic)) as ingest:
        until(lambda: counted(database))
        before, pulses = database.row("PRAGMA data_version"), ingest.pulses
        until(lambda: ingest.pulses >= pulses + 3)
        assert database.row("PRAGMA data_version") == before


def test_aborted_transactions_are_skipped_and_their_gaps_leave_no_lag(kafka, store, database, tenant):
    async def transact(*outcomes):
        async with AIOKafkaProducer(bootstrap_servers=kafka.address, transactional_id=topic) as producer:
            for item_id, outcome in outcomes:
                await producer.begin_transaction()
                await producer.send_and_wait(topic, b'{"user_id": "ann", "item_id": "%b"}' % item_id)
                await getattr(producer, f"{outcome}_transaction")()

    settings = settings_for(kafka.address, topic := kafka.create_topic())
    for offset, outcomes in (6, [(b"A", "abort"), (b"B", "commit"), (b"C", "abort")]), (8, [(b"D", "commit")]):
        asyncio.run(transact(*outcomes))
        with Ingest(store, settings):
            until(lambda offset=offset: read_so_far(database) == offset)
    assert popularity(database, tenant) == {"B": 1, "D": 1}
    assert (counted(database), offsets.totals(database)) == (2, (0, 0, 0))


def test_an_added_partition_is_read(kafka, store, database):
    with Ingest(store, settings_for(kafka.address, topic := kafka.create_topic())):
        kafka.admin("create_partitions", {topic: NewPartitions(2)})
        until(lambda: len(offsets.every(database)) == 2)
        kafka.publish(topic, purchases("A", 3), "-p", "1")
        until(lambda: counted(database) == 3)


def recreate(kafka, topic, events):
    kafka.admin("delete_topics", [topic])
    kafka.publish(kafka.create_topic(topic), events)


@pytest.mark.parametrize("size", [2, 4, 9])
def test_a_topic_recreated_between_runs_is_read_from_its_start(kafka, store, database, tenant, size):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    kafka.publish(topic, purchases("old", 5))
    with Ingest(store, settings):
        until(lambda: counted(database) == 5)
    recreate(kafka, topic, purchases("new", size))
    with Ingest(store, settings) as ingest:
        until(lambda: popularity(database, tenant) == {"old": 5, "new": size})
    assert "recreated" in ingest.log


def test_a_topic_that_is_recreated_and_outgrows_a_stalled_consumer_is_read_from_its_start(kafka, store, tenant):
    kafka.publish(topic := kafka.create_topic(), purchases("old", 5))
    with Ingest(store, settings_for(kafka.address, topic)) as ingest:
        until(lambda: counted(store.database) == 5)
        os.kill(ingest.process.pid, signal.SIGSTOP)
        time.sleep(1)
        recreate(kafka, topic, purchases("new", 9))
        time.sleep(5)
        os.kill(ingest.process.pid, signal.SIGCONT)
        until(lambda: popularity(store.database, tenant) == {"old": 5, "new": 9})


@pytest.mark.parametrize(("deleted", "lost"), [(5, 0), (8, 3)])
def test_records_deleted_before_they_were_read_are_reported(kafka, store, database, deleted, lost):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    kafka.publish(topic, purchases("A", 5))
    with Ingest(store, settings):
        until(lambda: counted(database) == 5)
    kafka.publish(topic, purchases("B", 5))
    kafka.admin("delete_records", {TopicPartition(topic, 0): RecordsToDelete(deleted)})
    with Ingest(store, settings) as ingest:
        until(lambda: read_so_far(database) == 10)
    assert (counted(database), offsets.totals(database).lost_records) == (10 - lost, lost)
    assert ("deleted records" in ingest.log) == bool(lost)


def test_a_standby_is_ready_and_takes_over(kafka, store, database):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    with Ingest(store, settings) as first, Ingest(store, settings) as second:
        kafka.publish(topic, purchases("A", 5))
        until(lambda: counted(database) == 5)
        for done, member in enumerate([first, second], 1):
            kafka.publish(topic, purchases("B", 5))
            until(lambda done=done: counted(database) == 5 + 5 * done)
            member.process.terminate()
            assert member.exit_code() == 0


def test_two_owners_of_one_partition_count_each_record_once(kafka, store, database):
    topic = kafka.create_topic()
    with Ingest(store, settings_for(kafka.address, topic)), Ingest(store, settings_for(kafka.address, topic)):
        for _ in range(10):
            kafka.publish(topic, purchases("A", 100))
        until(lambda: read_so_far(database) == 1000)
    assert counted(database) == 1000


def test_a_former_owner_is_fenced(database):
    unread = Position("orders", 0)
    offsets.move(database, unread, unread._replace(next_offset=7))
    with pytest.raises(ConflictError):
        offsets.move(database, unread, unread._replace(next_offset=9))
    assert offsets.get(database, "orders", 0).next_offset == 7


def give_up_on_locks_quickly():
    engines.LOCK_TIMEOUT_S = 0.1


def test_a_database_outage_stops_the_pulse_and_loses_nothing(kafka, store, database):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    with Ingest(store, settings, give_up_on_locks_quickly) as ingest:
        with closing(sqlite3.connect(database.url)) as hog:
            hog.execute("BEGIN IMMEDIATE")
            kafka.publish(topic, [*purchases("A", 5), b"bad"])
            time.sleep(1.5)
            pulses = ingest.pulses
            time.sleep(2)
            assert ingest.pulses == pulses
        until(lambda: read_so_far(database) == 6)
    assert counted(database) == 5
    assert len(kafka.records(f"{topic}.dead-letters")) == 1


def break_the_fold():
    intake.record_changes = lambda *_: 1 / 0


def test_an_unexpected_error_ends_the_process_before_the_offset_moves(kafka, store, database):
    kafka.publish(topic := kafka.create_topic(), purchases("private", 5))
    ingest = Ingest(store, settings_for(kafka.address, topic), break_the_fold)
    assert ingest.exit_code() == 1
    assert "ZeroDivisionError" in ingest.log
    assert "private" not in ingest.log
    assert read_so_far(database) == 0


def test_a_refusal_to_join_the_group_ends_the_process(kafka, store):
    async def occupy():
        options = {"group_id": settings.group, "partition_assignment_strategy": [RangePartitionAssignor]}
        async with AIOKafkaConsumer(topic, bootstrap_servers=kafka.address, **options):
            ingest = Ingest(store, settings)
            return ingest, await asyncio.to_thread(ingest.exit_code)

    settings = settings_for(kafka.address, topic := kafka.create_topic())
    ingest, code = asyncio.run(occupy())
    assert (code, ingest.pulses) == (1, 0)
    assert "InconsistentGroupProtocol" in ingest.log


def test_a_broker_restart_loses_nothing_and_a_stop_does_not_wait_for_a_dead_broker(own_kafka, store, database):
    with Ingest(store, settings_for(own_kafka.address, "purchases")) as ingest:
        own_kafka.publish("purchases", purchases("A", 5))
        until(lambda: counted(database) == 5)
        own_kafka.stop()
        own_kafka.start()
        own_kafka.publish("purchases", purchases("B", 5))
        until(lambda: counted(database) == 10)
        own_kafka.stop()
    assert "recreated" not in ingest.log
