"""From scores to a list. Every answer passes through `rank_rows`, so no path can skip a rule.

A query touches only the items that it scores, and then the best of the prior until none can enter the list.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.intrinsics import prefetch, subroutine
from anytimerec.jit import kernel

Floats = NDArray[np.float32]
Items = NDArray[np.int32]
Keys = NDArray[np.int64]

NO_GROUP = -1
NO_SCORES = np.zeros(0, np.float32)
NO_ITEMS = np.zeros(0, np.int32)

_PASSED = np.float32(-1e30)  # the score of an item that is excluded, or has been offered a place

# A key orders items by one comparison: a bit that fallbacks lack, the score's 31 bits, and the item's, inverted.
_LOW_BITS = 2**31 - 1
_SCORED = 1 << 62

_idle_scores: list[Floats] = []  # scratch space, all zeros, for as many queries as have ever run at once


class Shelf(NamedTuple):
    """The live state of every item, with one request's rules applied. It may know more items than the model."""

    popularity: Floats  # orders the fallback; an item at zero is never used as one
    boosts: Floats  # multiplies each score; zero forbids the item
    groups: Items  # a list holds at most one item of a group

    @classmethod
    def open(cls, popularity: NDArray[np.number]) -> "Shelf":
        """A shelf with no rules."""
        count = len(popularity)
        return cls(popularity.astype(np.float32), np.ones(count, np.float32), np.full(count, NO_GROUP, np.int32))


class Prior(NamedTuple):
    """The part of each item's score that is the same for everyone."""

    scores: Floats = NO_SCORES
    order: Items = NO_ITEMS  # those above zero, best first

    @classmethod
    def of(cls, scores: Floats) -> "Prior":
        return cls(scores, np.argsort(-scores)[: np.count_nonzero(scores)].astype(np.int32))


class Ranking(NamedTuple):
    items: Items
    scores: Floats  # never rising
    from_model: NDArray[np.bool_]  # the query's own items added to the score; otherwise the item is a fallback


def ranked_by(ranker: Callable[..., Any], arguments: tuple[Any, ...], item_count: int, limit: int) -> Ranking:
    """Call `rank_rows`, or a kernel that ends as it does, with scratch space for this many items."""
    try:
        scores = _idle_scores.pop()
    except IndexError:
        scores = NO_SCORES
    if len(scores) < item_count:
        scores = np.zeros(2 * item_count, np.float32)
    ranking = Ranking(*ranker(*arguments, scores, limit))
    _idle_scores.append(scores)
    return ranking


@kernel
def rank_rows(
    bounds: NDArray[np.int64],
    targets: Items,
    weights: Floats,
    rows: Items,
    amounts: Floats,
    extra_items: Items,
    extra_scores: Floats,
    excluded: Items,
    prior: Floats,
    prior_order: Items,
    popularity: Floats,
    boosts: Floats,
    groups: Items,
    scores: Floats,
    limit: int,
) -> tuple[Items, Floats, NDArray[np.bool_]]:
    """Rank by (Σₖ amounts[k] · row rows[k] + extra scores + prior) · boosts. Ties go to the lower item number.

    `scores` must cover the shelf and every item with a score. Numba takes arrays faster than tuples of them.
    """
    depth = limit = min(limit, len(boosts))
    item_count = max(len(bounds) - 1, len(boosts))
    items, best, from_model = np.empty(limit, np.int32), np.empty(limit, np.float32), np.empty(limit, np.bool_)
    touched, size = np.empty(_fetch(bounds, targets, weights, rows) + len(extra_items) + len(excluded), np.int32), 0
    while size < limit:
        count = _add(extra_items, extra_scores, np.float32(1), scores, touched)
        for at, row in enumerate(rows):
            if row < len(bounds) - 1:
                start, end = bounds[row], bounds[row + 1]
                count += _add(targets[start:end], weights[start:end], amounts[at], scores, touched[count:])
        for item in excluded:
            if item < len(boosts):
                scores[item], touched[count] = _PASSED, item
                count += 1
        if count > len(extra_items) + item_count:  # a long history lists items many times over: list each once
            count = len(extra_items) + item_count
            for item in range(item_count):
                touched[len(extra_items) + item] = item
        keys = np.empty(depth, np.int64)
        _best_keys(scores, touched[:count], prior, prior_order, popularity, boosts, keys)
        size = _write(keys, groups, items, best)
        for place in range(size):
            from_model[place] = scores[items[place]] != 0
        for at in range(count):
            scores[np.uint32(touched[at])] = 0
        if keys[-1] == _LOW_BITS or depth >= len(boosts):
            break
        depth *= 4  # if the list is short, items of one group crowded the others out
    return items[:size], best[:size], from_model[:size]


