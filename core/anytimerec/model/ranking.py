"""From scores to a list. Every answer passes through `rank`, so no path can skip a rule."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.jit import kernel

Floats = NDArray[np.float32]
Items = NDArray[np.int32]

NO_GROUP = -1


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


class Ranking(NamedTuple):
    items: Items
    scores: Floats  # never rising
    from_model: NDArray[np.bool_]  # otherwise the item is a fallback


def rank(scores: Floats, prior: Floats, excluded: Items, shelf: Shelf, limit: int) -> Ranking:
    """List the best items by `scores + prior`, then fill up with bestsellers. Ties go to the lower item number.

    Only `scores` depends on the query, so an item with none counts as a fallback. Either array may be short or empty.
    """
    return Ranking(*_rank(scores, prior, excluded, *shelf, limit))


@kernel
def _rank(
    scores: Floats, prior: Floats, excluded: Items, popularity: Floats, boosts: Floats, groups: Items, limit: int
) -> tuple[Items, Floats, NDArray[np.bool_]]:
    items, best = np.empty(limit, np.int32), np.empty(limit, np.float32)
    total = np.zeros(len(boosts), np.float32)
    for source in scores, prior:
        for item in range(min(len(source), len(total))):
            total[item] += source[item]
    found = size = _select(total, excluded, boosts, groups, items, best, 0)
    if found < limit:
        size = _select(popularity * (total == 0), excluded, boosts, groups, items, best, found)
        if 0 < found < size:
            best[found:size] *= best[found - 1] / (2 * best[found])
    from_model = np.zeros(size, np.bool_)
    for place in range(found):
        from_model[place] = items[place] < len(scores) and scores[items[place]] > 0
    return items[:size], best[:size], from_model


@kernel
def _select(
    scores: Floats, excluded: Items, boosts: Floats, groups: Items, items: Items, best: Floats, start: int
) -> int:
    """Fill `items` and `best` from place `start` on, and return how many places are then taken."""
    boosted = scores * boosts
    for item in excluded:
        if item < len(boosted):
            boosted[item] = 0
    size, bar = start, np.float32(0)
    for item, score in enumerate(boosted):
        if score <= bar:
            continue
        place = min(size, len(items) - 1)
        if groups[item] != NO_GROUP:
            for rival in range(size):
                if groups[items[rival]] == groups[item]:
                    place = rival if rival >= start and best[rival] < score else -1
        if place < 0:
            continue
        size = max(size, place + 1)
        while place > start and best[place - 1] < score:
            items[place], best[place] = items[place - 1], best[place - 1]
            place -= 1
        items[place], best[place] = item, score
        if size == len(items):
            bar = best[-1]
    return size
