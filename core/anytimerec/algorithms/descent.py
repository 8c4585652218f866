"""Coordinate descent for one column of SLIM, over a working set of its candidates.

It minimizes  ½·wᵀ(G + diag(ridge))w − targetᵀw  over w ≥ 0, and splits G·w in two. A pair of items with one in the
head is read from the head's rows. The pairs of two tail items are never formed: their part of G·w is Rᵀ·predicted,
where  predicted = diag(mass)·R·w  over the tail. A step for a tail item thus costs only its few buyers.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.arrays import Floats, Numbers
from anytimerec.algorithms.gram import Gram, Head, Tally, head_slot
from anytimerec.algorithms.intrinsics import subroutine

_MAX_SWEEPS = 1000
_PAD = 32


class Column(NamedTuple):
    """One entry for each candidate of a column."""

    items: Numbers
    target: Floats
    ridge: Floats
    curvature: Floats
    weights: Floats
    slopes: Floats

    @classmethod
    def of(cls, size):
        return cls(np.zeros(size, np.uint32), *np.empty((5, size), np.float32))


class Workspace(NamedTuple):
    tally: Tally
    predicted: Floats
    pool: Column
    working: Column
    members: Numbers
    order: Numbers
    moved: NDArray[np.bool_]
    units: Floats
    block: NDArray[np.uint16]

    @classmethod
    def of(cls, gram, head, longest):
        size = longest + _PAD
        return cls(
            Tally.of(len(head.slot)),
            np.zeros(len(gram.mass), "f4"),
            Column.of(size),
            Column.of(size),
            np.empty(size, "u4"),
            np.empty(size, "u4"),
            np.zeros(size, bool),
            np.empty(size, "f4"),
            np.empty(min(len(head.rows), size) * size, "u2"),
        )


@subroutine
def descend(gram, head, space, heads, size, empty_loss, tolerance, rough):
    items, target, ridge, curvature, weights, slopes = space.working
    width = -(-size // _PAD) * _PAD
    order, units, block, predicted = space.order[:size], space.units, space.block, space.predicted
    for at in range(size):
        slopes[at], order[at], units[at] = target[at], at, 0
    for at in range(size, width):
        slopes[at], items[at] = 0, 0
    slopes, items = slopes[:width], items[:width]
    for at in range(heads):
        if weights[at] > 0:
            row = block[at * width :]
            units[at] = _load(gram, head, space.tally, items[at], items, row)
            _subtract(slopes, weights[at] * units[at], row)
    seed, last, total = np.uint64(size), 0.0, 0.0
    indptr, buyers, mass = gram.by_item.indptr, gram.by_item.indices, gram.mass
    converged = False
    for _ in range(_MAX_SWEEPS):
        seed = _shuffle(order, seed)
        gain = np.float32(0)
        for turn in range(size):
            at = order[turn]
            weight, slope = weights[at], slopes[at]
            if max(weight, slope) <= 0:
                continue
            item = items[at]
            row = block[at * width :]
            if at < heads:
                if units[at] == 0:
                    units[at] = _load(gram, head, space.tally, item, items, row)
                shared = np.float32(0)
                for other in range(np.uint64(heads), np.uint64(size)):
                    shared += np.float32(row[other]) * weights[other]
                slope -= shared * units[at] + curvature[at] * weight
            else:
                for entry in range(indptr[item], indptr[item + 1]):
                    slope -= predicted[buyers[entry]]
                slope -= ridge[at] * weight
            step = max(-weight, slope / curvature[at])
            if step != 0:
                weights[at] = weight + step
                gain += step * (slope - np.float32(0.5) * step * curvature[at])
                if at < heads:
                    _subtract(slopes, step * units[at], row)
                else:
                    for entry in range(indptr[item], indptr[item + 1]):
                        predicted[buyers[entry]] += step * mass[buyers[entry]]
        total += gain
        allowed = allowed_gap(space.working, size, empty_loss, tolerance)
        rate = min(max(gain / last, 0.15), 0.98) if last else 0.9
        converged = gain * rate / (1 - rate) <= allowed
        if converged or gain <= rough * total:
            break
        last = gain
    return converged


@subroutine
def allowed_gap(column, size, empty_loss: float, tolerance: float) -> float:
    explained = np.float32(0)
    for at in range(size):
        explained += column.weights[at] * column.target[at]
    explained /= 2
    return tolerance * max(min(empty_loss - explained, 4 * explained), 1e-4 * empty_loss)


@subroutine
def _load(gram, head, tally, item, items, out):
    slot = head_slot(gram, head, item, tally)
    row = head.rows[slot]
    for other in range(len(items)):
        out[other] = row[items[other]]
    return head.unit[slot]


@subroutine
def _subtract(slopes, step, row) -> None:
    for other in range(len(slopes)):
        slopes[other] -= step * np.float32(row[other])


@subroutine
def _shuffle(order: Numbers, seed: np.uint64) -> np.uint64:
    for at in range(len(order)):
        seed = seed * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((seed >> np.uint64(32)) * np.uint64(at + 1)) >> np.uint64(32)
        order[at], order[other] = order[other], order[at]
    return seed
