"""One service with a thousand shops of skewed sizes: budgets, isolation from a flood, and the cost of an idle shop."""

import argparse
import itertools
import multiprocessing
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.synchronize import Event as Flag
from pathlib import Path

import grpc
import numpy as np
import psutil

from anytimerec.evaluation.synthetic import generate
from anytimerec.store import ledger, pacing, status, tenants, usage
from anytimerec.store.clock import now_ms
from anytimerec.store.database import Database
from anytimerec.store.recording import record
from anytimerec.store.tenants import Tenant
from anytimerec.v1 import recommender_pb2 as pb
from anytimerec.v1.events_pb2 import Event
from anytimerec.v1.recommender_pb2_grpc import RecommenderStub
from benchmarks.harness import print_table, timed
from benchmarks.load import Call, caller, latencies_ms, repeating, saturate
from tests.service import Service, eventually

_LARGEST_LINES = 100_000  # the shop of rank r has 1/r of this
_BUDGET_S, _BUDGET_S_PER_LINE = 0.06, 5e-6  # each minute: little enough for the busier shops to run out
_QUERIES_PER_S, _QUERIES_PER_EVENT = 100, 10
_BUSY_S = 70  # so that a whole budget period has passed
_ROUNDS, _ROUND_S, _SETTLING_S, _PROBES_PER_S = 3, 2.5, 0.5, 200
_FLOOD_CALLS, _FLOOD_LIMIT_PER_S = 64, 100
_IDLE_S = 10
_PATIENCE_S = 600

Row = tuple[str, object, str]


