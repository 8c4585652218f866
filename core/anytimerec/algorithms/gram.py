"""The Gram matrix G = Rᵀ·diag(mass)·R, a row at a time. With unit masses, G[i, j] counts the buyers of both items."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.arrays import Floats, Lists, Numbers
from anytimerec.algorithms.incidence import Incidence
from anytimerec.algorithms.intrinsics import fence, inlined, prefetch, subroutine

_HEAD_BYTES = 256 * 2**20
_HEAD_BUYERS = 1000  # with fewer, going through an item's buyers is quicker than picking entries out of a long row
_HEAD_LEVELS = 2**16 - 1


class Gram(NamedTuple):
    """What it takes to add up any row of G."""

    by_user: Lists
    by_item: Lists
    cost: NDArray[np.int64]
    mass: Floats  # empty if every user has mass 1
    diagonal: Floats

    @classmethod
    def of(cls, incidence: Incidence, mass: Floats | None = None) -> "Gram":
        diagonal = incidence.popularity if mass is None else incidence.sum_over_buyers(mass)
        mass = np.empty(0, np.float32) if mass is None else mass
        lists = incidence.by_user.unsigned(), incidence.by_item.unsigned()
        return cls(*lists, incidence.cost, mass, diagonal.astype(np.float32))


class Tally(NamedTuple):
    """One thread's place to add up a row: `totals` is all zeros between rows, and `touched` lists the items reached."""

    totals: Floats
    touched: Numbers

    @classmethod
    def of(cls, n_items: int) -> "Tally":
        return cls(np.zeros(n_items, np.float32), np.empty(n_items + 1, np.uint32))


class Head(NamedTuple):
    """Dense rows of G for the popular items, each computed when it is first needed.

    Reading rows is bound by memory, so they have 16 bits: G[item, j] = unit[slot] · rows[slot, j], for j ≠ item.
    The unit is a power of two, which keeps counts below 65,536 exact.
    """

    slot: NDArray[np.int32]  # each item's place in `rows`, or −1 for the items of the tail
    rows: NDArray[np.uint16]
    unit: Floats  # zero until the row is ready

    @classmethod
    def of(cls, incidence: Incidence) -> "Head":
        """The bestsellers, or the whole catalogue if it is small and its pairs have a buyer each on average."""
        n_items = incidence.shape[1]
        capacity = _HEAD_BYTES // (2 * max(n_items, 1))
        all_dense = n_items <= capacity and incidence.cost.sum() >= n_items**2
        worth_a_row = (incidence.popularity >= _HEAD_BUYERS) & (incidence.cost >= n_items)
        dense = np.flatnonzero(all_dense | worth_a_row)
        items = dense[np.argsort(-incidence.popularity[dense], kind="stable")[:capacity]]
        slot = np.full(n_items, -1, np.int32)
        slot[items] = np.arange(len(items))
        rows = np.empty((len(items), n_items), np.uint16)  # takes memory only as rows are written
        return cls(slot, rows, np.zeros(len(items), np.float32))


@inlined
def user_mass(gram: Gram, user: np.uint32) -> np.float32:
    return np.float32(gram.mass[user]) if len(gram.mass) else np.float32(1)


@inlined
def sum_over_buyers(gram: Gram, item: np.uint32, values: Floats) -> np.float32:
    """Rᵀ·values for one item that has buyers. Most lists are too short to repay a vector loop, so this has two sums."""
    indptr, buyers = gram.by_item
    entry, last, one = np.uint64(indptr[item]), np.uint64(indptr[item + 1] - 1), np.uint64(1)
    even = odd = np.float32(0)
    while entry < last:
        even += values[buyers[entry]]
        odd += values[buyers[entry + one]]
        entry += one + one
    return np.float32(even + odd + values[buyers[last]] * np.float32(entry == last))


@subroutine
def add_row(gram: Gram, item: int, tally: Tally) -> int:
    """Put G[item], less its diagonal, into `tally.totals`, and return how many items `tally.touched` then lists.

    A row that costs more than the catalogue is long lists every item, which is cheaper than keeping track.
    """
    indptr, histories = gram.by_user
    totals, touched = tally
    bits, size = totals.view(np.uint32), np.uint64(0)
    is_dense = gram.cost[item] >= len(totals)
    buyers = gram.by_item.indices[gram.by_item.indptr[item] : gram.by_item.indptr[item + 1]]
    for at in range(len(buyers)):
        # Histories lie far apart in memory, so ask for the coming ones early.
        later, soon = buyers[np.uint64(min(at + 8, len(buyers) - 1))], buyers[np.uint64(min(at + 4, len(buyers) - 1))]
        prefetch(indptr, later)
        prefetch(histories, indptr[soon])
        prefetch(histories, indptr[soon] + 16)
        user = buyers[at]
        mass, history = user_mass(gram, user), range(np.uint64(indptr[user]), np.uint64(indptr[user + 1]))
        if mass == 0:
            continue
        if is_dense:
            for entry in history:
                totals[histories[entry]] += mass
        else:
            for entry in history:
                other = touched[size] = histories[entry]  # without a branch: only a new item lengthens the list
                size += np.uint64(bits[other] == 0)
                totals[other] += mass
    totals[item] = 0
    if not is_dense:
        return np.int64(size)  # type: ignore[return-value]
    for other in range(len(totals)):
        touched[other] = other
    return len(totals)


@subroutine
def read_row(gram: Gram, head: Head, item: int, tally: Tally) -> int:
    """The same as `add_row`, but from the head where that is quicker."""
    totals, touched = tally
    if head.slot[item] < 0 or gram.cost[item] < len(totals):
        return add_row(gram, item, tally)
    slot = head_slot(gram, head, item, tally)
    row, unit = head.rows[slot], head.unit[slot]
    for other in range(len(totals)):
        totals[other], touched[other] = unit * np.float32(row[other]), other
    return len(totals)


@inlined
def head_slot(gram: Gram, head: Head, item: int, tally: Tally) -> np.uint32:
    """The slot of an item of the head, with its row ready."""
    slot = np.uint32(head.slot[item])
    if head.unit[slot] == 0:
        _fill(gram, head, item, tally)
    fence()
    return slot


@subroutine
def _fill(gram: Gram, head: Head, item: int, tally: Tally) -> None:
    """Threads that race to fill a row write the same values, so they need no lock."""
    add_row(gram, item, tally)
    slot, totals, bits = head.slot[item], tally.totals, tally.totals.view(np.uint32)
    largest = np.uint32(0)
    for other in range(len(bits)):
        largest = max(largest, bits[other])
    power: Any = max((np.int64(largest) >> 23) - 127 - 15, -126)  # from the exponent of the largest entry
    per_unit, row = np.float32(2.0**-power), head.rows[slot]
    for other in range(len(totals)):
        row[other] = min(np.int32(totals[other] * per_unit + np.float32(0.5)), _HEAD_LEVELS)
        totals[other] = 0
    fence()
    head.unit[slot] = 1 / per_unit
