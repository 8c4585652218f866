from datetime import UTC, datetime

import pytest

from anytimerec.store import ledger, tenants, versions
from anytimerec.store.clock import DAY_MS, HOUR_MS, MINUTE_MS, period
from anytimerec.store.errors import ConflictError, NotFoundError
from anytimerec.store.ledger import Outcome, Spending
from anytimerec.store.status import status
from anytimerec.store.versions import Version
from tests.shop import buy, send

NOON_MS = 20_000 * DAY_MS + 12 * HOUR_MS
DRAFT = Version(0, 0, "base", None, 0, 0, {})


def reserve(database, tenant, cpu_us=1000, at_ms=NOON_MS, grant_id=None):
    return ledger.reserve(database, ledger.build(database, tenant.id), "builder", cpu_us, grant_id, at_ms)


def test_a_month_follows_the_calendar():
    february = [int(datetime(2028, month, 1, tzinfo=UTC).timestamp()) * 1000 for month in (2, 3)]
    assert period("month", february[1] - 1) == tuple(february)


def test_a_slice_is_charged_to_the_period_in_which_it_started(database, tenant):
    running = reserve(database, tenant, at_ms=NOON_MS - 1)
    ledger.settle(database, running, Outcome({"load": 100, "slim": 600}), NOON_MS + 1)
    assert ledger.spending(database, tenant, NOON_MS - 1) == Spending(700)
    assert ledger.spending(database, tenant, NOON_MS) == Spending(0)


def test_two_builders_cannot_spend_the_same_balance(database, tenant):
    seen = ledger.build(database, tenant.id)
    first = ledger.reserve(database, seen, "first", 1000, None, NOON_MS)
    with pytest.raises(ConflictError):
        ledger.reserve(database, seen, "second", 1000, None, NOON_MS)
    ledger.settle(database, first, Outcome({"slim": 1000}), NOON_MS)
    with pytest.raises(ConflictError):
        ledger.reserve(database, seen, "second", 1000, None, NOON_MS)


def test_a_builder_whose_reservation_was_forfeited_cannot_publish(database, tenant):
    running = reserve(database, tenant)
    ledger.settle(database, running, ledger.forfeit(running, "silent"), NOON_MS)
    with pytest.raises(ConflictError):
        ledger.settle(database, running, Outcome({"slim": 10}, version=DRAFT), NOON_MS)
    assert ledger.spending(database, tenant, NOON_MS) == Spending(1000, forfeited_us=1000)
    assert tenants.get(database, tenant.id).model_version == 0


def test_a_grant_pays_on_top_of_the_budget_and_lapses_when_the_build_is_complete(database, tenant):
    grant_id = ledger.grant(database, tenant.id, 5_000_000, NOON_MS)
    for pending, still_open in ({"slim": 9}, True), ({"slim": 0}, False):
        outcome = Outcome({"slim": 1_000_000}, pending=pending, version=DRAFT)
        ledger.settle(database, reserve(database, tenant, grant_id=grant_id), outcome, NOON_MS)
        assert bool(ledger.grants(database)) == still_open
    budget = status(database, tenant, NOON_MS).budget
    assert (budget.spent_cpu_seconds, budget.granted_cpu_seconds, budget.remaining_cpu_seconds) == (2, 2, 300)


def test_old_charges_merge_by_the_hour_and_lose_nothing(database, tenant):
    for at_ms in range(NOON_MS, NOON_MS + 4 * HOUR_MS, 10 * MINUTE_MS):
        ledger.settle(database, reserve(database, tenant, at_ms=at_ms), Outcome({"slim": 5}), at_ms)
    charges = ledger.charges(database, tenant.id, NOON_MS, NOON_MS + DAY_MS)
    assert [cpu_us for _, _, cpu_us, _ in charges] == [30, 30] + [5] * 12
    assert ledger.build(database, tenant.id).totals_us == {"slim": 120}


def test_a_budget_too_small_for_any_slice_is_reported(database, tenant):
    send(database, tenant, buy("ann", "A"))
    tenant = tenants.configure(database, tenant.id, cpu_seconds=0.001)
    assert status(database, tenant, NOON_MS).build.state == "budget too small"


def test_a_pinned_version_is_served_while_building_goes_on(database, tenant):
    for _ in range(2):
        ledger.settle(database, reserve(database, tenant), Outcome({}, version=DRAFT), NOON_MS)
        versions.pin(database, tenant.id, 1)
    assert tenants.get(database, tenant.id).model_version == 1
    versions.pin(database, tenant.id, None)
    assert tenants.get(database, tenant.id).model_version == 2
    with pytest.raises(NotFoundError):
        versions.pin(database, tenant.id, 3)


def test_kept_versions_level_off_and_reach_back_days():
    kept = []
    for version, at_ms in enumerate(range(0, 5 * DAY_MS, 5 * MINUTE_MS), 1):
        kept = versions.worth_keeping([DRAFT._replace(version=version, created_ms=at_ms), *kept], 7, at_ms)
        assert len(kept) <= 10
    assert kept[-1].version == 7
    assert at_ms - kept[-2].created_ms >= 2 * DAY_MS
