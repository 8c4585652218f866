"""Coordinate descent for one column of SLIM, over a working set of its candidates.

It minimizes  ½·wᵀ(G + diag(ridge))w − targetᵀw  over w ≥ 0, and splits G·w in two. A pair of items with one in the
head is read from the head's rows. The pairs of two tail items are never formed: their part of G·w is Rᵀ·predicted,
where  predicted = diag(mass)·R·w  over the tail. A step for a tail item thus costs only its few buyers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.arrays import Floats, Numbers
from anytimerec.algorithms.gram import Gram, Head, Tally, head_slot, sum_over_buyers, user_mass
from anytimerec.algorithms.intrinsics import inlined, prefetch, subroutine

_MAX_SWEEPS = 1000
_LANES = 32  # rows are padded to whole turns of the vector loop, so that no scalar loop follows it
_CACHE_LINE = 32  # entries of a row
_BLOCK_WIDTH = 544  # enough for most working sets, and no power of two, whose rows would compete for cache sets


class Column(NamedTuple):
    """One entry for each candidate of a column. The working set comes first, and only grows."""

    items: Numbers
    target: Floats
    ridge: Floats
    curvature: Floats  # G[j, j] + ridge[j]
    weights: Floats
    slopes: Floats  # the target, less what the other items of the head explain of it
    tail_weights: Floats  # the weights, with zeros for the head
    gains: Floats  # how much a candidate outside the working set promises


class Block(NamedTuple):
    """The head's rows, cut down to the working set so that a step reads them in order. A row is cut on first use."""

    entries: NDArray[np.uint16]
    place: NDArray[np.int32]  # of each candidate's row in `entries`, or −1 for the tail
    length: Numbers  # of the part that is cut so far
    unit: Floats


class Workspace(NamedTuple):
    """One thread's memory. `predicted` is all zeros between columns."""

    tally: Tally
    column: Column
    block: Block
    order: Numbers
    predicted: Floats

    @classmethod
    def of(cls, gram: Gram, head: Head) -> "Workspace":
        size = len(head.slot) + _LANES
        column = Column(np.empty(size, np.uint32), *np.zeros((len(Column._fields) - 1, size), np.float32))
        entries = np.empty(len(head.rows) * size, np.uint16)  # takes memory only where it is written
        block = Block(entries, np.empty(size, np.int32), np.empty(size, np.uint32), np.empty(size, np.float32))
        predicted = np.zeros(len(gram.by_user.indptr) - 1, np.float32)
        return cls(Tally.of(len(head.slot)), column, block, np.empty(size, np.uint32), predicted)


@subroutine
def _block_width(block: Block, size: int) -> int:
    width = _BLOCK_WIDTH
    while width < size:
        width *= 3
    return min(width, len(block.place))


@subroutine
def widen(gram: Gram, head: Head, space: Workspace, before: int, size: int) -> None:
    """Grow the working set from `before` candidates to `size`, and take in the weights that the new ones start with."""
    column, block = space.column, space.block
    width, heads = _block_width(block, size), 0
    for at in range(0 if width != _block_width(block, before) else before, size):
        block.length[at] = 0
    for at in range(size):
        is_head = head.slot[column.items[at]] >= 0
        block.place[at] = heads * width if is_head else -1
        heads += is_head
    for at in range(size - 1, -1, -1):  # the rows that were read last are still in the cache
        if column.weights[at] > 0 and block.place[at] >= 0:
            _cut_row(gram, head, space, np.uint32(at), size)
    for at in range(before, size):
        prefetch(gram.by_item.indices, gram.by_item.indptr[column.items[at]])
        weight, column.weights[at], column.tail_weights[at] = column.weights[at], 0, 0
        if weight > 0:
            _step(gram, space, np.uint32(at), size, weight)


