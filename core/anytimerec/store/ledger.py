"""The ledger: what each tenant may spend on building, and what it has spent.

A slice reserves its whole allowance before it starts, and settles after. The reservation is also the tenant's build
lock. If its builder dies, the reservation is forfeited, and that builder can no longer publish.
"""

import functools
import json
import secrets
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from anytimerec.store import tenants, versions
from anytimerec.store.clock import HOUR_MS, period
from anytimerec.store.database import Database, Row
from anytimerec.store.errors import ConflictError, NotFoundError
from anytimerec.store.tenants import Tenant
from anytimerec.store.versions import Version

US_PER_S = 1_000_000
FORFEITED = "forfeited"  # charged in place of a stage

_RECENT_HALF_LIFE_MS = 60_000


class Build(NamedTuple):
    """Where a tenant's building stands."""

    tenant: str
    slices: int  # started so far
    builder: str | None  # set while a slice runs
    grant_id: str | None  # what pays for that slice, if not the budget
    reserved_us: int
    recent_us: int  # the charges so far, each fading with its age, as of `ended_ms`
    started_ms: int
    ended_ms: int
    built_change: int  # the tenant's change number that the latest model has seen
    overhead_us: int  # what a slice is expected to cost before it does any useful work
    failures: int  # in a row
    error: str
    pending: dict[str, int]  # by stage
    totals_us: dict[str, int]  # by stage, since the tenant was created

    def has_work(self, tenant: Tenant) -> bool:
        return tenant.change > self.built_change or any(self.pending.values())

    def recent_us_at(self, at_ms: int) -> float:
        return float(self.recent_us * 0.5 ** (max(at_ms - self.ended_ms, 0) / _RECENT_HALF_LIFE_MS))


class Grant(NamedTuple):
    """CPU for one build, on top of the budget. What the build does not need lapses."""

    id: str
    tenant: str
    granted_us: int
    spent_us: int
    closed_ms: int | None

    @property
    def left_us(self) -> int:
        return self.granted_us - self.spent_us


class Spending(NamedTuple):
    """Charges in one period."""

    cpu_us: int = 0
    granted_us: int = 0  # the part that grants paid for
    forfeited_us: int = 0

    @property
    def from_budget_us(self) -> int:
        return self.cpu_us - self.granted_us


class Outcome(NamedTuple):
    """How a slice ended. Without a version to publish, it has made no progress."""

    cpu_us: Mapping[str, int]  # by stage
    error: str = ""
    built_change: int = 0
    pending: dict[str, int] = {}  # noqa: RUF012
    overhead_us: int = 0
    version: Version | None = None

    @property
    def total_us(self) -> int:
        return sum(self.cpu_us.values())

    @property
    def complete(self) -> bool:
        return self.version is not None and not any(self.pending.values())


def build(database: Database, tenant_id: str) -> Build:
    if found := _builds(database, "WHERE tenant = ?", tenant_id):
        return found[0]
    raise NotFoundError("the tenant was deleted")


def unfinished(database: Database) -> list[Build]:
    """Read the builds that are running or have work. A tenant with nothing new costs nothing more than this."""
    new_data = "built_change < (SELECT change FROM tenants WHERE id = tenant)"
    return _builds(database, f"WHERE builder IS NOT NULL OR pending_items > 0 OR {new_data}")


def _builds(database: Database, clause: str, *parameters: object) -> list[Build]:
    rows = database.rows(f"SELECT {', '.join(Build._fields)} FROM builds {clause}", *parameters)
    return [Build._make((*row[:-2], json.loads(row[-2]), json.loads(row[-1]))) for row in rows]


def spending(database: Database, tenant: Tenant, at_ms: int) -> Spending:
    """Add up the period that holds `at_ms`, and anything dated later by a clock that was ahead."""
    progress = database.row("SELECT slices, builder FROM builds WHERE tenant = ?", tenant.id)
    return _added_up(database, tenant.id, period(tenant.plan.per, at_ms)[0], progress)


@functools.lru_cache(maxsize=20_000)
def _added_up(database: Database, tenant_id: str, start_ms: int, _progress: Row | None) -> Spending:
    """A month has thousands of rows, which change only when a slice is settled."""
    [sums] = database.rows(
        "SELECT sum(cpu_us), sum(granted_us), sum(CASE WHEN stage = ? THEN cpu_us END) FROM charges"
        " WHERE tenant = ? AND at_ms >= ?",
        *(FORFEITED, tenant_id, start_ms),
    )
    return Spending(*(int(total or 0) for total in sums))


def charges(database: Database, tenant_id: str, start_ms: int, end_ms: int) -> list[tuple[int, str, int, int]]:
    """List (time, stage, CPU, the part from grants). Recent charges are by the minute, and older ones by the hour."""
    sql = "SELECT at_ms, stage, cpu_us, granted_us FROM charges WHERE tenant = ? AND at_ms >= ? AND at_ms < ?"
    return database.rows(sql + " ORDER BY at_ms, stage", tenant_id, start_ms, end_ms)


def grant(database: Database, tenant_id: str, cpu_us: int, at_ms: int) -> str:
    grant_id = secrets.token_hex(8)
    sql = "INSERT INTO grants (id, tenant, created_ms, granted_us) VALUES (?, ?, ?, ?)"
    database.run(sql, grant_id, tenant_id, at_ms, cpu_us)
    return grant_id


