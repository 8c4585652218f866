from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from anytimerec.store import ledger, tenants, usage
from anytimerec.store.clock import DAY_MS, HOUR_MS, now_ms
from tests.commands import charge

MARCH_MS = 1_740_787_200_000  # 2025-03-01


def test_a_new_price_leaves_past_hours_as_they_were(database):
    shop = tenants.create(database, "acme", price_per_cpu_hour=3600)
    charge(database, shop, MARCH_MS, slim=2_000_000)
    tenants.configure(database, shop.id, price_per_cpu_hour=1)
    shop = tenants.configure(database, shop.id, price_per_cpu_hour=36_000)
    charge(database, shop, now_ms(), slim=1_000_000)
    assert [used.cost for used in usage.by_period(database, shop, 0, 2**50, "month")] == [2, 10]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(
    st.lists(st.tuples(st.integers(0, 40 * DAY_MS), st.sampled_from(["slim", "forfeited"]), st.integers(1, 10**9))),
    st.integers(0, 40 * 24),
    st.sampled_from(["hour", "day", "month"]),
)
def test_adjoining_reports_count_every_charge_once(database, charges, cut_hours, per):
    shop = tenants.create(database, f"shop{len(tenants.every(database))}")
    for after_ms, stage, cpu_us in sorted(charges):
        charge(database, shop, MARCH_MS + after_ms, **{stage: cpu_us})
    cut_ms = MARCH_MS + cut_hours * HOUR_MS
    before, after = (usage.by_period(database, shop, *edges, per) for edges in [(0, cut_ms), (cut_ms, 2**50)])
    assert sum(used.cpu_us for used in before) == sum(us for ms, _, us in charges if MARCH_MS + ms < cut_ms)
    assert sum(used.cpu_us for used in before + after) == sum(ledger.build(database, shop.id).totals_us.values())
