"""Items: their numbers, popularity counters and catalogue entries.

Numbers are given out once and never change, so any history works with any model version.
"""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from anytimerec.events.limits import InvalidInputError, check_count, check_id
from anytimerec.store import tenants
from anytimerec.store.database import Database
from anytimerec.store.tenants import Tenant

MAX_TITLE_CHARACTERS = 1_000
MAX_CATEGORIES = 100


class Item(NamedTuple):
    number: int
    item_id: str
    popularity: int
    available: int
    title: str | None
    categories: str | None  # a JSON list
    price: float | None
    group_id: str | None


class ItemUpdate(NamedTuple):
    """A change to one catalogue entry. None leaves a field as it is."""

    item_id: str
    title: str | None = None
    categories: Sequence[str] | None = None
    price: float | None = None
    available: bool | None = None
    group_id: str | None = None

    def check(self) -> None:
        if not check_id("item_id", self.item_id):
            raise InvalidInputError("an item needs an item_id")
        check_id("group_id", self.group_id or "")
        check_count("characters in a title", len(self.title or ""), MAX_TITLE_CHARACTERS)
        check_count("categories of an item", len(self.categories or ()), MAX_CATEGORIES)
        for category in self.categories or ():
            check_id("a category", category)
        if "\0" in (self.title or ""):
            raise InvalidInputError("title contains a NUL character")
        if self.price is not None and not 0 <= self.price < math.inf:
            raise InvalidInputError("price must be a number, zero or more")


SELECT_ITEMS = f"SELECT {', '.join(Item._fields)} FROM items WHERE tenant = ?"


def changed_since(database: Database, tenant_id: str, item_change: int) -> list[Item]:
    return list(map(Item._make, database.rows(f"{SELECT_ITEMS} AND change > ?", tenant_id, item_change)))


def among(database: Database, tenant_id: str, numbers: Sequence[int]) -> list[Item]:
    return list(map(Item._make, database.rows_among(f"{SELECT_ITEMS} AND number IN (...)", tenant_id, keys=numbers)))


def named(database: Database, tenant_id: str, item_ids: Sequence[str]) -> list[Item]:
    return list(map(Item._make, database.rows_among(f"{SELECT_ITEMS} AND item_id IN (...)", tenant_id, keys=item_ids)))


def number(database: Database, tenant: Tenant, item_ids: list[str]) -> list[int]:
    """Give each of the distinct ids its number. The caller holds the tenant's lock."""
    sql = "SELECT item_id, number FROM items WHERE tenant = ? AND item_id IN (...)"
    numbers: dict[str, int] = dict(database.rows_among(sql, tenant.id, keys=item_ids))
    new = {item_id: n for n, item_id in enumerate((i for i in item_ids if i not in numbers), tenant.items)}
    if new:
        rows = [(tenant.id, tenant.item_change + 1, item_id, n) for item_id, n in new.items()]
        database.run_many("INSERT INTO items (tenant, change, item_id, number) VALUES (?, ?, ?, ?)", rows)
        _announce(database, tenant, len(new))
    numbers |= new
    return [numbers[item_id] for item_id in item_ids]


def add_popularity(database: Database, tenant: Tenant, gains: Mapping[int, int]) -> None:
    """Count buyers gained, or lost, by item number. The caller holds the tenant's lock."""
    if gains:
        rows = [(gain, tenant.item_change + 1, tenant.id, n) for n, gain in gains.items()]
        database.run_many(
            "UPDATE items SET popularity = popularity + ?, change = ? WHERE tenant = ? AND number = ?", rows
        )
        _announce(database, tenant, 0)


def update(database: Database, tenant_id: str, updates: Iterable[ItemUpdate], *, overwrite: bool = True) -> None:
    """Apply checked updates in order, all or none. Without `overwrite`, only fields with no value yet are set."""
    updates = list(updates)
    item_ids = list(dict.fromkeys(update.item_id for update in updates))
    template = "{0} = coalesce(?, {0})" if overwrite else "{0} = coalesce({0}, ?)"
    assignments = ", ".join(map(template.format, ItemUpdate._fields[1:]))
    with database.transaction():
        tenant = tenants.lock(database, tenant_id)
        added = max(number(database, tenant, item_ids), default=-1) + 1 - tenant.items
        if added > 0 and tenant.room is not None and added > tenant.room:
            raise InvalidInputError(f"the tenant's stored-data limit of {tenant.plan.max_rows:,} rows is reached")
        database.run_many(
            f"UPDATE items SET {assignments}, change = ? WHERE tenant = ? AND item_id = ?",
            [(*_columns(update), tenant.item_change + 1, tenant.id, update.item_id) for update in updates],
        )
        _announce(database, tenant, 0)


def _columns(update: ItemUpdate) -> tuple[Any, ...]:
    categories = None if update.categories is None else json.dumps(list(update.categories))
    available = None if update.available is None else int(update.available)
    return update.title, categories, update.price, available, update.group_id


def _announce(database: Database, tenant: Tenant, added: int) -> None:
    sql = "UPDATE tenants SET item_change = ?, items = items + ? WHERE id = ?"
    database.run(sql, tenant.item_change + 1, added, tenant.id)
