"""Prometheus metrics. Processes count into a shared folder, and a scrape reads the rest from the database."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

import anytimerec.events.metrics  # noqa: F401  # so that every role reports the count of events, from zero
from anytimerec.store import builders, ledger, offsets, pacing, tenants
from anytimerec.store.clock import now_ms
from anytimerec.store.database import Database
from anytimerec.store.errors import NotFoundError, UnavailableError
from anytimerec.store.ledger import US_PER_S

_BUCKETS_S = 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5

DURATION = Histogram("anytimerec_request_duration_seconds", "Time in a call's handler.", ["rpc"], buckets=_BUCKETS_S)
ERRORS = Counter("anytimerec_request_errors_total", "Calls that failed, by gRPC status code.", ["rpc", "code"])
_ITEMS = Counter("anytimerec_recommendations_total", "Items listed in replies.", ["source"])
MODEL_ITEMS, FALLBACK_ITEMS = _ITEMS.labels("model"), _ITEMS.labels("fallback")

_MAX_DEFERRED = 100
_deferred: deque[tuple[Callable[[float], None], float]] = deque()


def defer(update: Callable[[float], None], amount: float) -> None:
    """Made one at a time, on a cold cache, updates take a tenth of a query's CPU. So they wait for others."""
    _deferred.append((update, amount))
    if len(_deferred) >= _MAX_DEFERRED:
        catch_up()


def catch_up() -> None:
    with suppress(IndexError):
        while True:
            update, amount = _deferred.popleft()
            update(amount)


def scrape(database: Database) -> bytes:
    catch_up()
    processes: Collector = REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        processes = MultiProcessCollector(CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(processes) + generate_latest(_Stored(database))


class _Stored(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        try:
            families = [*_service(self._database), *_tenants(self._database)]
        except UnavailableError:
            families = []
        yield GaugeMetricFamily("anytimerec_database_up", "Whether this scrape read the database.", bool(families))
        yield from families


def _service(database: Database) -> list[Metric]:
    totals, alive = offsets.totals(database), builders.alive(database, now_ms())
    return [
        GaugeMetricFamily("anytimerec_consumer_lag_records", "Records in Kafka not yet read.", totals.lag_records),
        CounterMetricFamily(
            "anytimerec_consumer_lost_records", "Records that Kafka deleted unread.", totals.lost_records
        ),
        GaugeMetricFamily("anytimerec_dead_letters", "Records set aside, and not replayed since.", totals.dead_letters),
        GaugeMetricFamily("anytimerec_builders", "Builders that are alive.", len(alive)),
    ]


def _tenants(database: Database) -> list[Metric]:
    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"anytimerec_{name}", meaning, labels=["tenant", *labels])

    limit = gauge("budget_limit_cpu_seconds", "The budget for one period.")
    remaining = gauge("budget_remaining_cpu_seconds", "What is left of the budget in this period.")
    pending = gauge("build_pending_items", "Items that a stage has yet to refresh.", "stage")
    behind = gauge("build_behind", "1 while the latest model lacks stored data or has work pending.")
    failures = gauge("build_consecutive_failures", "Slices that have failed since the last good one.")
    version = gauge("model_version", "The version to serve, or 0.")
    age = gauge("model_age_seconds", "Time since the version to serve was published.")
    cpu = CounterMetricFamily("anytimerec_build_cpu_seconds", "CPU charged for building.", labels=["tenant", "stage"])

    at_ms, every = now_ms(), tenants.every(database)
    sql = "SELECT id, created_ms FROM tenants JOIN versions ON tenant = id"
    published_ms: dict[str, int] = dict(database.rows(sql + " AND version = coalesce(pinned_version, latest_version)"))
    for tenant in every:
        try:
            build = ledger.build(database, tenant.id)
        except NotFoundError:  # deleted meanwhile
            continue
        name, spending = tenant.name, ledger.spending(database, tenant, at_ms)
        limit.add_metric([name], tenant.plan.cpu_seconds)
        remaining.add_metric([name], pacing.balance_us(tenant, spending) / US_PER_S)
        behind.add_metric([name], build.has_work(tenant))
        failures.add_metric([name], build.failures)
        version.add_metric([name], tenant.model_version)
        if tenant.id in published_ms:
            age.add_metric([name], max(0, at_ms - published_ms[tenant.id]) / 1000)
        for stage, count in build.pending.items():
            pending.add_metric([name, stage], count)
        for stage, cpu_us in build.totals_us.items():
            cpu.add_metric([name, stage], cpu_us / US_PER_S)
    return [limit, remaining, cpu, pending, behind, failures, version, age]
