"""Each tenant's validated quality over its life. Versions are pruned within minutes, and this curve outlasts them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from anytimerec.store.database import Database


class Point(NamedTuple):
    version: int
    total_cpu_seconds: float
    ndcg: float
    bestsellers_ndcg: float


def note(database: Database, tenant_id: str, version: int, summary: Mapping[str, Any]) -> None:
    """Keep a version's quality if it is a new measurement. Most versions carry the one before."""
    if summary.keys() >= set(Point._fields[1:]):
        point = Point(version, *(summary[name] for name in Point._fields[1:]))
        if point[2:] not in [last[2:] for last in latest(database, tenant_id, 1)]:
            sql = f"INSERT INTO quality (tenant, {', '.join(Point._fields)}) VALUES (?, ?, ?, ?, ?)"
            database.run(sql, tenant_id, *point)


def latest(database: Database, tenant_id: str, count: int) -> list[Point]:
    """List the last measurements, oldest first."""
    sql = f"SELECT {', '.join(Point._fields)} FROM quality WHERE tenant = ? ORDER BY version DESC LIMIT ?"
    return list(map(Point._make, reversed(database.rows(sql, tenant_id, count))))