@subroutine
def descend(gram: Gram, head: Head, space: Workspace, size: int, loss: float, tolerance: float, rough: float) -> bool:
    """Sweep the working set until it has converged, or a sweep gains under the share `rough` of all sweeps' gain.

    Each sweep has a new random order: in a fixed one, items with many common buyers converge far more slowly.
    """
    column, block, order = space.column, space.block, space.order
    has_tail = False
    for at in range(size):
        has_tail |= block.place[at] < 0
    seed, last_gain, all_gain = np.uint64(size), 0.0, 0.0
    for _ in range(_MAX_SWEEPS):
        movable = np.uint64(0)
        for place in range(size):
            order[movable] = place
            movable += np.uint64(max(column.weights[place], column.slopes[place]) > 0)
        seed, gain = _shuffle(order[:movable], seed), np.float32(0)
        for turn in range(movable):
            at = order[turn]
            weight, slope, curvature = column.weights[at], column.slopes[at], column.curvature[at]
            if max(weight, slope) <= 0:
                continue
            if block.place[at] < 0:
                slope -= sum_over_buyers(gram, column.items[at], space.predicted) + column.ridge[at] * weight
            else:
                slope -= curvature * weight
                if block.length[at] < size:
                    _cut_row(gram, head, space, at, size)
                if has_tail:
                    slope -= block.unit[at] * _dot(column.tail_weights[:size], block.entries[block.place[at] :])
            step = max(-weight, slope / curvature)
            if step != 0:
                gain += step * (slope - np.float32(0.5) * step * curvature)
                _step(gram, space, at, size, step)
        all_gain += float(gain)
        rate = min(max(float(gain) / last_gain, 0.05), 0.98) if last_gain else 0.9  # gains fall geometrically
        if gain * rate / (1 - rate) <= allowed_gap(column, size, loss, tolerance):
            return True
        if gain <= rough * all_gain:
            break
        last_gain = float(gain)
    return False


@subroutine
def clear(gram: Gram, space: Workspace, size: int) -> None:
    """Zero `predicted` after a column: all of it, or only the buyers of the working set's tail if they are few."""
    (indptr, buyers), predicted = gram.by_item, space.predicted
    if size * 200 > len(predicted):
        for user in range(len(predicted)):
            predicted[user] = 0
        return
    for at in range(size):
        if space.block.place[at] < 0:
            item = space.column.items[at]
            for entry in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                predicted[buyers[entry]] = 0


@subroutine
def allowed_gap(column: Column, size: int, loss: float, tolerance: float) -> float:
    """How far above its optimum the objective may end, for a column whose objective without weights is `loss`.

    This is a share of the objective. Where the weights explain little it is less, or any weights would pass.
    """
    explained = np.float32(0)
    for at in range(size):
        explained += np.float32(0.5) * column.weights[at] * column.target[at]  # which is exact at the optimum
    return tolerance * max(min(loss - float(explained), 16 * float(explained)), 1e-4 * loss)


@inlined
def _step(gram: Gram, space: Workspace, at: np.uint32, size: int, step: np.float32) -> None:
    column, block = space.column, space.block
    column.weights[at] += step
    if block.place[at] >= 0:
        row, scaled = block.entries[block.place[at] :], step * block.unit[at]
        for other in range((size + _LANES - 1) & -_LANES):
            column.slopes[other] -= scaled * np.float32(row[other])
    else:
        column.tail_weights[at] = column.weights[at]
        (indptr, buyers), item = gram.by_item, column.items[at]
        for entry in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
            space.predicted[buyers[entry]] += step * user_mass(gram, buyers[entry])


@inlined
def _cut_row(gram: Gram, head: Head, space: Workspace, at: np.uint32, size: int) -> None:
    items, block = space.column.items, space.block
    slot = head_slot(gram, head, items[at], space.tally)
    whole, cut = head.rows[slot], block.entries[block.place[at] :]
    if block.length[at] == 0 and size * _CACHE_LINE > len(whole):  # most lines are needed, and come faster in order
        for other in range(0, len(whole), _CACHE_LINE):
            prefetch(whole, other)
    for other in range(np.uint64(block.length[at]), np.uint64(size)):
        cut[other] = whole[items[other]]
    block.length[at], block.unit[at] = size, head.unit[slot]


@subroutine
def _dot(weights: Floats, row: NDArray[np.uint16]) -> np.float32:
    total = np.float32(0)
    for at in range(len(weights)):
        total += weights[at] * np.float32(row[at])
    return total


@subroutine
def _shuffle(order: Numbers, seed: np.uint64) -> np.uint64:
    """Fisher and Yates's shuffle with a linear congruential generator, whose next seed it returns."""
    for at in range(len(order)):
        seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((seed >> np.uint64(32)) * np.uint64(at + 1)) >> np.uint64(32)
        order[at], order[other] = order[other], order[at]
    return seed
