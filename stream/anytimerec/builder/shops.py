"""What a worker keeps between slices, so that a refresh reads only what changed."""

import numpy as np

from anytimerec.store import histories
from anytimerec.store.database import Database
from anytimerec.store.models import Loader
from anytimerec.store.store import Store
from anytimerec.store.tenants import Tenant
from anytimerec.training.allowance import Allowance
from anytimerec.training.purchases import Ints, Purchases

_MAX_SHOPS = 100
_MAX_BYTES = 512 * 2**20  # beyond the shop in hand
_BYTES_PER_LINE = 30


class OutOfCpuError(Exception):
    """The allowance ran out before the data was read."""


class Shop:
    def __init__(self, store: Store) -> None:
        self.loader = Loader(store.files)
        self._change = 0
        self._purchases: Purchases | None = None

    @property
    def size_bytes(self) -> int:
        return _BYTES_PER_LINE * len(self._purchases.items if self._purchases else ()) + self.loader.size_bytes

    @property
    def is_loaded(self) -> bool:
        return self._purchases is not None

    def purchases(self, database: Database, tenant: Tenant, allowance: Allowance) -> Purchases:
        """Bring the purchases up to date. Call it in the snapshot that `tenant` was read in."""
        known = self._purchases if self._change <= tenant.change else None  # a restored database goes back in time
        if known is None or self._change < tenant.change or known.item_count < tenant.items:
            buyers, theirs = _read(database, tenant, self._change if known else 0, allowance)
            known = known.replace(buyers, theirs) if known else theirs
        self._change, self._purchases = tenant.change, known
        return known


def _read(database: Database, tenant: Tenant, change: int, allowance: Allowance) -> tuple[Ints, Purchases]:
    """Read the buyers that changed after `change`. After change 0 that is all of them, numbered without a gap."""
    pages, numbers = [], [np.zeros(0, np.int64)]
    for chunk_owners, runs in histories.purchases_since(database, tenant.id, change):
        if allowance.left_s <= 0:
            raise OutOfCpuError
        pages.append(Purchases.of_lines(*runs, tenant.items))
        numbers.append(chunk_owners)
    owners = np.concatenate(numbers)
    first_chunks = np.flatnonzero(np.diff(owners, prepend=-1))
    return owners[first_chunks], Purchases.joined(pages, first_chunks, tenant.items)


class Shops:
    """The shops worked on most recently."""

    def __init__(self) -> None:
        self._shops: dict[str, Shop] = {}

    def get(self, store: Store, tenant_id: str) -> Shop:
        shop = self._shops.pop(tenant_id, None) or Shop(store)
        while len(self._shops) >= _MAX_SHOPS or sum(other.size_bytes for other in self._shops.values()) > _MAX_BYTES:
            del self._shops[next(iter(self._shops))]
        self._shops[tenant_id] = shop
        return shop
