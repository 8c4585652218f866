"""Columns of SLIM, each solved on a working set that grows until no candidate outside it is worth adding.

Item weights s scale the columns of R. Solving for s·w in place of w moves them into the penalties, so G stays the same.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.arrays import Floats, Lists, Numbers
from anytimerec.algorithms.descent import Column, Workspace, allowed_gap, clear, descend, widen
from anytimerec.algorithms.gram import Gram, Head, head_slot, read_row, sum_over_buyers
from anytimerec.algorithms.intrinsics import inlined, subroutine
from anytimerec.algorithms.selection import score_cutoff
from anytimerec.jit import kernel

_SMALL_BLOCK = 256 * 256  # entries of the head's rows, up to which all candidates are in the working set at once
_ROUND_CANDIDATES = 100
_ROUGH_GAIN = 0.1  # while more candidates are to come, sweeps stop once one adds less than this share
# Once every candidate that promises anything fits in one round, and all they promise is within this many allowed gaps,
# those that could follow them gain too little to be worth another look at the whole catalogue.
_LAST_ROUND_GAPS = 200


class Objective(NamedTuple):
    l2: np.float32
    l1: np.float32
    item_weights: Floats
    tolerance: float


class Request(NamedTuple):
    """The columns of `items`. List r of `candidates`, unless `exact`, and of `start` belongs to `items[r]`."""

    items: Numbers
    exact: bool
    candidates: Lists
    start: Lists
    start_weights: Floats


@kernel
def solve_columns(
    gram: Gram, head: Head, space: Workspace, objective: Objective, request: Request, others: Numbers, weights: Floats
) -> NDArray[np.int64]:
    """Write the columns end to end into `others` and `weights`, and return their bounds."""
    column, scale = space.column, objective.item_weights
    indptr = np.zeros(len(request.items) + 1, np.int64)
    for row, item in enumerate(request.items):
        size = _list_candidates(gram, head, space, objective, request, row)
        working = _solve(gram, head, space, size, 0.5 * scale[item] ** 2 * gram.diagonal[item], objective.tolerance)
        end = indptr[row]
        for at in range(working):
            if column.weights[at] > 0:
                others[end], weights[end] = column.items[at], column.weights[at] / scale[column.items[at]]
                end += 1
        indptr[row + 1] = end
        clear(gram, space, working)
    return indptr


@subroutine
def _list_candidates(gram: Gram, head: Head, space: Workspace, objective: Objective, request: Request, row: int) -> int:
    """Fill the column with the candidates that can have a weight: those whose entry of G exceeds l1."""
    item, column, totals = request.items[row], space.column, space.tally.totals
    l2, l1, scale, _ = objective
    touched = listed = space.tally.touched[: read_row(gram, head, item, space.tally)]
    if not request.exact:
        listed = request.candidates.indices[request.candidates.indptr[row] : request.candidates.indptr[row + 1]]
    size, own = np.uint64(0), scale[item]
    for at in range(len(listed)):
        other = column.items[size] = listed[at]
        common = column.target[size] = own * totals[other]
        totals[other] = 0
        size += np.uint64(common * scale[other] > l1)
    for at in range(0 if request.exact else len(touched)):
        totals[touched[at]] = 0

    started = range(request.start.indptr[row], request.start.indptr[row + 1])
    for entry in started:
        totals[request.start.indices[entry]] = max(request.start_weights[entry], 0)
    for at in range(size):
        other = column.items[at]
        inverse = np.float32(1) / scale[other]
        column.slopes[at] = column.target[at] = target = column.target[at] - l1 * inverse
        column.ridge[at] = ridge = l2 * inverse * inverse
        column.curvature[at] = curvature = gram.diagonal[other] + ridge
        column.weights[at] = min(totals[other] * scale[other], target / curvature)  # no optimum is larger
    for entry in started:
        totals[request.start.indices[entry]] = 0
    return np.int64(size)  # type: ignore[return-value]


@subroutine
def _solve(gram: Gram, head: Head, space: Workspace, size: int, loss: float, tolerance: float) -> int:
    """Solve the column over its `size` candidates, and return the size of the final working set."""
    column, heads = space.column, 0
    for at in range(size):
        heads += head.slot[column.items[at]] >= 0
    none: int = np.int64(0)  # type: ignore[assignment]  # a literal 0 would compile the callees a second time
    working = size if heads * size <= _SMALL_BLOCK else _admit(column, none, size, column.weights, np.int32(1))
    widen(gram, head, space, none, working)
    converged, last = False, working == size
    while True:
        if not last:
            promised, violators = _price(gram, head, space, working, size)
            allowed = allowed_gap(column, working, loss, tolerance)
            if converged and promised <= allowed:
                return working
            wanted = max(_ROUND_CANDIDATES, working // 3)
            bound = score_cutoff(column.gains[working:size].view(np.int32), wanted)
            before, working = working, _admit(column, working, size, column.gains, bound)
            widen(gram, head, space, before, working)
            last = working in (before, size) or (violators <= wanted and promised <= _LAST_ROUND_GAPS * allowed)
        converged = descend(gram, head, space, working, loss, tolerance, 0.0 if last else _ROUGH_GAIN)
        if last:
            return working


@subroutine
def _admit(column: Column, working: int, size: int, scores: Floats, bound: np.int32) -> int:
    """Move the candidates whose score's bits reach `bound` into the working set, and return its new size."""
    bits = scores.view(np.int32)
    for at in range(np.uint64(working), np.uint64(size)):
        if bits[at] >= bound:
            column.items[at], column.items[working] = column.items[working], column.items[at]
            for values in (column.target, column.ridge, column.curvature, column.weights, column.slopes):
                values[at], values[working] = values[working], values[at]
            working += 1
    return working


