"""What the dashboard shows, as JSON objects. Whether the caller may see it is decided before these run."""

import json
from typing import Any, Literal, get_args

from anytimerec.store import builders, offsets, quality, status, traffic, usage, versions
from anytimerec.store.clock import DAY_MS, HOUR_MS, MINUTE_MS, Per, period
from anytimerec.store.database import Database
from anytimerec.store.items import Item
from anytimerec.store.ledger import FORFEITED, US_PER_S
from anytimerec.store.tenants import Tenant

Span = Literal["hour", "day", "month"]

_QUALITY_POINTS = 60
_BARS: dict[Span, tuple[Per, int, int]] = {  # each bar's period, its length, and how many bars there are
    "hour": ("minute", MINUTE_MS, 60),
    "day": ("hour", HOUR_MS, 24),
    "month": ("day", DAY_MS, 30),
}


def service(database: Database, operator: bool, at_ms: int) -> dict[str, Any]:
    """What all tenants share. Lag delays everyone's events, but the other counts are about other shops' data."""
    totals = offsets.totals(database)._asdict()
    return {
        "kafka": bool(offsets.every(database)),
        "builders": len(builders.alive(database, at_ms)),
        **(totals if operator else {"lag_records": totals["lag_records"]}),
    }


def tenant(database: Database, shop: Tenant, span: Span, at_ms: int) -> dict[str, Any]:
    start_ms, end_ms = period(shop.plan.per, at_ms)
    last_day = usage.by_period(database, shop, period("hour", at_ms)[1] - DAY_MS, at_ms + 1, "hour")
    return status.overview(database, shop, at_ms) | {
        "at_ms": at_ms,
        "period": {"start_ms": start_ms, "end_ms": end_ms},
        "last_day": {name: sum(used.counts[name] for used in last_day) for name in get_args(traffic.Name)},
        "spending": _spending(database, shop, span, at_ms),
        "quality": [point._asdict() for point in quality.latest(database, shop.id, _QUALITY_POINTS)],
        "pinned": shop.pinned_version is not None,
        "versions": [
            {"version": kept.version, "created_ms": kept.created_ms, "cpu_seconds": kept.cpu_us / US_PER_S}
            | kept.summary
            for kept in versions.every(database, shop.id)
        ],
    }


def _spending(database: Database, shop: Tenant, span: Span, at_ms: int) -> dict[str, Any]:
    per, bar_ms, count = _BARS[span]
    end_ms = period(per, at_ms)[1]
    starts_ms = range(end_ms - count * bar_ms, end_ms, bar_ms)
    periods = usage.by_period(database, shop, starts_ms[0], end_ms, per)
    stages_us = {used.start_ms: {**used.stages_us, FORFEITED: used.forfeited_us} for used in periods}
    return {
        "per": per,
        "bar_ms": bar_ms,
        "cost": sum(used.cost for used in periods),
        "bars": [
            {"at_ms": ms, "stages": {stage: us / US_PER_S for stage, us in stages_us.get(ms, {}).items() if us}}
            for ms in starts_ms
        ],
    }


def item(found: Item) -> dict[str, Any]:
    shown = {name: getattr(found, name) for name in ("item_id", "title", "price", "popularity")}
    return shown | {"available": bool(found.available), "categories": json.loads(found.categories or "[]")}
