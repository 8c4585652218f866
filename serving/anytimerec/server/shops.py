"""What a server holds of each tenant. A shop loads on its first query, and leaves when idle or when memory is short."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from anytimerec.server.access import check_owner
from anytimerec.server.catalogue import Catalogue
from anytimerec.server.connections import Connections
from anytimerec.server.errors import UnauthenticatedError
from anytimerec.server.fairness import Crowd, Lane, RateLimit
from anytimerec.server.freshness import Copy
from anytimerec.server.model_slot import ModelSlot
from anytimerec.server.relay import step_aside
from anytimerec.server.settings import ServerSettings
from anytimerec.store import items, tenants
from anytimerec.store.errors import NotFoundError
from anytimerec.store.keys import Key
from anytimerec.store.store import Store
from anytimerec.store.tenants import Tenant

_READERS = 8
_LOADERS = 4


class Shop(Copy):
    def __init__(self, shops: "Shops", tenant: Tenant) -> None:
        super().__init__()
        self.tenant, self.connections = tenant, shops.connections
        self.catalogue = Catalogue()
        self.models = ModelSlot(shops.store.files, shops.connections, shops.loaders)
        self.queries, self.writes = Lane(shops.crowd, tenant.id), Lane(shops.crowd, tenant.id, blocks=True)
        self.rate_limit = RateLimit(shops.settings.workers)
        self.used_s = monotonic()
        self.is_queried = False  # a shop that only records events needs no catalogue and no model
        self._item_change = 0

    @property
    def size_bytes(self) -> int:
        return self.catalogue.size_bytes + self.models.served.size_bytes

    def open_for_queries(self) -> None:
        step_aside()
        with self._reading:
            if not self.is_queried:
                self._take_in(self.connections.run(tenants.get, self.tenant.id))
                self.is_queried = True

    def _read(self) -> None:
        self.tenant = self.connections.run(tenants.get, self.tenant.id)
        if self.is_queried:
            self._take_in(self.tenant)

    def _take_in(self, tenant: Tenant) -> None:
        """The catalogue goes first, so that it knows every item of the model."""
        if tenant.item_change != self._item_change:
            step_aside()
            self.catalogue.update(self.connections.run(items.changed_since, tenant.id, self._item_change))
            self._item_change = tenant.item_change
        self.models.follow(tenant)


class Shops:
    def __init__(self, store: Store, settings: ServerSettings) -> None:
        self.store, self.settings = store, settings
        self.connections = Connections(store.database.url, _READERS)
        self.loaders = ThreadPoolExecutor(_LOADERS, "loader", _yield_to_queries)
        self.crowd = Crowd(settings.tenant_share)
        self._shops: dict[str, Shop] = {}
        self._lock = threading.Lock()

    def get(self, name: str, key: Key) -> Shop:
        """Give the named tenant's shop, up to date within a second."""
        try:
            shop = self._current(name, key)
        except NotFoundError:
            if key.tenant_id is not None:
                raise UnauthenticatedError("the key's tenant was deleted") from None
            raise
        check_owner(key, shop.tenant)
        shop.used_s = monotonic()
        return shop

    def open(self, name: str, key: Key) -> Shop:
        """Give it with its catalogue and its model."""
        shop = self.get(name, key)
        if not shop.is_queried:
            shop.open_for_queries()
        return shop

    def refresh(self, name: str) -> None:
        """Take in a change that this process has made, so that the caller's next request sees it."""
        if shop := self._shops.get(name):
            try:
                shop.refresh()
            except NotFoundError:
                self._drop(shop)

    def loaded(self) -> list[Shop]:
        """List the shops in memory, the longest unused first."""
        return sorted(self._shops.copy().values(), key=lambda shop: shop.used_s)

    def evict(self) -> None:
        """The shop used last always stays, so a service with one tenant never starts cold."""
        shops = self.loaded()
        excess_bytes = sum(shop.size_bytes for shop in shops) - self.settings.cache_mib * 2**20
        for shop in shops[:-1]:
            is_idle = monotonic() - shop.used_s > self.settings.idle_s and not self.connections.down
            if is_idle or excess_bytes > 0:
                excess_bytes -= shop.size_bytes
                self._drop(shop)

    def close(self) -> None:
        self.loaders.shutdown(cancel_futures=True)
        self.connections.close()

    def _current(self, name: str, key: Key) -> Shop:
        if shop := self._shops.get(name):
            try:
                shop.keep_fresh()
                if key.tenant_id is not None and key.tenant_id != shop.tenant.id:
                    shop.refresh()
                return shop
            except NotFoundError:  # deleted, and the name may have passed to a new tenant
                self._drop(shop)
        shop = Shop(self, self.connections.run(tenants.find, name))
        with self._lock:
            shop = self._shops.setdefault(name, shop)
        shop.keep_fresh()
        return shop

    def _drop(self, shop: Shop) -> None:
        with self._lock:
            if self._shops.get(shop.tenant.name) is shop:
                del self._shops[shop.tenant.name]


def _yield_to_queries() -> None:
    if sys.platform == "linux":  # where a priority belongs to the thread, not to its process
        os.nice(10)
