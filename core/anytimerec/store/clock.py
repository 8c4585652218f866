"""Wall-clock time, and the budget periods that divide it. Periods follow the calendar, in UTC."""

import time
from datetime import UTC, datetime, timedelta
from typing import Literal

Per = Literal["minute", "hour", "day", "month"]

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def in_iso(at_ms: int) -> str:
    moment = datetime(1970, 1, 1) + timedelta(milliseconds=at_ms)
    return moment.isoformat(timespec="milliseconds" if at_ms % 1000 else "seconds") + "Z"


def period(per: Per, at_ms: int) -> tuple[int, int]:
    """Return the start and the end of the period that holds `at_ms`."""
    if per == "month":
        start = datetime.fromtimestamp(at_ms // DAY_MS * DAY_MS / 1000, UTC).replace(day=1)
        end = (start + timedelta(days=31)).replace(day=1)
        return int(start.timestamp()) * 1000, int(end.timestamp()) * 1000
    length_ms = {"minute": MINUTE_MS, "hour": HOUR_MS, "day": DAY_MS}[per]
    start_ms = at_ms - at_ms % length_ms
    return start_ms, start_ms + length_ms
