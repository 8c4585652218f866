"""Ingest on real Apache Kafka: its speed beside Faust and file import, and the time until an answer changes.

Name `throughput` or `freshness` to run only that part. It needs Java, Maven and kcat.
"""

import asyncio
import csv
import gc
import gzip
import json
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import psutil

from anytimerec.client import AsyncClient
from anytimerec.client.publisher import Publisher
from anytimerec.evaluation.synthetic import generate
from anytimerec.events.fold import warm_up
from anytimerec.events.limits import MAX_BATCH_REQUESTS
from anytimerec.ingest.files.importing import import_file
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.table import Options
from anytimerec.ingest.settings import KafkaSettings, Topic
from anytimerec.store import offsets, tenants
from anytimerec.store.database import Database
from anytimerec.store.store import Store
from benchmarks.harness import dataset, print_table, timed
from tests.kafka_broker import Broker
from tests.service import Service, command, eventually

PARTITIONS = 6
FAUST_RECORDS = 40_000
EVENTS_PER_S, QUERIES_PER_S, PROBES_PER_S = 2_000, 200, 25
PHASE_S = 20

Event = dict[str, Any]
_SPAWN = multiprocessing.get_context("spawn")


@cache
def _day(text: str) -> str:
    return datetime.strptime(text, "%m/%d/%Y").replace(tzinfo=UTC).isoformat()


def _ta_feng(row: dict[str, str]) -> Event:
    when, quantity = _day(row["TRANSACTION_DT"]), int(row["AMOUNT"])
    return {"user_id": row["CUSTOMER_ID"], "item_id": row["PRODUCT_ID"], "quantity": quantity, "timestamp": when}


def _online_retail(row: dict[str, str]) -> Event:
    return {
        "user_id": row["CustomerID"].removesuffix(".0"),
        "order_id": row["InvoiceNo"],
        "item_id": row["StockCode"],
        "quantity": float(row["Quantity"]),
        "timestamp": row["InvoiceDate"].replace(" ", "T") + "Z",
    }


def shop(name: str, folder: Path) -> tuple[str, Path, list[Event]]:
    """Give a shop's name, its order file, and one event for each line of that file, oldest first."""
    if path := dataset(name):
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            events = list(map({"ta-feng": _ta_feng, "online-retail": _online_retail}[name], csv.DictReader(file)))
        return name, path, sorted(events, key=lambda event: event["timestamp"])
    users, items = {"ta-feng": (32_000, 24_000), "online-retail": (4_400, 4_000)}[name]
    lines = generate(500_000, users, items)
    columns = (column.tolist() for column in (lines.users, lines.items, lines.orders, lines.times_ms))
    events = [
        {"user_id": f"u{user}", "item_id": f"i{item}", "order_id": f"o{order}", "timestamp": time_ms}
        for user, item, order, time_ms in zip(*columns, strict=True)
    ]
    with (path := folder / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file).writerows([events[0], *(event.values() for event in events)])
    return f"generated, {users:,} users", path, events


def keyed(events: list[Event]) -> list[bytes]:
    """Make kcat's input, with the buyer as each record's key."""
    return [f"{event['user_id'] or event['order_id']}\t{json.dumps(event)}".encode() for event in events]


def _plain_faust(address: str, topic: str, folder: str, seen: Any) -> None:
    import faust

    os.dup2(2, 1)  # its spinner would spoil the table
    app = faust.App(topic, broker=f"kafka://{address}", datadir=folder, web_enabled=False, topic_disable_leader=True)

    @app.agent(app.topic(topic))
    async def do_nothing(stream: Any) -> None:
        async for _ in stream:
            seen.value += 1

    faust.Worker(app, loglevel="error", quiet=True).execute_from_commandline()


def _ours(store: Store, settings: KafkaSettings) -> None:
    from anytimerec.cli.logs import configure_logging
    from anytimerec.ingest.consumer import consume

    configure_logging("warning", "ingest")
    consume(store, settings, threading.Event(), lambda: None)


