"""What a build learns from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from anytimerec.algorithms.incidence import Incidence
from anytimerec.algorithms.ragged import EMPTY, Bounds, Selection
from anytimerec.events.lines import LineArray
from anytimerec.jit import kernel
from anytimerec.model.history import Profile
from anytimerec.model.table import Matrix

# A buyer of more items says little about any pair of them, and would cost their number squared.
MAX_ITEMS_PER_BUYER = 5_000

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Purchases:
    """Purchase lines of owned items. Buyer `b` has lines `bounds[b]:bounds[b + 1]`, sorted by item."""

    bounds: Bounds
    items: NDArray[np.int32]
    times_s: NDArray[np.uint32]  # 0 for an undated line
    orders: NDArray[np.uint32]  # equal for the lines of one of the buyer's orders
    item_count: int

    @classmethod
    def of(
        cls,
        buyers: NDArray[np.integer],
        items: NDArray[np.integer],
        times_s: NDArray[np.number],
        shape: tuple[int, int],
    ) -> "Purchases":
        """Take lines in any order. A buyer's lines of equal time are one order."""
        order = np.argsort(buyers.astype(np.int64) << 32 | items, kind="stable")
        times = _seconds(times_s[order])
        return cls(
            np.searchsorted(buyers[order], np.arange(shape[0] + 1)),
            items[order].astype(np.int32),
            times,
            times,
            shape[1],
        )

    @classmethod
    def of_lines(cls, bounds: Bounds, lines: LineArray, item_count: int) -> "Purchases":
        """Take stored lines. Those with no order id and no stated time are one order if they arrived together."""
        orders = np.where(
            lines["order"] == 0, lines["time_ms"].astype(np.uint32), (lines["order"] >> 1).astype(np.uint32)
        )
        return cls(bounds, lines["item"].copy(), _seconds(lines["time_ms"] // 1000), orders, item_count)

    @classmethod
    def joined(cls, parts: list["Purchases"], firsts: Ints, item_count: int) -> "Purchases":
        """Put the parts end to end. Buyer `b` of the result merges the parts' buyers from `firsts[b]` to the next."""
        bounds = np.cumsum(np.concatenate([[0], *(np.diff(part.bounds) for part in parts)]))
        items = np.concatenate([np.zeros(0, np.int32), *(part.items for part in parts)])
        times_s = np.concatenate([np.zeros(0, np.uint32), *(part.times_s for part in parts)])
        orders = np.concatenate([np.zeros(0, np.uint32), *(part.orders for part in parts)])
        return cls(bounds[np.r_[firsts, -1]], items, times_s, orders, item_count)

    @property
    def buyer_count(self) -> int:
        return len(self.bounds) - 1

    def profile(self, buyer: int) -> Profile:
        lines = slice(*self.bounds[buyer : buyer + 2])
        return Profile(self.items[lines], self.times_s[lines])

    def of_buyers(self, buyers: Ints) -> "Purchases":
        """Keep only these buyers, numbered from zero in this order."""
        return self._pick(self, buyers, self.item_count)

    def replace(self, buyers: Ints, theirs: "Purchases") -> "Purchases":
        """Give each of the sorted `buyers[n]` the lines of buyer `n` in `theirs`. Buyers and items may be new."""
        picks = np.arange(max(self.buyer_count, int(buyers.max(initial=-1)) + 1))
        picks[self.buyer_count :] = EMPTY
        picks[buyers] = self.buyer_count + np.arange(len(buyers))
        replaced = self._pick(theirs, picks, theirs.item_count)
        if "incidence" in vars(self):  # updating it costs far less than making it again
            vars(replaced)["incidence"] = self.incidence.replace_users(buyers, theirs.pairs())
        return replaced

    def pairs(self) -> Matrix:
        """The binary buyers × items matrix, with empty rows for the largest buyers."""
        bounds, items = _distinct(self.bounds, self.items, MAX_ITEMS_PER_BUYER)
        return sparse.csr_array((np.ones(len(items), np.float32), items, bounds), (self.buyer_count, self.item_count))

    @cached_property
    def incidence(self) -> Incidence:
        return Incidence.of(self.pairs())

    @cached_property
    def by_order(self) -> "Purchases":
        """The same lines, with each order as a buyer of its own."""
        orders, count = _number_orders(self.bounds, self.orders)
        bounds, lines = _group(orders, count)
        return Purchases(bounds, self.items[lines], self.times_s[lines], self.orders[lines], self.item_count)

    def _pick(self, more: "Purchases", picks: Ints, item_count: int) -> "Purchases":
        selection = Selection(self.bounds, more.bounds, picks)
        items, times_s = selection.values(self.items, more.items), selection.values(self.times_s, more.times_s)
        return Purchases(selection.bounds, items, times_s, selection.values(self.orders, more.orders), item_count)


def _seconds(times_s: NDArray[np.number]) -> NDArray[np.uint32]:
    return np.asarray(np.minimum(times_s, 2**32 - 1), np.uint32)


@kernel
def _distinct(bounds: Bounds, items: NDArray[np.int32], most: int) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    kept_bounds, kept = np.zeros(len(bounds), np.int32), np.empty_like(items)
    for buyer in range(len(bounds) - 1):
        start = size = kept_bounds[buyer]
        previous = -1
        for item in items[bounds[buyer] : bounds[buyer + 1]]:
            kept[size] = item
            size += item != previous
            previous = item
        kept_bounds[buyer + 1] = size if size - start <= most else start
    return kept_bounds, kept[: kept_bounds[-1]]


@kernel
def _number_orders(bounds: Bounds, orders: NDArray[np.uint32]) -> tuple[NDArray[np.int32], int]:
    """Number the distinct (buyer, order) pairs, through a hash table of lines in which earlier buyers' are free."""
    bits = 1
    for buyer in range(len(bounds) - 1):
        while 1 << bits < 2 * (bounds[buyer + 1] - bounds[buyer]):
            bits += 1
    table, numbers, count = np.full(1 << bits, -1, np.int32), np.empty(len(orders), np.int32), 0
    for buyer in range(len(bounds) - 1):
        for line in range(bounds[buyer], bounds[buyer + 1]):
            slot = (orders[line] * 0x9E3779B1 & 0xFFFFFFFF) >> (32 - bits)
            while table[slot] >= bounds[buyer] and orders[table[slot]] != orders[line]:
                slot = (slot + 1) % len(table)
            if table[slot] < bounds[buyer]:
                table[slot], numbers[line] = line, count
                count += 1
            numbers[line] = numbers[table[slot]]
    return numbers, count


@kernel
def _group(keys: NDArray[np.int32], count: int) -> tuple[Bounds, NDArray[np.int32]]:
    """Sort positions by key, stably, by counting."""
    ends, positions = np.zeros(count + 2, np.int64), np.empty_like(keys)
    for key in keys:
        ends[key + 2] += 1
    for key in range(count):
        ends[key + 2] += ends[key + 1]
    for position, key in enumerate(keys):
        positions[ends[key + 1]] = position
        ends[key + 1] += 1
    return ends[:-1], positions
