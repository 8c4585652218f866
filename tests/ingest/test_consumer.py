import asyncio
import os
import signal
import sqlite3
import time
from collections import Counter
from contextlib import closing
from functools import partial

import psutil
import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete
from aiokafka.coordinator.assignors.range import RangePartitionAssignor

from anytimerec.ingest import intake
from anytimerec.ingest.checkpoint import Checkpoint
from anytimerec.ingest.reader import Reader, new_consumer
from anytimerec.ingest.topics import started
from anytimerec.store import engines, offsets
from anytimerec.store.errors import ConflictError
from anytimerec.store.offsets import Position
from tests.ingest.running import Ingest, counted, read_so_far, settings_for
from tests.service import eventually
from tests.shop import buy, pairs, popularity


def purchases(prefix, count):
    return [buy(f"{prefix}{n}", prefix) for n in range(count)]


def test_missing_topics_are_created_and_every_codec_is_read(kafka, store, database, tenant):
    codecs = ["none", "gzip", "snappy", "lz4", "zstd"]
    with Ingest(store, settings_for(kafka.address, "fresh", partitions=3)):
        for codec in codecs:
            kafka.publish("fresh", purchases(codec, 200), "-X", f"compression.codec={codec}")
        eventually(lambda: counted(database) == 1000)
    assert popularity(database, tenant) == dict.fromkeys(codecs, 200)
    assert len(offsets.every(database)) == 3
    assert "fresh.dead-letters" in kafka.admin("list_topics")


def test_kill_9_in_mid_stream_loses_and_repeats_nothing(kafka, store, database, tenant):
    events = [buy(f"u{n % 5003}", f"i{n % 701}") for n in range(150_000)]
    settings = settings_for(kafka.address, topic := kafka.create_topic(partitions=3))
    kafka.publish(topic, events)
    killed = Ingest(store, settings)
    eventually(lambda: read_so_far(database))
    killed.process.kill()
    killed.process.join()
    assert 0 < counted(database) == read_so_far(database) < len(events)
    assert offsets.totals(database).lag_records > 0

    with Ingest(store, settings):
        eventually(lambda: read_so_far(database) == len(events))
        assert counted(database) == pairs(database, tenant) == len(events)
        kafka.publish(topic, events)
        eventually(lambda: read_so_far(database) == 2 * len(events))
    assert pairs(database, tenant) == len(events)
    assert offsets.totals(database) == (0, 0, 0)


def test_the_database_decides_where_reading_starts_and_kafka_only_hears_of_it(kafka, store, database, tenant):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    kafka.publish(topic, purchases("A", 3))
    with Ingest(store, settings):
        eventually(lambda: counted(database) == 3)
        saved = offsets.get(database, topic, 0)
        kafka.publish(topic, purchases("B", 2))
        committed = partial(kafka.admin, "list_consumer_group_offsets", settings.group)
        eventually(lambda: [one.offset for one in committed().values()] == [5])
        offsets.move(database, offsets.get(database, topic, 0), saved)  # as restoring a backup would
        eventually(lambda: counted(database) == 7)
    database.run("DELETE FROM offsets")
    with Ingest(store, settings):
        eventually(lambda: counted(database) == 12)


def test_an_idle_consumer_pulses_and_writes_nothing(kafka, store, database):
    kafka.publish(topic := kafka.create_topic(), purchases("A", 1))
    with Ingest(store, settings_for(kafka.address, topic)) as ingest:
        eventually(lambda: counted(database))
        before, pulses = database.row("PRAGMA data_version"), ingest.pulses
        eventually(lambda: ingest.pulses >= pulses + 3)
        assert database.row("PRAGMA data_version") == before


