"""A tenant's status, as the GetStatus RPC, the `status` command and the dashboard report it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from anytimerec.store import ledger, pacing
from anytimerec.store.database import Database
from anytimerec.store.errors import NotFoundError
from anytimerec.store.ledger import US_PER_S, Build
from anytimerec.store.tenants import Tenant
from anytimerec.v1 import recommender_pb2 as pb


def status(database: Database, tenant: Tenant, at_ms: int) -> pb.GetStatusResponse:
    build, spending = ledger.build(database, tenant.id), ledger.spending(database, tenant, at_ms)
    budget = pb.Budget(
        cpu_seconds=tenant.plan.cpu_seconds,
        per=tenant.plan.per,
        spent_cpu_seconds=spending.cpu_us / US_PER_S,
        granted_cpu_seconds=spending.granted_us / US_PER_S,
        forfeited_cpu_seconds=spending.forfeited_us / US_PER_S,
        remaining_cpu_seconds=pacing.balance_us(tenant, spending) / US_PER_S,
    )
    state = _state(tenant, build, pacing.credit_us(tenant, build, spending, at_ms))
    return pb.GetStatusResponse(
        tenant=tenant.name,
        users=tenant.users,
        items=tenant.items,
        pairs=tenant.pairs,
        model_version=tenant.model_version,
        budget=budget,
        method=tenant.plan.method,
        build=pb.Build(state=state, pending_items=build.pending, error=build.error),
    )


def overview(database: Database, tenant: Tenant, at_ms: int) -> dict[str, Any]:
    """The plan and the status in one JSON object, for the `tenant` commands and the dashboard."""
    report = status(database, tenant, at_ms)
    return {
        "name": tenant.name,
        "plan": msgspec.to_builtins(tenant.plan),
        **{name: getattr(tenant, name) for name in ("users", "items", "lines", "model_version")},
        "spent_cpu_seconds": report.budget.spent_cpu_seconds,
        "remaining_cpu_seconds": report.budget.remaining_cpu_seconds,
        "state": report.build.state,
        "pending_items": dict(report.build.pending_items),
        "error": report.build.error,
    }


def overviews(database: Database, tenants: Iterable[Tenant], at_ms: int) -> list[dict[str, Any]]:
    """Leaves out a tenant that was deleted meanwhile."""
    found = []
    for tenant in tenants:
        with suppress(NotFoundError):
            found.append(overview(database, tenant, at_ms))
    return found


def _state(tenant: Tenant, build: Build, credit_us: int) -> str:
    if build.builder:
        return "building"
    if not build.has_work(tenant):
        return "idle"
    if build.error:
        return "failed"
    if pacing.budget_us(tenant) < pacing.smallest_slice_us(tenant, build):
        return "budget too small"
    return "building" if credit_us >= pacing.worthwhile_slice_us(tenant, build) else "waiting for budget"
