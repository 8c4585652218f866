"""Count each tenant's requests and listed items in memory, and add them to the database now and then."""

import threading

from anytimerec.store import traffic
from anytimerec.store.clock import now_ms
from anytimerec.store.database import Database

_Counts = dict[str, list[int]]  # tenant id -> requests, items from the model, fallback items


class Tally:
    def __init__(self) -> None:
        self._counts: _Counts = {}
        self._lock = threading.Lock()

    def add(self, tenant_id: str, requests: int, model_items: int, fallback_items: int) -> None:
        with self._lock:
            counts = self._counts.get(tenant_id) or self._counts.setdefault(tenant_id, [0, 0, 0])
            counts[0] += requests
            counts[1] += model_items
            counts[2] += fallback_items

    def flush(self, database: Database) -> None:
        """If the database fails, the counts wait for the next flush."""
        with self._lock:
            taken, self._counts = self._counts, {}
        try:
            if taken:
                _store(database, taken)
        except BaseException:
            for tenant_id, counts in taken.items():
                self.add(tenant_id, *counts)
            raise


def _store(database: Database, counts: _Counts) -> None:
    with database.transaction():
        for tenant_id, (requests, model_items, fallback_items) in sorted(counts.items()):
            named: dict[traffic.Name, int] = {
                "requests": requests,
                "model_items": model_items,
                "fallback_items": fallback_items,
            }
            traffic.add(database, tenant_id, now_ms(), named)