def test_aborted_transactions_are_skipped_and_their_gaps_leave_no_lag(kafka, store, database, tenant):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    for offset, outcomes in (6, [(b"A", "abort"), (b"B", "commit"), (b"C", "abort")]), (8, [(b"D", "commit")]):
        kafka.transact(topic, *[(b'{"user_id": "ann", "item_id": "%b"}' % item_id, end) for item_id, end in outcomes])
        with Ingest(store, settings):
            eventually(lambda offset=offset: read_so_far(database) == offset)
    assert popularity(database, tenant) == {"B": 1, "D": 1}
    assert (counted(database), offsets.totals(database)) == (2, (0, 0, 0))


def test_an_added_partition_is_read(kafka, store, database):
    with Ingest(store, settings_for(kafka.address, topic := kafka.create_topic())):
        kafka.admin("create_partitions", {topic: NewPartitions(2)})
        kafka.publish(topic, purchases("A", 3), "-p", "1")
        eventually(lambda: counted(database) == 3)


def recreate(kafka, topic, events):
    kafka.admin("delete_topics", [topic])
    kafka.publish(kafka.create_topic(topic), events)


@pytest.mark.parametrize("size", [2, 4, 9])
def test_a_topic_recreated_between_runs_is_read_from_its_start(kafka, store, database, tenant, size):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    kafka.publish(topic, purchases("old", 5))
    with Ingest(store, settings):
        eventually(lambda: counted(database) == 5)
    recreate(kafka, topic, purchases("new", size))
    with Ingest(store, settings) as ingest:
        eventually(lambda: popularity(database, tenant) == {"old": 5, "new": size})
    assert "recreated" in ingest.log


def test_a_topic_that_is_recreated_and_outgrows_a_stalled_consumer_is_read_from_its_start(kafka, store, tenant):
    kafka.publish(topic := kafka.create_topic(), purchases("old", 5))
    with Ingest(store, settings_for(kafka.address, topic)) as ingest:
        eventually(lambda: counted(store.database) == 5)
        os.kill(ingest.process.pid, signal.SIGSTOP)
        time.sleep(1)
        recreate(kafka, topic, purchases("new", 9))
        time.sleep(5)
        os.kill(ingest.process.pid, signal.SIGCONT)
        eventually(lambda: popularity(store.database, tenant) == {"old": 5, "new": 9})


@pytest.mark.parametrize(("deleted", "lost"), [(5, 0), (8, 3)])
def test_records_deleted_before_they_were_read_are_reported(kafka, store, database, deleted, lost):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    kafka.publish(topic, purchases("A", 5))
    with Ingest(store, settings):
        eventually(lambda: counted(database) == 5)
    kafka.publish(topic, purchases("B", 5))
    kafka.admin("delete_records", {TopicPartition(topic, 0): RecordsToDelete(deleted)})
    with Ingest(store, settings) as ingest:
        eventually(lambda: read_so_far(database) == 10)
    assert (counted(database), offsets.totals(database).lost_records) == (10 - lost, lost)
    assert ("deleted records" in ingest.log) == bool(lost)


def test_a_loss_counts_in_an_added_partition_and_not_before_the_first_read(kafka, store, database):
    settings = settings_for(kafka.address, topic := kafka.create_topic(partitions=2))
    for partition in 1, 2:
        if partition == 2:
            kafka.admin("create_partitions", {topic: NewPartitions(3)})
        kafka.publish(topic, purchases("A", 5), "-p", str(partition))
        kafka.admin("delete_records", {TopicPartition(topic, partition): RecordsToDelete(2)})
        with Ingest(store, settings):
            eventually(lambda partition=partition: counted(database) == 3 * partition)
    assert [position.lost_records for position in offsets.every(database)] == [0, 0, 2]


def test_a_recreated_topic_is_noticed_when_retention_had_left_no_record_to_check(kafka, store, database):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    kafka.publish(topic, purchases("A", 5))
    kafka.admin("delete_records", {TopicPartition(topic, 0): RecordsToDelete(5)})
    with Ingest(store, settings):
        eventually(lambda: read_so_far(database) == 5)
    kafka.admin("delete_topics", [topic])
    kafka.publish(kafka.create_topic(topic), purchases("B", 8))
    with Ingest(store, settings):
        eventually(lambda: read_so_far(database) == 8)
    assert counted(database) == 8


