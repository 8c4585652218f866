"""One tenant's items in memory: ids for requests and replies, and the arrays that rules work on."""

import json
from collections.abc import Iterable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.ragged import padded
from anytimerec.model.ranking import NO_GROUP, Items, Shelf
from anytimerec.store.items import Item

_UNSOLD = 1e-3  # the popularity of a listed item that nobody has bought: it fills a list, after all that have sold
_BYTES_PER_ITEM = 200  # its id, its entries in the list and the dictionary, and its share of the arrays


class Stock(NamedTuple):
    """Never changed once made, so a request sees one state of the catalogue."""

    shelf: Shelf  # whose boosts are 1 for an available item, and 0 otherwise
    prices: NDArray[np.float64]  # NaN for none
    kinds: NDArray[np.intp]  # items that have the same list of categories are of one kind


class Catalogue:
    """One thread updates it while others read. Ids, groups and kinds are only ever added."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.stock = Stock(Shelf.open(np.zeros(0)), np.zeros(0), np.zeros(0, np.intp))
        self.allow_lists: dict[tuple[int, bytes], Items] = {}  # by the count of items, and the encoded list
        self._numbers: dict[str, int] = {}
        self._groups: dict[str | None, int] = {None: NO_GROUP, "": NO_GROUP}
        self._kinds: dict[str | None, int] = {None: 0}
        self._kinds_in: dict[str, list[int]] = {}  # by category

    @property
    def size_bytes(self) -> int:
        return len(self.ids) * _BYTES_PER_ITEM

    def numbers(self, item_ids: Iterable[str], stock: Stock) -> Items:
        """Number the ids, leaving out those that are not in the stock."""
        count = len(stock.prices)
        numbers = np.fromiter(map(self._numbers.get, item_ids, repeat(count)), np.int32)
        return numbers[numbers < count]

    def in_any(self, categories: Iterable[str], stock: Stock) -> NDArray[np.bool_]:
        """Say for each item whether it is in one of the categories."""
        kinds = [kind for category in set(categories) for kind in self._kinds_in.get(category, ())]
        wanted = np.zeros(len(self._kinds), np.bool_)
        wanted[kinds] = True
        return wanted.take(stock.kinds)

    def update(self, changed: list[Item]) -> None:
        if not changed:
            return
        for item in sorted(item for item in changed if item.number >= len(self.ids)):
            self.ids.append(item.item_id)
            self._numbers[item.item_id] = item.number
        numbers, (shelf, prices, kinds) = np.array([item.number for item in changed]), self.stock

        def patched(array: NDArray[Any], values: list[Any]) -> NDArray[Any]:
            array = padded(array, len(self.ids), 0)
            array[numbers] = values
            return array

        self.stock = Stock(
            Shelf(
                patched(shelf.popularity, [item.popularity or _UNSOLD * _is_listed(item) for item in changed]),
                patched(shelf.boosts, [item.available for item in changed]),
                patched(shelf.groups, [self._groups.setdefault(item.group_id, len(self._groups)) for item in changed]),
            ),
            patched(prices, [item.price for item in changed]),
            patched(kinds, [self._kind(item.categories) for item in changed]),
        )

    def _kind(self, categories: str | None) -> int:
        if categories is not None and categories not in self._kinds:
            kind = self._kinds[categories] = len(self._kinds)
            for category in json.loads(categories):
                self._kinds_in.setdefault(category, []).append(kind)
        return self._kinds[categories]


def _is_listed(item: Item) -> bool:
    return (item.title, item.categories, item.price, item.group_id) != (None, None, None, None)
