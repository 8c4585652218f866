"""Each tenant's events and requests, counted by the hour, for usage reports."""

from collections.abc import Mapping
from typing import Literal

from anytimerec.store.clock import period
from anytimerec.store.database import Database

Name = Literal["events", "rejected_events", "requests", "model_items", "fallback_items"]


def add(database: Database, tenant_id: str, at_ms: int, counts: Mapping[Name, int]) -> None:
    """Add to the counts. Those of a tenant that was deleted meanwhile are dropped."""
    hour_ms, _ = period("hour", at_ms)
    database.run_many(
        "INSERT INTO traffic (tenant, at_ms, name, count) SELECT id, ?, ?, ? FROM tenants WHERE id = ?"
        " ON CONFLICT (tenant, at_ms, name) DO UPDATE SET count = traffic.count + excluded.count",
        [(hour_ms, name, count, tenant_id) for name, count in counts.items() if count],
    )


def between(database: Database, tenant_id: str, start_ms: int, end_ms: int) -> list[tuple[int, Name, int]]:
    """List (hour, name, count) for the hours that start in the range."""
    sql = "SELECT at_ms, name, count FROM traffic WHERE tenant = ? AND at_ms >= ? AND at_ms < ? ORDER BY at_ms"
    return database.rows(sql, tenant_id, start_ms, end_ms)