def test_a_standby_is_ready_and_takes_over(kafka, store, database):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    with Ingest(store, settings) as first, Ingest(store, settings) as second:
        kafka.publish(topic, purchases("A", 5))
        eventually(lambda: counted(database) == 5)
        for done, member in enumerate([first, second], 1):
            kafka.publish(topic, purchases("B", 5))
            eventually(lambda done=done: counted(database) == 5 + 5 * done)
            member.process.terminate()
            assert member.exit_code() == 0


def test_two_owners_of_one_partition_count_each_record_once(kafka, store, database):
    topic = kafka.create_topic()
    with Ingest(store, settings_for(kafka.address, topic)), Ingest(store, settings_for(kafka.address, topic)):
        for _ in range(10):
            kafka.publish(topic, purchases("A", 100))
        eventually(lambda: read_so_far(database) == 1000)
    assert counted(database) == 1000


def stall_before_the_first_write():
    commit = Checkpoint.commit

    def stall(checkpoint):
        if checkpoint.intake.events:
            Checkpoint.commit = commit
            os.kill(os.getpid(), signal.SIGSTOP)
        commit(checkpoint)

    Checkpoint.commit = stall


def test_an_owner_that_stalls_through_a_rebalance_is_fenced_and_joins_again(kafka, store, database):
    settings = settings_for(kafka.address, topic := kafka.create_topic())
    with Ingest(store, settings, stall_before_the_first_write) as stalled:
        kafka.publish(topic, purchases("A", 5))
        eventually(lambda: psutil.Process(stalled.process.pid).status() == psutil.STATUS_STOPPED)
        kafka.publish(topic, purchases("B", 5))
        with Ingest(store, settings):
            eventually(lambda: counted(database) == 10)
            os.kill(stalled.process.pid, signal.SIGCONT)
            eventually(lambda: "somebody else has read partition 0" in stalled.log)
        assert counted(database) == read_so_far(database) == 10
        kafka.publish(topic, purchases("C", 5))
        eventually(lambda: counted(database) == 15)


def test_a_quiet_shops_records_do_not_wait_behind_a_backlog(kafka, database):
    flood, quiet = kafka.create_topic(partitions=3), kafka.create_topic()
    kafka.publish(flood, [b"x" * 1000] * 30_000, "-X", "sticky.partitioning.linger.ms=0")

    async def backlog_read_before_the_quiet_shop():
        settings, read = settings_for(kafka.address), Counter()
        async with started(new_consumer(settings, group=None), settings) as consumer:
            consumer.assign([TopicPartition(quiet, 0), *(TopicPartition(flood, n) for n in range(3))])
            reader = Reader(database, consumer)
            while not any(stretch.records for stretch in await reader.read(1)):
                pass
            await asyncio.to_thread(kafka.publish, quiet, purchases("A", 100))
            while read[quiet] < 100:
                await asyncio.sleep(0.2)  # as storing would take
                read += sum((Counter({one.start.topic: len(one.records)}) for one in await reader.read(1)), Counter())
        return read[flood]

    assert asyncio.run(backlog_read_before_the_quiet_shop()) < 10_000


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
            eventually(lambda: "waiting for the database" in ingest.log and ingest.is_silent_for(2))
        eventually(lambda: read_so_far(database) == 6)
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
        eventually(lambda: counted(database) == 5)
        own_kafka.stop()
        eventually(lambda: ingest.is_silent_for(2))  # which fails the health check
        assert 0 < ingest.log.count("Unable connect") < 10
        own_kafka.start()
        own_kafka.publish("purchases", purchases("B", 5))
        eventually(lambda: counted(database) == 10)
        own_kafka.stop()
    assert "recreated" not in ingest.log
