"""The faults. Each returns once the operator's part is done, such as starting a server again. The rest is ours."""

import asyncio
import json
import time
from contextlib import ExitStack, contextmanager, suppress
from uuid import uuid4

import psutil
from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewPartitions
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from anytimerec.ingest.reader import SILENCE_MS
from anytimerec.store import builders, offsets, versions
from anytimerec.store.clock import now_ms
from benchmarks.faults.audit import events_from_kafka
from benchmarks.faults.cluster import PARTITIONS, TOPIC
from tests.service import eventually


class Faults:
    """Every public method is one kind of fault."""

    def __init__(self, cluster, traffic, random):
        self._cluster, self._traffic, self._random = cluster, traffic, random

    def kill_a_server(self):
        with self._cluster.excusing(host := self._any_host()):
            (server := host.process_of("server")).kill()
            eventually(lambda: not server.is_running() and host.get("/readyz"))

    def kill_a_supervisor(self):
        with self._cluster.excusing(host := self._any_host()):
            roles = [host.process_of(role) for role in ("server", "builder", "ingest")]
            host.process.kill()
            host.process.wait()
            eventually(lambda: not any(map(_is_alive, roles)))
            host.start()

    def kill_a_consumer(self):
        self._any_host().process_of("ingest").kill()

    def kill_a_builder(self):
        with self._builder_paused_in_a_slice() as builder:
            builder.kill()

    def kill_a_build_worker(self):
        self._await_a_slice()
        if self._random.random() < 0.5:
            self._cluster.dask_worker.stop()
            self._cluster.dask_worker.start()
        else:
            for child in eventually(lambda: self._cluster.hosts[0].process_of("builder").children()):
                child.kill()

    def kill_the_dask_scheduler(self):
        self._await_a_slice()
        self._restart(self._cluster.dask)
        self._cluster.dask_worker.stop()  # it ends with its scheduler, and its service manager starts it again
        self._cluster.dask_worker.start()

    def pause_a_consumer_through_a_rebalance(self):
        host = self._any_host()
        eventually(lambda: "ingest: ready" in host.health()[1])
        with _paused(host.process_of("ingest")):
            self._traffic.publish(50)
            self._cluster.await_ingest()  # only the other consumer can do that

    def pause_a_builder_until_the_other_takes_over(self):
        database = self._cluster.database
        with self._builder_paused_in_a_slice():
            paused_ms = now_ms()
            sql = "SELECT 1 FROM builds WHERE builder IS NOT NULL AND started_ms < ?"
            eventually(lambda: len(builders.alive(database, now_ms())) == 1 and not database.row(sql, paused_ms))
            self._cluster.await_model()

    def restart_kafka(self):
        self._restart(self._cluster.kafka)

    def restart_postgresql(self):
        with self._database_outage():
            self._restart(self._cluster.postgres)

    def fill_the_database_disk(self):
        cluster = self._cluster

        def complaints():
            return cluster.postgres.log.read_text().count("No space left on device")

        def press():
            cluster.disk.fill()
            self._traffic.publish(30)
            return complaints() > before

        with self._database_outage():
            before = complaints()
            eventually(press)
            self._linger()
            cluster.disk.free()

    def take_the_model_store_away(self):
        self._restart(self._cluster.s3)

    def damage_a_model_file(self):
        cluster = self._cluster
        latest = versions.every(cluster.database, cluster.tenant().id)[0]
        content = cluster.store.files.read(latest.base_file)
        at = self._random.randrange(len(content))
        content[at] ^= 1
        cluster.store.files.write(latest.base_file, [self._random.choice([content, content[:at]])])
        self.kill_a_server()  # the others have the file in memory

    def add_partitions(self):
        count = len(eventually(self._cluster.log_offsets)) + self._random.randint(1, 2)
        self._cluster.kafka.admin("create_partitions", {TOPIC: NewPartitions(count)})

    def abort_a_transaction(self):
        aborted, committed = self._traffic.events(20), self._traffic.events(5)

        async def produce():
            address = self._cluster.kafka.address
            async with AIOKafkaProducer(bootstrap_servers=address, transactional_id=uuid4().hex) as producer:
                for events, end in (aborted, producer.abort_transaction), (committed, producer.commit_transaction):
                    await producer.begin_transaction()
                    await asyncio.gather(*[await producer.send(TOPIC, json.dumps(one).encode()) for one in events])
                    await asyncio.sleep(0.5)
                    await end()

        asyncio.run(produce())
        with self._traffic.publishing:
            self._traffic.published += committed

    def let_retention_delete_unread_records(self):
        cluster, traffic = self._cluster, self._traffic
        alarms = cluster.logs().count("Kafka deleted records before they were read")
        with traffic.publishing:
            with self._consumers_paused_at_the_end():
                traffic.expired += len(traffic.send(traffic.events(self._random.randint(1, 40))))
                self._keep_records_for(1)
                eventually(lambda: cluster.log_offsets(end=False) == cluster.log_offsets())
                self._keep_records_for(10**12)
            traffic.publish()
        eventually(lambda: offsets.totals(cluster.database).lost_records >= traffic.expired)
        assert f"anytimerec_consumer_lost_records_total {traffic.expired:.1f}" in cluster.hosts[0].get("/metrics")
        assert cluster.logs().count("Kafka deleted records before they were read") > alarms

    def recreate_the_topic(self):
        """Unseen by the consumers, the new topic may grow past their offsets in the old one."""
        cluster, traffic = self._cluster, self._traffic
        with traffic.publishing:
            with self._consumers_paused_at_the_end():
                longest = max(cluster.log_offsets().values())
                cluster.kafka.admin("delete_topics", [TOPIC])
                cluster.kafka.create_topic(TOPIC, PARTITIONS)
                traffic.publish(self._random.choice([10, min(4 * longest, 3_000)]))
                time.sleep(SILENCE_MS / 1000 - 1)  # after a shorter pause the consumers do not look
            eventually(lambda: events_from_kafka(cluster.database) >= len(traffic.published))

    def _any_host(self):
        return self._random.choice(self._cluster.hosts)

    def _linger(self):
        time.sleep(self._random.uniform(0.5, 2.5))

    def _restart(self, server):
        server.stop()
        self._linger()
        server.start()

    def _keep_records_for(self, retention_ms):
        config = ConfigResource(ConfigResourceType.TOPIC, TOPIC, {"retention.ms": str(retention_ms)})
        self._cluster.kafka.admin("alter_configs", [config])
        time.sleep(0.7)  # the broker applies it a moment after it replies

    def _running_slices(self):
        return set(self._cluster.database.rows("SELECT tenant, slices FROM builds WHERE builder IS NOT NULL"))

    def _await_a_slice(self):
        with suppress(TimeoutError):  # an earlier fault may have left no worker, and this one strikes all the same
            eventually(self._running_slices, 2)

    @contextmanager
    def _builder_paused_in_a_slice(self):
        """Try a few times to catch the builder while it holds a reservation, which then stays as it is."""
        builder = self._any_host().process_of("builder")
        for tries_left in reversed(range(3)):
            self._await_a_slice()
            with _paused(builder):
                running = self._running_slices()
                time.sleep(0.3)
                if running & self._running_slices() or not tries_left:
                    yield builder
                    return

    @contextmanager
    def _consumers_paused_at_the_end(self):
        self._cluster.await_ingest()
        with ExitStack() as paused:
            for host in self._cluster.hosts:
                paused.enter_context(_paused(host.process_of("ingest")))
            time.sleep(1)  # for their last fetches to come back empty
            yield

    @contextmanager
    def _database_outage(self):
        cluster = self._cluster

        def is_back():
            if not cluster.postgres.is_running:  # it stops when it cannot write its log
                cluster.postgres.stop()
                cluster.postgres.start()
            return not any(host.call("recommend", user_id="u0")["degraded"] for host in cluster.hosts)

        with cluster.excusing("database"):
            yield
            eventually(is_back)
            with self._traffic.recording:  # a call that began in the outage has ended
                pass


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def _paused(process):
    process.suspend()
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            process.resume()


KINDS = [name for name in vars(Faults) if not name.startswith("_")]
