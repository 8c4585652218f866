"""Jaccard similarity pair by pair, in a chosen order, with a usable table at every point."""

from typing import Any

import numpy as np
from scipy import sparse

from anytimerec.algorithms.arrays import Lists
from anytimerec.algorithms.incidence import Incidence
from anytimerec.algorithms.orderings import Ordering, PairOrder, pair_order
from anytimerec.jit import clock, kernel

_VISITS_BETWEEN_CLOCK_READINGS = 20_000
_ROWS_IN_CACHE = 256
_ITEM_BITS = 0xFFFF_FFFF


class PairWork:
    """Each item's k most similar items among the pairs computed so far.

    A pair is computed once, for both of its items, and only if it has a common buyer. The finished table equals
    `Jaccard.rows` for every order. To resume, pass the `step` and the `table()` of earlier work in the same order.
    """

    def __init__(self, incidence: Incidence, order: PairOrder, k: int, step: int = 0, table: Any = None) -> None:
        users, items = incidence.shape
        self.order, self.step = order, step
        self._k = min(k, items)
        self._by_item = incidence.by_item
        self._by_user = Lists(incidence.by_user.indptr, _places(incidence.by_user, incidence.by_item, order.items))
        self._popularity = incidence.popularity[order.items]
        self._cursors = incidence.by_user.indptr[:users].copy()
        self._scratch = (np.zeros(items, np.int32), np.zeros(items, np.int32))
        # A key is a similarity's bits above the inverted item number, so a larger key is a better neighbor. A row has
        # room for 2k keys and drops its worse half when it is full, which is cheaper than a heap.
        self._keys = np.zeros((items, 2 * self._k), np.int64)
        self._sizes = np.zeros(items, np.int32)
        self._floors = np.zeros(items, np.int64)
        table = sparse.csr_array((items, items), dtype=np.float32) if table is None else table
        self._sizes[: table.shape[0]] = np.diff(table.indptr)
        _pack(self._keys, self._sizes, np.array(table.indices, np.int32), np.array(table.data).view(np.int32))

    @property
    def complete(self) -> bool:
        return self.step >= self.order.steps

    def work(self, visits: int = _VISITS_BETWEEN_CLOCK_READINGS) -> None:
        """Take whole steps until about `visits` purchases have been looked at."""
        lists = (self._by_user, self._by_item, self._popularity, self._cursors)
        rows = (self._keys, self._sizes, self._floors)
        self.step = _take_steps(self.order, self.step, visits, *lists, *self._scratch, *rows)

    def table(self) -> "sparse.csr_array[np.float32]":
        """Row i holds item i's neighbors, best first."""
        items = len(self._sizes)
        bounds = np.r_[0, np.cumsum(np.minimum(self._sizes, self._k))].astype(np.int32)
        neighbors, similarities = np.empty(bounds[-1], np.int32), np.empty(bounds[-1], np.float32)
        for first in range(0, items, _ROWS_IN_CACHE):
            rows = slice(first, first + _ROWS_IN_CACHE)
            ascending = np.sort(self._keys[rows, : self._sizes[rows].max()])
            _unpack(ascending, bounds[first:], neighbors, similarities.view(np.int32))
        return sparse.csr_array((similarities, neighbors, bounds), (items, items))


def anytime_jaccard(
    matrix: Any, ordering: Ordering = "popular", k: int = 100, cpu_seconds: float = np.inf, seed: int = 0
) -> "sparse.csr_array[np.float32]":
    """The top-k table of a users × items matrix, as far as `cpu_seconds` of work in this order get, set-up included."""
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    deadline = clock.thread_s() + cpu_seconds
    incidence = Incidence.of(matrix)
    pairs = PairWork(incidence, pair_order(incidence, ordering, seed), k)
    while not pairs.complete and clock.thread_s() < deadline:
        pairs.work()
    return pairs.table()


@kernel
def _pack(keys: Any, sizes: Any, neighbors: Any, similarity_bits: Any) -> None:
    entry = 0
    for row, size in enumerate(sizes):
        for place in range(size):
            keys[row, place] = np.int64(similarity_bits[entry]) << 32 | _ITEM_BITS - neighbors[entry]
            entry += 1


