import csv
from decimal import Decimal

import pytest

from anytimerec.store import ledger, tenants, traffic
from anytimerec.store.clock import DAY_MS
from tests.commands import charge, run, run_json

MARCH_MS = 1_740_787_200_000  # 2025-03-01


@pytest.fixture
def acme(database):
    acme = tenants.create(database, "acme", price_per_cpu_hour=3.6)
    charge(database, acme, MARCH_MS - 1, slim=7_000_000)
    charge(database, acme, MARCH_MS, load=1, slim=2_000_000)
    charge(database, acme, MARCH_MS + DAY_MS, ledger.grant(database, acme.id, 10**7, MARCH_MS), jaccard=500_000)
    charge(database, acme, MARCH_MS + DAY_MS, forfeited=4_000_000)
    traffic.add(database, acme.id, MARCH_MS, {"events": 12, "rejected_events": 1, "requests": 30})
    return acme


def test_a_month_lists_stages_forfeits_grants_cost_and_traffic(store, acme):
    assert run_json(store, "usage --from 2025-03 --until 2025-04")["usage"] == [
        {
            "tenant": "acme",
            "from": "2025-03-01T00:00:00Z",
            "until": "2025-04-01T00:00:00Z",
            "cpu_seconds": 6.500001,
            "granted_cpu_seconds": 0.5,
            "forfeited_cpu_seconds": 4,
            "cost": 0.0065,
            "forfeited_cost": 0.004,
            "events": 12,
            "rejected_events": 1,
            "requests": 30,
            "stages": {"jaccard": 0.5, "load": 0.000001, "slim": 2},
        }
    ]


def test_the_csv_adds_up_to_the_ledger_to_the_microsecond(store, database, acme):
    rows = list(csv.DictReader(run(store, "usage --from 2025-02 --by day --csv").stdout.splitlines()))
    assert [row["from"][:10] for row in rows] == ["2025-02-28", "2025-03-01", "2025-03-02"]
    for stage, total_us in ledger.build(database, acme.id).totals_us.items():
        assert sum(Decimal(row[f"{stage}_cpu_seconds"]) for row in rows) * 10**6 == total_us


def test_the_table_covers_this_month_or_the_month_before_until(store, acme):
    assert "Nothing was used" in run(store, "usage").stdout
    [row] = run(store, "usage --until 2025-03 --tenant acme").stdout.splitlines()[2:]
    assert row.split() == ["acme", "2025-02", "7.000", "0.0070", "0", "0", "0.000", "slim", "7.000"]


@pytest.mark.parametrize("options", ["--from 2025-03 --until 2025-03", "--from 2025-03-01T10:30", "--csv --json"])
def test_a_range_that_the_ledger_cannot_answer_is_refused(store, options):
    assert run(store, "usage " + options).exit_code == 2