def _rate(broker: Broker, topic: str, records: list[bytes], process: Any, done: Callable[[], int]) -> float:
    """Measure records per CPU-second of the whole process. The first record is a warm-up, so start-up is left out."""
    process.start()
    try:
        broker.publish(topic, records[:1], "-K", "\t")
        eventually(done)
        started_s = sum(psutil.Process(process.pid).cpu_times()[:2])
        broker.publish(topic, records[1:], "-K", "\t")
        eventually(lambda: done() == len(records), 600)
        return (len(records) - 1) / (sum(psutil.Process(process.pid).cpu_times()[:2]) - started_s)
    finally:
        process.kill()


def faust_rate(broker: Broker, records: list[bytes], folder: Path) -> float:
    topic, seen = broker.create_topic(partitions=PARTITIONS), _SPAWN.RawValue("q")
    process = _SPAWN.Process(target=_plain_faust, args=(broker.address, topic, str(folder), seen))
    return _rate(broker, topic, records, process, lambda: seen.value)


def new_store(folder: Path) -> Store:
    home = tempfile.mkdtemp(dir=folder)
    return Store(f"{home}/anytimerec.db", f"{home}/models")


def _records_read(database: Database, topic: str) -> int:
    return sum(max(position.next_offset, 0) for position in offsets.every(database) if position.topic == topic)


def ingest_rate(broker: Broker, records: list[bytes], store: Store) -> float:
    topic, database = broker.create_topic(partitions=PARTITIONS), store.database
    process = _SPAWN.Process(target=_ours, args=(store, KafkaSettings(broker.address, (Topic(topic),), topic)))
    rate = _rate(broker, topic, records, process, lambda: _records_read(database, topic))
    assert offsets.totals(database).dead_letters == 0
    return rate


def import_rate(path: Path, store: Store) -> float:
    warm_up()
    tenant, report = tenants.find(store.database, tenants.DEFAULT), Report()
    _, cpu_s = timed(lambda: import_file(store.database, tenant, path, Options(), report))
    return report.accepted / cpu_s


def throughput(broker: Broker, name: str, folder: Path) -> list[object]:
    label, path, events = shop(name, folder)
    records = keyed(events)
    faust = faust_rate(broker, records[:FAUST_RECORDS], folder)
    ours, imported = ingest_rate(broker, records, new_store(folder)), import_rate(path, new_store(folder))
    tenants.create((shared := new_store(folder)).database, "neighbor")
    in_company = ingest_rate(broker, records, shared)
    return [
        label,
        f"{faust:,.0f}",
        f"{ours:,.0f}",
        ours / faust,
        in_company / faust,
        f"{imported:,.0f}",
        imported / ours,
    ]


async def _at_rate(
    per_s: float, step: Callable[[int], Coroutine[Any, Any, Any]], going: Callable[[], bool]
) -> list[Any]:
    """Start steps at a fixed rate, however long each takes, and give their results."""
    tasks: list[asyncio.Task[Any]] = []
    started_s = time.monotonic()
    while going():
        tasks.append(asyncio.create_task(step(len(tasks))))
        await asyncio.sleep(started_s + len(tasks) / per_s - time.monotonic())
    return await asyncio.gather(*tasks)


