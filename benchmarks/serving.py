"""Serving on one core, beside a grpcio handler that does nothing. The client runs on the other cores.

Users are drawn evenly from each shop's real ones, and the model is the default one, fully built.
"""

import argparse
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from anytimerec.evaluation.synthetic import generate
from anytimerec.store import buyers, items, tenants, versions
from anytimerec.store.items import ItemUpdate
from anytimerec.store.store import Store
from anytimerec.store.tenants import Tenant
from anytimerec.v1 import recommender_pb2 as pb
from benchmarks import load
from benchmarks.building import Site, shop_named
from benchmarks.harness import print_table
from tests.service import Service, free_port
from tests.shop import build

_CORES = sorted(os.sched_getaffinity(0))
_SERVER_CORE, _CLIENT_CORES = {_CORES[0]}, set(_CORES[1:] or _CORES)
_HEADER = ["Work", "Ours", "Baseline", "Ratio", "Target"]
_BATCH = 100
_ROUNDS = 3

Rows = Iterator[list[object]]


class Bench:
    """A store with one shop, and a small one beside it."""

    def __init__(self, folder: Path, name: str, duration_s: float) -> None:
        self.folder, self.duration_s = folder, duration_s
        self.store = Store(str(folder / "anytimerec.db"), str(folder / "models"))
        self.name, shop = shop_named(name)
        site, database = Site(self.store), self.store.database
        self.tenant = site.tenant("shop", shop)
        self.small = site.tenant("small", generate(5_000, 500, 200))
        self.item_ids = [item.item_id for item in items.changed_since(database, self.tenant.id, 0)]
        listed = [ItemUpdate(item_id, categories=[f"c{n % 100}"]) for n, item_id in enumerate(self.item_ids)]
        items.update(database, self.tenant.id, listed)
        build(self.store, self.small)
        for seed in 1, 2:  # two whole models, so that a swap shares nothing with the version before
            tenants.configure(database, self.tenant.id, settings={"seed": seed})
            build(self.store, self.tenant, cpu_s=120)

    def requests(self, tenant: Tenant, filters: Sequence[Any] = (None,)) -> list[pb.RecommendRequest]:
        users = np.random.default_rng(0).choice(list(buyers.user_ids(self.store.database, tenant.id)), 2000).tolist()
        pairs = zip(users, itertools.cycle(filters))
        return [pb.RecommendRequest(tenant=tenant.name, user_id=user_id, filter=rules) for user_id, rules in pairs]

    def payloads(self, tenant: Tenant, filters: Sequence[Any] = (None,)) -> list[bytes]:
        return [request.SerializeToString() for request in self.requests(tenant, filters)]

    @contextmanager
    def serving(self) -> Iterator[Service]:
        service = Service(self.folder / "log", "--role", "server", "--data-dir", self.folder)
        with load.on_cores(_SERVER_CORE):
            service.start()
        try:
            yield service
        finally:
            service.stop()

    @contextmanager
    def swapping(self) -> Iterator[None]:
        following = itertools.cycle([1, 2]).__next__
        with load.repeating(lambda: versions.pin(self.store.database, self.tenant.id, following()), pause_s=1):
            yield


@contextmanager
def doing_nothing() -> Iterator[tuple[int, psutil.Process]]:
    port = free_port()
    with load.on_cores(_SERVER_CORE):
        process = subprocess.Popen([sys.executable, "-m", "benchmarks.load", str(port)])
    try:
        yield port, psutil.Process(process.pid)
    finally:
        process.kill()
        process.wait()