@kernel
def _unpack(ascending: Any, bounds: Any, neighbors: Any, similarity_bits: Any) -> None:
    for row in range(len(ascending)):
        for entry in range(bounds[row], bounds[row + 1]):
            key = ascending[row, bounds[row] - entry - 1]
            neighbors[entry], similarity_bits[entry] = ~key, key >> 32


@kernel
def _places(by_user: Lists, by_item: Lists, line_up: Any) -> Any:
    """Each user's items as ascending places in the line-up. Items newer than the line-up stand beyond its end."""
    places = np.full_like(by_user.indices, len(line_up))
    ends = by_user.indptr.copy()
    for place, item in enumerate(line_up):
        for user in by_item.indices[by_item.indptr[item] : by_item.indptr[item + 1]]:
            places[ends[user]] = place
            ends[user] += 1
    return places


@kernel
def _partners(step: int, count: int, depth: int) -> tuple[int, int, int]:
    """The place whose turn it is, and the range of later places with which this step pairs it."""
    climbed, place = divmod(step, count)
    level = depth - max(climbed - 1, 0)
    node = (((place + 1) << level) - 1) // count
    node_end = (node + 1) * count >> level
    if climbed == 0:
        return place, place + 1, node_end
    return place, node_end, ((node | 1) + 1) * count >> level  # empty for a right child: its sibling did the pairs


@kernel
def _take_steps(
    order: PairOrder,
    step: int,
    visits: int,
    by_user: Lists,
    by_item: Lists,
    popularity: Any,
    cursors: Any,
    common: Any,
    met: Any,
    keys: Any,
    sizes: Any,
    floors: Any,
) -> int:
    """J(i, j) = common buyers / (popularity of i + popularity of j − common buyers), offered to rows i and j."""
    line_up, depth = order
    count = len(line_up)
    while visits > 0 and step < count * (depth + 1):
        place, first, stop = _partners(step, count, depth)
        step += 1
        if place == 0:  # within a level the ranges only move forward, and so do the cursors
            for user in range(len(cursors)):
                cursors[user] = by_user.indptr[user]
        if first == stop:
            continue
        item, found = line_up[place], 0
        for user in by_item.indices[by_item.indptr[item] : by_item.indptr[item + 1]]:
            at, end = np.uint32(cursors[user]), np.uint32(by_user.indptr[user + 1])
            while at < end and by_user.indices[at] < first:
                at = np.uint32(at + 1)
            cursors[user] = at
            while at < end and by_user.indices[at] < stop:
                other = np.uint32(by_user.indices[at])
                met[np.uint32(found)] = other
                found += common[other] == 0
                common[other] += 1
                at = np.uint32(at + 1)
            visits -= 1 + int(at) - cursors[user]
        for other in met[:found]:
            similarity = np.float32(common[other] / (popularity[place] + popularity[other] - common[other]))
            common[other] = 0
            key = np.int64(similarity.view(np.int32)) << 32 | _ITEM_BITS
            for row, neighbor in ((item, line_up[other]), (line_up[other], item)):
                if key - neighbor > floors[row]:
                    keys[row, sizes[row]] = key - neighbor
                    sizes[row] += 1
                    if sizes[row] == keys.shape[1]:
                        floors[row] = _keep_better_half(keys[row])
                        sizes[row] //= 2
        visits -= 4 * found
    return step


@kernel
def _keep_better_half(keys: Any) -> Any:
    """Quickselect: move the larger half of the keys to the front, and return the least of that half."""
    last = len(keys) // 2 - 1
    low, high = 0, len(keys) - 1
    while low < high:
        middle = (low + high) // 2
        pivot = keys[middle]
        keys[middle] = keys[high]
        split = low
        for at in range(low, high):  # swapping always is quicker than a branch that cannot be predicted
            key = keys[np.uint32(at)]
            keys[np.uint32(at)] = keys[np.uint32(split)]
            keys[np.uint32(split)] = key
            split += key > pivot
        keys[high] = keys[split]
        keys[split] = pivot
        if split <= last:
            low = split + 1
        if split >= last:
            high = split - 1
    return keys[last]
