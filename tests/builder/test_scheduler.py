from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anytimerec.builder.scheduler import Candidate, schedule
from anytimerec.store.clock import DAY_MS, HOUR_MS, period
from anytimerec.store.ledger import US_PER_S, Build, Grant, Spending
from anytimerec.store.tenants import Plan, Tenant

MONTH_MS = period("month", 1_800_000_000_000)[0]


def candidate(name="shop", cpu_seconds=300, per="hour", spent_us=0, grant=None, new=False, **build):
    counters = dict.fromkeys(Tenant._fields, 0) | {"change": 1, "lines": 10_000, "latest_version": int(not new)}
    tenant = Tenant(**counters | {"id": name, "name": name, "plan": Plan(cpu_seconds, per)})
    state = dict.fromkeys(Build._fields, 0) | {"tenant": name, "pending": {"slim": 1}}
    totals_us = {"slim": spent_us if new else 10**15}
    return Candidate(tenant, Build(**state | {"totals_us": totals_us} | build), Spending(spent_us), grant)


def spend_greedily(until_ms, step_ms, **plan):
    spent_us = 0
    for at_ms in range(MONTH_MS, until_ms, step_ms):
        while turns := schedule([candidate(spent_us=spent_us, **plan)], at_ms):
            spent_us += turns[0].cpu_us
    return spent_us / US_PER_S


@given(cpu_seconds=st.floats(0, 1000), new=st.booleans())
def test_a_greedy_tenant_never_exceeds_its_budget(cpu_seconds, new):
    assert spend_greedily(MONTH_MS + HOUR_MS, 60_000, cpu_seconds=cpu_seconds, new=new) <= cpu_seconds + 1e-6


def test_a_months_budget_is_not_gone_on_the_first_day():
    assert spend_greedily(MONTH_MS + DAY_MS, HOUR_MS, cpu_seconds=1000, per="month") < 60
    assert spend_greedily(MONTH_MS + 31 * DAY_MS, HOUR_MS, cpu_seconds=1000, per="month") > 990


def test_a_new_shop_draws_a_quarter_ahead():
    assert spend_greedily(MONTH_MS + 1, 1, cpu_seconds=1000, per="month", new=True) == pytest.approx(250, abs=20)


def test_a_new_shop_that_has_drawn_ahead_goes_on_earning():
    shop = candidate(cpu_seconds=3600, per="month", spent_us=901 * US_PER_S, new=True)
    assert schedule([shop], MONTH_MS + 2 * HOUR_MS) != []


def test_a_shop_is_given_up_only_after_a_slice_with_its_whole_budget():
    for failed_us, turns in (400_000, [US_PER_S]), (US_PER_S, []):
        shop = candidate(cpu_seconds=1, per="minute", overhead_us=2 * failed_us)
        assert [turn.cpu_us for turn in schedule([shop], MONTH_MS + 59_500)] == turns


def test_credit_adds_up_until_a_useful_slice_fits():
    shop = candidate(cpu_seconds=10, overhead_us=200_000)
    assert schedule([shop], MONTH_MS + 60_000) == []
    assert schedule([shop], MONTH_MS + 600_000)[0].cpu_us >= 4 * 200_000


def test_a_grant_runs_with_the_budget_spent():
    [turn] = schedule([candidate(cpu_seconds=0, grant=Grant("g", "shop", US_PER_S, 300_000, None))], MONTH_MS)
    assert (turn.cpu_us, turn.grant_id) == (700_000, "g")


def test_a_failing_tenant_backs_off():
    shop = candidate(failures=5, ended_ms=MONTH_MS)
    assert schedule([shop], MONTH_MS + 10_000) == []
    assert schedule([shop], MONTH_MS + 20_000) != []


def test_a_busy_worker_is_shared_in_proportion_to_budget():
    shops = {
        name: candidate(name, seconds) for name, seconds in {"small": 3600, "medium": 7200, "large": 14_400}.items()
    }
    used_us, at_ms = Counter(), MONTH_MS + HOUR_MS // 2
    for _ in range(700):
        turn = schedule(shops.values(), at_ms)[0]
        name = turn.build.tenant
        used_us[name] += turn.cpu_us
        at_ms += turn.cpu_us // 1000
        recent_us = turn.build.recent_us_at(at_ms) + turn.cpu_us
        shops[name] = shops[name]._replace(build=turn.build._replace(ended_ms=at_ms, recent_us=recent_us))
    assert used_us["medium"] / used_us["small"] == pytest.approx(2, rel=0.05)
    assert used_us["large"] / used_us["small"] == pytest.approx(4, rel=0.05)