@subroutine
def _price(gram: Gram, head: Head, space: Workspace, working: int, size: int) -> tuple[float, int]:
    """Rank the candidates outside the working set. Return what they would gain, each on its own, and how many would."""
    column, order = space.column, space.order
    heads, first_tail = np.int64(0), working
    for at in range(working):
        if column.tail_weights[at] > 0:
            first_tail -= 1
            order[first_tail] = at
        elif column.weights[at] > 0:
            order[heads] = at
            heads += 1
    items, gains, tails = column.items[working:size], column.gains[working:size], order[first_tail:working]
    slopes, target, curvature = column.slopes[working:size], column.target[working:], column.curvature[working:]
    _head_products(gram, head, space, order[:heads], items, gains)
    for at in range(len(items)):
        slopes[at] = gains[at] = target[at] - gains[at]
    for at in range(len(items) if len(tails) else 0):
        if gains[at] <= 0:
            continue
        if head.slot[items[at]] < 0:
            gains[at] -= sum_over_buyers(gram, items[at], space.predicted)
        else:
            slot = head_slot(gram, head, items[at], space.tally)
            for tail in tails:
                gains[at] -= column.weights[tail] * head.unit[slot] * np.float32(head.rows[slot, column.items[tail]])
    promised, violators = np.float32(0), np.int32(0)
    for at in range(len(items)):
        slope = max(gains[at], np.float32(0))
        step = slope / curvature[at]
        promised += slope * step
        violators = np.int32(violators + (slope > 0))
        gains[at] = step * np.sqrt(slope * step)  # ranking by the gain alone admits too many bestsellers
    return float(promised) / 2, int(violators)


@subroutine
def _head_products(gram: Gram, head: Head, space: Workspace, heads: Numbers, items: Numbers, products: Floats) -> None:
    """products = G[items, heads] · weights[heads]. Four rows at a time share each read and write of a sum."""
    totals = space.tally.totals
    whole_rows = len(heads) > 0 and len(items) * 8 > len(totals)  # a vector instruction does eight items
    for at in range(len(products)):
        products[at] = 0
    for first in range(0, len(heads), 4):
        a, b = _term(head, space, heads, first), _term(head, space, heads, first + 1)
        c, d = _term(head, space, heads, first + 2), _term(head, space, heads, first + 3)
        if whole_rows:
            for j in range(len(totals)):
                totals[j] += _times(a, j) + _times(b, j) + _times(c, j) + _times(d, j)
        else:
            for at, j in enumerate(items):
                products[at] += _times(a, j) + _times(b, j) + _times(c, j) + _times(d, j)
    if whole_rows:
        for at in range(len(items)):
            products[at] = totals[items[at]]
        for j in range(len(totals)):
            totals[j] = 0


@inlined
def _term(head: Head, space: Workspace, heads: Numbers, turn: int) -> tuple[np.float32, NDArray[np.uint16]]:
    """The factor and the row of `heads[turn]`. Past the end, the factor is zero."""
    at = heads[min(turn, len(heads) - 1)]
    slot = head.slot[space.column.items[at]]
    return space.column.weights[at] * head.unit[slot] * np.float32(turn < len(heads)), head.rows[slot]


@inlined
def _times(term: tuple[np.float32, NDArray[np.uint16]], item: int) -> np.float32:
    factor, row = term
    return factor * np.float32(row[item])
