"""Order histories, and a real builder with its worker processes, for the benchmarks that build."""

import functools
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from anytimerec.builder.builder import Builder
from anytimerec.builder.workers import LocalWorkers
from anytimerec.cli.logs import configure_logging
from anytimerec.evaluation.splits import History
from anytimerec.evaluation.synthetic import Shop, generate
from anytimerec.ingest.files.history import read_history
from anytimerec.store import ledger, tenants
from anytimerec.store.clock import now_ms
from anytimerec.store.recording import record
from anytimerec.store.store import Store
from anytimerec.store.tenants import Tenant
from benchmarks.harness import dataset


def shop_named(name: str) -> tuple[str, Shop]:
    """A public data set's purchases, oldest first, or a generated shop if it is not there. Also say which it is."""
    if not (path := dataset(name)):
        return "generated", generate(400_000, 10_000, 5_000)
    history: History = read_history(path)[0]
    times_ms = (1000 * history.times_s).astype(np.int64)
    orders = np.unique(times_ms * len(history.user_ids) + history.buyers, return_inverse=True)[1]
    counts = len(history.user_ids), history.item_count
    return name, Shop(history.buyers, history.items, orders, times_ms, np.ones_like(orders), *counts, clusters=1)


class Site:
    """A store with a builder running. Tenants have no periodic budget, so only `grant` spends."""

    def __init__(self, store: Store) -> None:
        self.store, self.database = store, store.database

    def tenant(self, name: str, shop: Shop, **plan: object) -> Tenant:
        tenant = tenants.create(self.database, name, **{"cpu_seconds": 0} | plan)
        pieces = len(shop) // 500_000 + 1
        for piece in range(pieces):
            record(self.database, tenant.id, shop[shop.users % pieces == piece].changes())
        return tenant

    def grant(self, cpu_s: float, *to: Tenant) -> float:
        """Give each tenant a grant, wait until all are closed, and return the CPU-seconds charged."""
        ids = [ledger.grant(self.database, tenant.id, round(cpu_s * ledger.US_PER_S), now_ms()) for tenant in to]
        while ledger.grants(self.database):
            time.sleep(0.02)
        return sum(ledger.grants(self.database, id_)[0].spent_us for id_ in ids) / ledger.US_PER_S

    def charged_s(self, tenant: Tenant) -> dict[str, float]:
        return {stage: us / ledger.US_PER_S for stage, us in ledger.build(self.database, tenant.id).totals_us.items()}

    def workers(self) -> list[psutil.Process]:
        return [psutil.Process(child.pid) for child in multiprocessing.active_children()]

    def peak_worker_mib(self) -> int:
        """Linux only."""
        statuses = (Path(f"/proc/{worker.pid}/status").read_text() for worker in self.workers())
        return max(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) // 1024


@contextmanager
def site(workers: int = 1) -> Iterator[Site]:
    prepare = functools.partial(configure_logging, "warning", "builder")
    prepare()
    with tempfile.TemporaryDirectory() as folder:
        store, pool = Store(f"{folder}/anytimerec.db", f"{folder}/models"), LocalWorkers(workers, prepare)
        while pool.idle() < workers:
            time.sleep(0.1)
        stop = threading.Event()
        builder = threading.Thread(target=Builder(store, pool).run, args=(stop, lambda: None))
        builder.start()
        try:
            yield Site(store)
        finally:
            stop.set()
            builder.join()