def grants(database: Database, grant_id: str | None = None) -> list[Grant]:
    """Read one grant, or all the open ones, oldest first."""
    clause, parameters = ("id = ?", [grant_id]) if grant_id else ("closed_ms IS NULL ORDER BY created_ms", [])
    rows = database.rows(f"SELECT {', '.join(Grant._fields)} FROM grants WHERE {clause}", *parameters)
    return list(map(Grant._make, rows))


def close_grant(database: Database, grant_id: str, at_ms: int) -> None:
    database.run("UPDATE grants SET closed_ms = ? WHERE id = ? AND closed_ms IS NULL", at_ms, grant_id)


def reserve(database: Database, seen: Build, builder: str, cpu_us: int, grant_id: str | None, at_ms: int) -> Build:
    """Start a slice, unless another has started since `seen` was read: its balance would then be out of date."""
    running = seen._replace(
        slices=seen.slices + 1, builder=builder, grant_id=grant_id, reserved_us=cpu_us, started_ms=at_ms
    )
    _swap(database, seen, running)
    return running


def settle(database: Database, running: Build, outcome: Outcome, at_ms: int) -> Tenant:
    """Charge a slice and publish its model, in one transaction. The charge falls in the period in which it started."""
    with database.transaction():
        # 1. Release the reservation, if it still stands, and record the progress.
        tenants.lock(database, running.tenant)
        settled = _after(running, outcome, at_ms)
        _swap(database, running, settled)

        # 2. Charge.
        minute_ms, granted = period("minute", running.started_ms)[0], running.grant_id is not None
        _charge(database, running.tenant, [(minute_ms, name, us, us * granted) for name, us in outcome.cpu_us.items()])
        if running.grant_id:
            _draw_on_grant(database, running.grant_id, settled, outcome)
        if running.ended_ms // HOUR_MS < at_ms // HOUR_MS:
            _roll_up(database, running.tenant, period("hour", at_ms)[0] - HOUR_MS)

        # 3. Publish.
        if outcome.version:
            versions.publish(database, running.tenant, outcome.version._replace(created_ms=at_ms))
        return tenants.get(database, running.tenant)


def _after(running: Build, outcome: Outcome, at_ms: int) -> Build:
    settled = running._replace(
        builder=None,
        grant_id=None,
        reserved_us=0,
        recent_us=round(running.recent_us_at(at_ms)) + outcome.total_us,
        ended_ms=at_ms,
        overhead_us=outcome.overhead_us or running.overhead_us,
        failures=running.failures + 1 if outcome.error else 0,
        error=outcome.error,
        totals_us=Counter(running.totals_us) + Counter(outcome.cpu_us),
    )
    return settled._replace(built_change=outcome.built_change, pending=outcome.pending) if outcome.version else settled


def _swap(database: Database, old: Build, new: Build) -> None:
    """Write `new` only if nobody has reserved or settled since `old`. This is the fence between builders."""
    assignments = ", ".join(f"{column} = ?" for column in (*Build._fields[1:], "pending_items"))
    values = *new[1:-2], json.dumps(new.pending), json.dumps(new.totals_us), sum(new.pending.values())
    sql = f"UPDATE builds SET {assignments} WHERE tenant = ? AND slices = ? AND coalesce(builder, '') = ?"
    if not database.run(sql, *values, old.tenant, old.slices, old.builder or ""):
        raise ConflictError("another builder has taken over the tenant's build")


def _draw_on_grant(database: Database, grant_id: str, settled: Build, outcome: Outcome) -> None:
    database.run("UPDATE grants SET spent_us = spent_us + ? WHERE id = ?", outcome.total_us, grant_id)
    if outcome.complete or outcome.error or grants(database, grant_id)[0].left_us < 2 * settled.overhead_us:
        close_grant(database, grant_id, settled.ended_ms)


def forfeit(running: Build, cause: str) -> Outcome:
    """Nobody knows what a crashed slice used, so it is charged all that it could have used."""
    return Outcome({FORFEITED: running.reserved_us}, error=cause)


def _charge(database: Database, tenant_id: str, entries: list[tuple[int, str, int, int]]) -> None:
    database.run_many(
        "INSERT INTO charges (tenant, at_ms, stage, cpu_us, granted_us) VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (tenant, at_ms, stage) DO UPDATE"
        " SET cpu_us = charges.cpu_us + excluded.cpu_us, granted_us = charges.granted_us + excluded.granted_us",
        [(tenant_id, *entry) for entry in entries],
    )


def _roll_up(database: Database, tenant_id: str, before_ms: int) -> None:
    """Merge old charges by the hour, so that a month adds up quickly."""
    minutes = database.rows(
        "DELETE FROM charges WHERE tenant = ? AND at_ms < ? AND at_ms <> at_ms / ? * ?"
        " RETURNING at_ms, stage, cpu_us, granted_us",
        *(tenant_id, before_ms, HOUR_MS, HOUR_MS),
    )
    _charge(database, tenant_id, [(period("hour", at)[0], name, us, granted) for at, name, us, granted in minutes])
