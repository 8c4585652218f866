"""One run: rounds that each inject every kind of fault once, in a seeded order, and end with an audit."""

import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from random import Random

from benchmarks.faults.audit import Budgets, check_state
from benchmarks.faults.cluster import Cluster
from benchmarks.faults.kinds import KINDS, Faults
from benchmarks.faults.traffic import Traffic
from tests.service import eventually


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    recoveries_s: defaultdict = field(default_factory=lambda: defaultdict(list))
    facts: dict = field(default_factory=dict)


def run(folder, fault_count, seed):
    """Raise at the first promise that is broken.

    In every fourth round the service recovers after each fault, and that is timed. In the others the faults overlap.
    """
    random, report = Random(seed), Report()
    with Cluster(folder) as cluster, Traffic(cluster.start(), seed) as traffic, ThreadPoolExecutor() as background:
        third_host = background.submit(cluster.enter_context, cluster.host("frozen", "--role=ingest"))
        faults, budgets = Faults(cluster, traffic.start(), random), Budgets(cluster.database)
        stuck = background.submit(_freeze_a_consumer_until_its_health_check_fails, third_host.result())
        for round_number, first in enumerate(range(0, fault_count, len(KINDS))):
            for kind in random.sample(KINDS, len(KINDS))[: fault_count - first]:
                print(time.strftime("%X"), report.faults.total() + 1, kind, file=sys.stderr, flush=True)
                started_s = time.monotonic()
                getattr(faults, kind)()
                if round_number % 4 == 1:
                    traffic.publish(50)  # so that every partition has something to show
                    cluster.await_recovery()
                    report.recoveries_s[kind].append(time.monotonic() - started_s)
                report.faults[kind] += 1
                budgets.check()
                assert not traffic.problems, traffic.problems[:10]
            check_state(cluster, traffic)
        assert not traffic.problems, traffic.problems[:10]
        report.facts = {
            "Events acknowledged, and found once": len(traffic.published) + len(traffic.recorded),
            "Records whose publication was in doubt": traffic.doubtful,
            "Records deleted unread, and reported": traffic.expired,
            "Queries answered in full": traffic.answers["whole"],
            "User queries marked as degraded, with the database down": traffic.answers["degraded"],
            "Queries that failed, on a killed server or clearly with the database down": traffic.answers["excused"],
            "Models published": cluster.logs().count("model published"),
            "Reservations forfeited": sum(map(cluster.logs().count, ["stopped during a slice", "died or hung"])),
            "Largest share of a minute's budget that was charged": budgets.fullest(),
            "Seconds until a frozen consumer failed its health check": stuck.result(),
        }
    return report


def _freeze_a_consumer_until_its_health_check_fails(host):
    host.process_of("ingest").suspend()
    frozen_s = time.monotonic()
    eventually(lambda: time.sleep(1) or host.health() == (False, "probes: ready, ingest: stuck\n"), 90)
    host.kill()
    return time.monotonic() - frozen_s