def stub(port: int) -> RecommenderStub:
    return RecommenderStub(grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.use_local_subchannel_pool", 1)]))


def open_shop(database: Database, rank: int) -> Tenant:
    lines = _LARGEST_LINES // rank
    tenant = tenants.create(database, f"shop{rank}", cpu_seconds=_BUDGET_S + _BUDGET_S_PER_LINE * lines, per="minute")
    record(database, tenant.id, generate(lines, 10 + lines // 10, 20 + lines // 40, seed=rank).changes())
    return tenants.get(database, tenant.id)


def customers(port: int, shops: list[Tenant]) -> Callable[[], None]:
    """Each call is one visit, to a shop drawn in proportion to its size. Some visitors buy."""
    service, dice, visits = stub(port), random.Random(0), itertools.count()
    weights = list(itertools.accumulate(shop.lines for shop in shops))

    def visit() -> None:
        [shop] = dice.choices(shops, cum_weights=weights)
        user_id = f"u{dice.randrange(shop.users)}"
        service.Recommend(pb.RecommendRequest(tenant=shop.name, user_id=user_id))
        if next(visits) % _QUERIES_PER_EVENT == 0:
            purchase = Event(user_id=user_id, item_id=f"i{dice.randrange(shop.items)}")
            service.Record(pb.RecordRequest(tenant=shop.name, events=[purchase]))

    return visit


class Gauges:
    """What the system says of the service's processes."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self.processes = [psutil.Process(service.process.pid), *service.descendants()]
        self.most_descriptors, self.scrapes_s = 0, [0.0]

    def sample(self) -> None:
        self.most_descriptors = max(self.most_descriptors, *(process.num_fds() for process in self.processes))
        self.scrapes_s.append(timed(lambda: self._service.get("/metrics"), clock=time.perf_counter)[1])

    def memory_mib(self) -> float:
        return sum(process.memory_info().rss for process in self.processes) / 2**20

    def cpu_s(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)

    def idle_cpu_percent(self) -> float:
        before_s = self.cpu_s()
        time.sleep(_IDLE_S)
        return 100 * (self.cpu_s() - before_s) / _IDLE_S


def budgets(database: Database, shops: list[Tenant]) -> Iterator[Row]:
    shares = [
        max((used.cpu_us for used in usage.by_period(database, shop, 0, now_ms(), "minute")), default=0)
        / pacing.budget_us(shop)
        for shop in shops
    ]
    yield "Tenants over budget in any minute", sum(share > 1 for share in shares), "0"
    yield "Largest share of a minute's budget spent", max(shares), "at most 1"
    states = [overview["state"] for overview in status.overviews(database, tenants.every(database), now_ms())]
    yield "Tenants that their budget holds back", states.count("waiting for budget"), ""


def recommending(port: int, shop: Tenant) -> Call:
    requests = (pb.RecommendRequest(tenant=shop.name, user_id=f"u{n}") for n in range(shop.users))
    return caller(port, "Recommend", [request.SerializeToString() for request in requests])


def flood(port: int, shop: Tenant, going: Flag, calling: Flag) -> None:
    """Keep many calls in flight for as long as `going` is set, and repeat a refused one at once."""
    os.nice(19)  # it shares cores with the client whose times are taken
    call = recommending(port, shop)

    def insist() -> bytes:
        try:
            return call()
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED:
                raise
            return b""

    calling.set()
    while going.wait():
        saturate(insist, lambda: not going.is_set(), _FLOOD_CALLS)


def isolation(port: int, database: Database, small: Tenant, large: Tenant) -> Iterator[Row]:
    """Quiet and flooded rounds alternate, so that the machine's noise falls on both."""
    spawn, probe = multiprocessing.get_context("spawn"), recommending(port, small)
    going, calling = spawn.Event(), spawn.Event()
    flooder = spawn.Process(target=flood, args=(port, large, going, calling), daemon=True)
    flooder.start()
    assert calling.wait(_PATIENCE_S), "the flood did not start"
    for limit, kind in (None, "no rate limit"), (_FLOOD_LIMIT_PER_S, f"a limit of {_FLOOD_LIMIT_PER_S}/s"):
        tenants.configure(database, large.id, requests_per_second=limit)
        quiet_ms: list[float] = []
        flooded_ms: list[float] = []
        for switch, times_ms in [(going.clear, quiet_ms), (going.set, flooded_ms)] * _ROUNDS:
            switch()
            time.sleep(_SETTLING_S)
            times_ms.extend(latencies_ms(probe, _PROBES_PER_S, _ROUND_S))
        assert flooder.is_alive(), "the flood's own calls failed"
        quiet, flooded = np.percentile([quiet_ms, flooded_ms], 99, axis=1)
        result = f"{flooded / quiet:.2f} ({flooded:.2f} / {quiet:.2f} ms)"
        yield f"Small shop's p99, flooded over quiet; flooder has {kind}", result, "at most 2"
    flooder.kill()


def measure(service: Service, database: Database, count: int) -> Iterator[Row]:
    # 1. The service with one shop, warmed up, is the baseline.
    shops, port = [open_shop(database, count)], service.grpc_port
    eventually(lambda: tenants.get(database, shops[0].id).latest_version)
    with repeating(customers(port, shops), 0):
        time.sleep(1)
    gauges = Gauges(service)
    tenants.configure(database, shops[0].id, cpu_seconds=60)
    eventually(lambda: not ledger.unfinished(database))
    alone_percent, alone_mib = gauges.idle_cpu_percent(), gauges.memory_mib()
    tenants.delete(database, shops[0].id)

    # 2. The shops open while the service runs, and then trade.
    started_s = time.monotonic()
    shops = [open_shop(database, rank) for rank in range(1, count + 1)]
    yield "Tenants; order lines", f"{count:,}; {sum(shop.lines for shop in shops):,}", ""
    with repeating(gauges.sample, 5), repeating(customers(port, shops), 1 / _QUERIES_PER_S):
        busy_until_s = time.monotonic() + _BUSY_S
        with suppress(TimeoutError):
            eventually(lambda: time.sleep(1) or modelled(database) == count, _PATIENCE_S)
        yield "Tenants with a model", f"{modelled(database):,} after {time.monotonic() - started_s:.0f} s", "all"
        time.sleep(max(0, busy_until_s - time.monotonic()))
    yield from budgets(database, shops)

    # 3. With larger budgets every build finishes. Each model is then asked once, so that the server has loaded it.
    with database.transaction():
        for shop in shops:
            tenants.configure(database, shop.id, cpu_seconds=60)
    eventually(lambda: time.sleep(1) or not ledger.unfinished(database), _PATIENCE_S)
    client = stub(port)
    answers = [client.Recommend(pb.RecommendRequest(tenant=shop.name, user_id="u1")) for shop in shops]
    yield "Tenants that answer from their model", sum(answer.model_version > 0 for answer in answers), "all"
    gauges.sample()
    yield "Most descriptors in one process", gauges.most_descriptors, "under 1,024"
    yield "Slowest metrics scrape, s", max(gauges.scrapes_s), "under 1"

    # 4. Nobody buys and nobody asks.
    charged_us, scheduling_s = total_charged_us(database, shops), sum(service.role("builder").cpu_times()[:2])
    yield "CPU-s charged; the scheduler's own", f"{charged_us / ledger.US_PER_S:.1f}; {scheduling_s:.1f}", ""
    yield (
        "Idle service's CPU, % of a core",
        f"{gauges.idle_cpu_percent():.1f}, against {alone_percent:.1f} with one shop",
        "",
    )
    yield "CPU-s charged to idle shops", (total_charged_us(database, shops) - charged_us) / ledger.US_PER_S, "0"
    yield "Memory for each idle tenant, MiB", (gauges.memory_mib() - alone_mib) / count, "under 1"

    # 5. The largest shop floods.
    yield from isolation(port, database, shops[-1], shops[0])


def modelled(database: Database) -> int:
    return sum(tenant.latest_version > 0 for tenant in tenants.every(database))


def total_charged_us(database: Database, shops: list[Tenant]) -> int:
    return sum(sum(ledger.build(database, shop.id).totals_us.values()) for shop in shops)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tenants", type=int, default=1_000)
    count = parser.parse_args().tenants
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Service(folder / "service.log", "--data-dir", folder, "--build-workers", 1) as service:
            rows = measure(service, Database.open(str(folder / "anytimerec.db")), count)
            print_table("Many tenants on one host", ["Measure", "Result", "Target"], rows)


if __name__ == "__main__":
    main()