def throughput(bench: Bench) -> Rows:
    tenant, payloads = bench.tenant, bench.payloads(bench.tenant)
    requests = bench.requests(tenant)
    batches = [pb.BatchRecommendRequest(requests=requests[n : n + _BATCH]) for n in range(0, len(requests), _BATCH)]
    filters = {
        "category": [{"categories": [f"c{n}"]} for n in range(100)],
        "repeated allow-list": [{"only_item_ids": bench.item_ids[7::100]}],
        "changing allow-list": [{"only_item_ids": bench.item_ids[n::100]} for n in range(100)],
    }
    with bench.serving() as service, doing_nothing() as (port, peer):
        server = service.role("server")

        def ours(payloads: list[bytes], rpc: str = "Recommend") -> tuple[load.Call, psutil.Process]:
            return load.caller(service.grpc_port, rpc, payloads), server

        runs = {"nothing": (load.caller(port, "Recommend", payloads), peer), "unary": ours(payloads)}
        runs["batch"] = ours([batch.SerializeToString() for batch in batches], "BatchRecommend")
        runs |= {kind: ours(bench.payloads(tenant, rules)) for kind, rules in filters.items()}
        for kind in "unary", *filters:
            reply = pb.ItemList.FromString(runs[kind][0]())
            assert (reply.model_version, len(reply.items)) == (2, 10), reply

        # Taking turns spreads a noisy machine's moods over all the runs.
        rounds = [[load.cpu_us_per_call(*run, bench.duration_s / 5) for run in runs.values()] for _ in range(_ROUNDS)]
        us = dict(zip(runs, np.median(rounds, axis=0).tolist(), strict=True))
        rate = {kind: round(1e6 / cpu_us) for kind, cpu_us in us.items()}
        yield _row("Unary, calls per CPU-s", rate["unary"], rate["nothing"], "0.7 or more")
        yield _row(f"Batch of {_BATCH}, lists per CPU-s", round(1e6 * _BATCH / us["batch"]), rate["unary"], "4 or more")
        for kind in filters:
            yield _row(f"1% {kind} filter, CPU-µs", us[kind], us["unary"], "2 or less")


def latency(bench: Bench) -> Rows:
    payloads = bench.payloads(bench.tenant)
    with bench.serving() as service, doing_nothing() as (port, _):
        nothing, ours = (load.caller(at, "Recommend", payloads) for at in (port, service.grpc_port))
        ours()
        floor_ms = _p99(load.latencies_ms(nothing, 2000, bench.duration_s))
        with bench.swapping():
            p99_ms = _p99(load.latencies_ms(ours, 2000, bench.duration_s))
        yield _row("p99 at 2,000/s, a swap each second, ms", p99_ms, floor_ms, "under 5 ms")


def start(bench: Bench) -> Rows:
    with bench.serving():  # the first start may have kernels to compile
        pass
    started_s = time.monotonic()
    with bench.serving() as service:
        service.call("recommend", tenant=bench.tenant.name)
        yield ["Warm start to the first answer, s", time.monotonic() - started_s, "", "", "under 3 s"]


def fairness(bench: Bench) -> Rows:
    with bench.serving() as service:
        small = load.caller(service.grpc_port, "Recommend", bench.payloads(bench.small))
        large = load.caller(service.grpc_port, "Recommend", bench.payloads(bench.tenant))
        small()

        def p99_ms() -> float:
            return _p99(load.latencies_ms(small, 200, bench.duration_s))

        quiet_ms = p99_ms()
        with _flooding(service.grpc_port, bench.payloads(bench.tenant)):
            flooded_ms = p99_ms()
        yield _row("A small shop's p99 in a flood, ms", flooded_ms, quiet_ms, "2 or less")
        with bench.swapping(), load.repeating(large, pause_s=0.1):
            loading_ms = p99_ms()
        yield _row("The same while models load, ms", loading_ms, quiet_ms, "2 or less")


@contextmanager
def _flooding(port: int, payloads: list[bytes]) -> Iterator[None]:
    context = multiprocessing.get_context("spawn")
    started, stop = context.Event(), context.Event()
    flood = context.Process(target=_flood, args=(port, payloads, started, stop))
    flood.start()
    try:
        started.wait(60)
        time.sleep(0.5)
        yield
    finally:
        stop.set()
        flood.join()
    assert flood.exitcode == 0, "the flood's own calls failed"


def _flood(port: int, payloads: list[bytes], started: Event, stop: Event) -> None:
    os.nice(19)  # it shares cores with the client whose times are taken
    call = load.caller(port, "Recommend", payloads)
    started.set()
    load.saturate(call, stop.is_set, callers=64)


def _row(work: str, ours: float, baseline: float, target: str) -> list[object]:
    return [work, ours, baseline, ours / baseline, target]


def _p99(latencies_ms: np.ndarray) -> float:
    return float(np.percentile(latencies_ms, 99))


def main() -> None:
    parts = {part.__name__: part for part in (start, throughput, latency, fairness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shops", nargs="*", default=["online-retail", "ta-feng"])
    parser.add_argument("--seconds", type=float, default=10, help="the length of each latency run")
    parser.add_argument("--only", choices=parts, action="append")
    options = parser.parse_args()
    for name in options.shops:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), name, options.seconds)
            with load.on_cores(_CLIENT_CORES):
                rows = (row for part in options.only or parts for row in parts[part](bench))
                print_table(f"Serving {bench.name}", _HEADER, rows)


if __name__ == "__main__":
    main()
