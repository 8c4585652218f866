"""python -m benchmarks.soak [--minutes 20]: do memory, descriptors and disk stay flat?

An embedded install and a cluster read the same topic, publish a model every few seconds, and answer queries, half of
them for users never seen before. Each event buys or returns something in an order that is stored already, so the
model keeps changing while the data keeps its size. Whatever grows is then a leak.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from random import Random
from statistics import mean

import psutil

from benchmarks.faults.cluster import TOPIC, Cluster, Host
from benchmarks.faults.traffic import ITEMS, USERS, Threads
from benchmarks.harness import print_table
from tests.service import command

MIB = 2**20
FLAT = 1.05  # the last quarter of the run over the second; the first is for warming up
SAMPLE_S = 5


class Shoppers:
    def __init__(self, kafka, hosts):
        self._kafka, self._hosts, self._random = kafka, hosts, Random(0)
        self._orders = [(f"u{n % USERS}", f"i{int(ITEMS * self._random.random() ** 2)}") for n in range(10 * USERS)]
        self._turns = [0] * len(self._orders)
        self.queries = 0
        self._publish([*range(len(self._orders))] * 3)

    def shop(self):
        self._publish(self._random.sample(range(len(self._orders)), 25))

    def query(self):
        user_id = self._random.choice([f"u{self._random.randrange(USERS)}", f"stranger {self.queries}"])
        assert len(self._random.choice(self._hosts).call("recommend", user_id=user_id)["items"]) == 10
        self.queries += 1

    @property
    def events(self):
        return sum(self._turns)

    def _publish(self, numbers):
        """A line keeps its largest quantity. So buying 1, returning 1, buying 2 and so on adds no line."""
        events = []
        for n in numbers:
            (user_id, item_id), (done, is_return) = self._orders[n], divmod(self._turns[n], 2)
            line = {"user_id": user_id, "item_id": item_id, "order_id": n, "timestamp": 1_700_000_000 + 600 * n}
            events.append(line | {"type": "return" if is_return else "purchase", "quantity": done + 1})
            self._turns[n] += 1
        self._kafka.publish(TOPIC, events)


def usage(name, processes):
    memory = descriptors = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            memory, descriptors = memory + process.memory_info().rss, descriptors + process.num_fds()
    return {f"{name}: memory, MiB": memory / MIB, f"{name}: descriptors": descriptors}


def folder_mib(folder):
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total / MIB


def sample(cluster, embedded, data):
    files, [(database_bytes,)] = (
        cluster.store.files,
        cluster.database.rows("SELECT pg_database_size(current_database())"),
    )
    bucket_bytes = 0
    for name in files.list(cluster.tenant().id):
        with suppress(LookupError):
            bucket_bytes += len(files.read(name))
    return {
        **usage("Embedded", embedded.descendants()),
        "Embedded: data folder, MiB": folder_mib(data),
        **usage("Cluster hosts", [process for host in cluster.hosts for process in host.descendants()]),
        **usage("Dask", [cluster.dask.process, cluster.dask_worker.process]),
        "PostgreSQL: database, MiB": database_bytes / MIB,
        "Bucket, MiB": bucket_bytes / MIB,
    }


def soak(folder, minutes):
    series, data = defaultdict(list), folder / "embedded"
    command("tenant", "set", "default", "--cpu-seconds=10", "--per=minute", "--data-dir", data)
    with Cluster(folder) as cluster, Threads() as threads:
        options = ["--data-dir", data, "--kafka", cluster.start().kafka.address, "--kafka-group=embedded"]
        embedded = cluster.enter_context(Host(folder / "host-embedded.log", *options))
        shoppers = Shoppers(cluster.kafka, [embedded, embedded, *cluster.hosts])
        cluster.await_recovery()
        threads.repeat(shoppers.shop, 0.25)
        threads.repeat(shoppers.query, 0.02)
        end_s = time.monotonic() + 60 * minutes
        while time.monotonic() < end_s and not threads.problems:
            time.sleep(SAMPLE_S)
            for name, value in sample(cluster, embedded, data).items():
                series[name].append(value)
        assert not threads.problems, threads.problems
        assert "role died" not in cluster.logs(), "a restart would hide a leak"
        models = cluster.logs().count("model published")
    return series, f"{minutes:g} minutes: {shoppers.events:,} events, {shoppers.queries:,} queries, {models:,} models"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        series, title = soak(Path(folder), parser.parse_args().minutes)
    rows = []
    for name, values in series.items():
        quarters = [float(mean(values[n * len(values) // 4 : (n + 1) * len(values) // 4])) for n in range(4)]
        rows.append([name, *quarters, quarters[3] / quarters[1]])
    print_table(title, ["Mean in each quarter", "1", "2", "3", "4", f"4 over 2 (flat is at most {FLAT})"], rows)
    return any(row[-1] > FLAT for row in rows)


if __name__ == "__main__":
    sys.exit(main())