async def _delays_ms(broker: Broker, port: int, live: list[Event], going: Callable[[], bool]) -> list[float]:
    waiting: dict[str, tuple[str, float]] = {}  # by user: the item, and when Kafka acknowledged its purchase
    delays_ms: list[float] = []

    async def probe(_: int) -> None:
        """A new user buys the first item of their answer, which must then leave it."""
        user_id = uuid4().hex
        bought = (await client.recommend(user_id)).items[0].item_id
        await publisher.publish({"user_id": user_id, "item_id": bought})
        waiting[user_id] = bought, time.monotonic()

    async def watch() -> None:
        """One call asks for all who wait, so that slow answers do not add to the load."""
        if user_ids := list(islice(waiting, MAX_BATCH_REQUESTS)):
            answers = await client.batch_recommend(user_ids)
            for user_id, answer in zip(user_ids, answers.results, strict=True):
                assert answer.list.items, answer
                if waiting[user_id][0] not in [item.item_id for item in answer.list.items]:
                    delays_ms.append(1000 * (time.monotonic() - waiting.pop(user_id)[1]))
        await asyncio.sleep(0.01)

    def buy(_: int) -> Coroutine[Any, Any, None]:
        return publisher.publish_many(islice(upcoming, EVENTS_PER_S // 50))

    def ask(n: int) -> Coroutine[Any, Any, Any]:
        return client.recommend(live[n % len(live)]["user_id"])

    upcoming = cycle(live)
    async with Publisher(broker.address) as publisher, AsyncClient(f"127.0.0.1:{port}") as client:
        await ask(0)  # connects, and loads the shop
        rates = {probe: PROBES_PER_S, buy: 50, ask: QUERIES_PER_S}
        load = asyncio.gather(*(_at_rate(per_s, step, going) for step, per_s in rates.items()))
        while waiting or not load.done():
            await watch()
        await load
    return delays_ms


def freshness(broker: Broker, folder: Path) -> Iterator[list[object]]:
    """Serve Ta-Feng with the default model and budget, while its last lines arrive through Kafka."""
    _, _, events = shop("ta-feng", folder)
    past, live = events[: -4 * PHASE_S * EVENTS_PER_S], events[-4 * PHASE_S * EVENTS_PER_S :]
    flood, home = keyed(past), Path(tempfile.mkdtemp(dir=folder))
    database = Store(f"{home}/anytimerec.db", f"{home}/models").database
    tenants.create(database, "neighbor", cpu_seconds=0)
    gc.freeze()  # or this process's collections would count as delays

    def is_flooded() -> bool:
        return time.monotonic() < until_s and _records_read(database, "flood") < len(flood)

    topics = json.dumps([{"name": "purchases"}, {"name": "flood", "tenant": "neighbor"}])
    for topic in "purchases", "flood":
        broker.create_topic(topic, PARTITIONS)
    with Service(home / "log", "--data-dir", home, "--kafka", broker.address, "--topics", topics) as service:
        broker.publish("purchases", flood, "-K", "\t")
        eventually(lambda: _records_read(database, "purchases") == len(past), 600)
        command("build", "--data-dir", home, "--cpu-seconds", 10)

        until_s = time.monotonic() + PHASE_S
        steady = _delays_ms(broker, service.grpc_port, live, lambda: time.monotonic() < until_s)
        yield _percentiles("Steady", asyncio.run(steady))

        broker.publish("flood", flood, "-K", "\t")
        rest = live[len(live) // 3 :]
        until_s = time.monotonic() + PHASE_S
        flooded = _delays_ms(broker, service.grpc_port, rest, is_flooded)
        yield _percentiles(f"And another shop's backlog of {len(flood):,} records", asyncio.run(flooded))


def _percentiles(load: str, delays_ms: list[float]) -> list[object]:
    return [load, len(delays_ms), *np.percentile(delays_ms, [50, 99, 100]).round().astype(int).tolist()]


def main() -> None:
    parts = sys.argv[1:] or ["throughput", "freshness"]
    with tempfile.TemporaryDirectory() as temporary, Broker(folder := Path(temporary)) as broker:
        if "throughput" in parts:
            print_table(
                "Single-item events, or lines, per CPU-second",
                ["Data", "Faust", "Ingest", "Ratio (target 8)", "With two tenants", "Import", "Over ingest (target 2)"],
                (throughput(broker, name, folder) for name in ("ta-feng", "online-retail")),
            )
        if "freshness" in parts:
            print_table(
                f"From Kafka's acknowledgement to a changed answer, at {EVENTS_PER_S:,} events"
                f" and {QUERIES_PER_S} queries a second",
                ["Load", "Purchases timed", "p50 ms", "p99 ms (steady target 250)", "Longest ms"],
                freshness(broker, folder),
            )


if __name__ == "__main__":
    main()