@subroutine
def _fetch(bounds: NDArray[np.int64], targets: Items, weights: Floats, rows: Items) -> int:
    """Start to load all the rows at once, and count their entries."""
    entries = 0
    for row in rows:
        if row < len(bounds) - 1:
            entries += bounds[row + 1] - bounds[row]
            prefetch(targets, bounds[row])
            prefetch(weights, bounds[row])
    return entries


@subroutine
def _add(items: Items, values: Floats, amount: np.float32, scores: Floats, touched: Items) -> int:
    """Add amount · values to the items' scores, and list the items. Listing each only once would cost more."""
    for at in range(len(items)):
        scores[np.uint32(items[at])] += amount * values[at]
        touched[at] = items[at]
    return len(items)


@subroutine
def _best_keys(
    scores: Floats, touched: Items, prior: Floats, prior_order: Items, popularity: Floats, boosts: Floats, heap: Keys
) -> None:
    """Fill `heap` with the highest keys, best first. A place that no item takes holds `_LOW_BITS`."""
    for place in range(len(heap)):
        heap[place] = _LOW_BITS
    bar = np.float32(0)
    for at in range(len(touched)):
        item = np.uint32(touched[at])
        if item < len(boosts):
            score = (scores[item] + (prior[item] if item < len(prior) else np.float32(0))) * boosts[item]
            if score > bar and scores[item] > 0:
                bar, scores[item] = _offer(heap, score, item, _SCORED), _PASSED
    most_boost = _largest(boosts) if len(prior_order) else np.float32(0)
    for at in range(len(prior_order)):
        item = np.uint32(prior_order[at])
        if prior[item] * most_boost <= bar:
            break
        if item < len(boosts) and prior[item] * boosts[item] > bar and scores[item] == 0:
            bar = _offer(heap, prior[item] * boosts[item], item, _SCORED)
    if heap[0] < _SCORED:
        bar = np.float32(0)
        for other in range(len(popularity)):
            score = popularity[other] * boosts[other]
            if score > bar and scores[other] == 0 and (other >= len(prior) or prior[other] == 0):
                bar = _offer(heap, score, other, 0)
    for size in range(len(heap) - 1, 0, -1):
        last, heap[size] = heap[size], heap[0]
        _replace_least(heap[:size], last)


@subroutine
def _write(keys: Keys, groups: Items, items: Items, best: Floats) -> int:
    """Decode the keys, leaving out all but the first of each group. Fallbacks start at half of the last score."""
    size, scale, bits = 0, np.float32(0), best.view(np.int32)
    for key in keys:
        if key == _LOW_BITS or size == len(items):
            break
        item, rivals = _LOW_BITS - (key & _LOW_BITS), 0
        if groups[item] != NO_GROUP:
            for place in range(size):
                rivals += groups[items[place]] == groups[item]
        if not rivals:
            items[size], bits[size] = item, key >> 31 & _LOW_BITS
            if key < _SCORED <= keys[0]:
                scale = scale or best[size - 1] / (2 * best[size])
                best[size] *= scale
            size += 1
    return size


@subroutine
def _offer(heap: Keys, score: float, item: int | np.uint32, tier: int) -> np.float32:
    """Let the item in if it beats the least key. Return the bar: the highest score that could not even tie with it."""
    key = tier | np.int64(np.float32(score).view(np.int32)) << 31 | _LOW_BITS - np.int64(item)
    if key > heap[0]:
        _replace_least(heap, key)
    return np.int32(max((heap[0] >> 31 & _LOW_BITS) - 1, 0)).view(np.float32)


@subroutine
def _replace_least(heap: Keys, key: np.int64) -> None:
    place, child = 0, 1
    while child < len(heap):
        child += child + 1 < len(heap) and heap[child + 1] < heap[child]
        if key <= heap[child]:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = key


@subroutine
def _largest(values: Floats) -> np.float32:
    """Compares bits, which vectorizes where floats do not."""
    bits, most = values.view(np.int32), np.int32(0)
    for at in range(len(bits)):
        most = max(most, bits[at])
    return np.int32(most).view(np.float32)
