"""How far new data has moved each item since the previous model, as a share of the item's buyers."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.ragged import EMPTY, padded
from anytimerec.jit import kernel
from anytimerec.model.model import JACCARD, POPULARITY, Model
from anytimerec.model.ranking import Floats, Items
from anytimerec.model.table import Table
from anytimerec.training.purchases import Ints, Purchases

_OLD_BUYER = 0.05  # when a buyer of the item buys something else, against a whole new buyer


class Drift:
    def __init__(self, previous: Model, purchases: Purchases, changed_buyers: Ints) -> None:
        self._previous, self._incidence = previous, purchases.incidence
        self._popularity = np.maximum(self._incidence.popularity, 1).astype(np.float32)
        before = padded(previous.arrays.get(POPULARITY, np.zeros(0, np.int32)), purchases.item_count)
        self._gain = (self._incidence.popularity - before).astype(np.float32) / self._popularity
        touches = np.bincount(purchases.of_buyers(changed_buyers).items, minlength=purchases.item_count)
        self.own: Floats = np.abs(self._gain) + _OLD_BUYER * touches.astype(np.float32) / self._popularity

    @cached_property
    def neighborhoods(self) -> Floats:
        """Above zero for every item whose Jaccard neighbors can have changed.

        J(r, i) = c / (|r| + |i| − c) moves only if a changed buyer has r, if r's popularity moved, or if i's did.
        The last matters to row r only if it lists i already, or if i lost buyers and so may enter it.
        """
        listed = through(self._previous.table(JACCARD), np.abs(self._gain))
        entering = _reach(*self._incidence.by_item, *self._incidence.by_user, -self._gain)
        return np.asarray(self.own + listed + np.minimum(entering, 1 / self._popularity), np.float32)


def through(table: Table, drift: Floats) -> Floats:
    """Average the drift of the items in each row, weighted by the row's values."""
    by_row = np.r_[_row_means(*table.base, drift), _row_means(*table.patch, drift), np.float32(0)]
    means: Floats = by_row[padded(table.picks, len(drift), EMPTY)]
    return means


@kernel
def _row_means(bounds: NDArray[np.int64], items: Items, weights: Floats, drift: Floats) -> Floats:
    means = np.zeros(len(bounds) - 1, np.float32)
    for row in range(len(means)):
        total = weighted = np.float32(0)
        for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
            total += weights[entry]
            weighted += weights[entry] * drift[np.uint32(items[entry])]
        if weighted > 0:
            means[row] = weighted / total
    return means


@kernel
def _reach(item_bounds: Items, buyers: Items, buyer_bounds: Items, items: Items, amounts: Floats) -> Floats:
    """Give each item the largest positive amount among the items that it shares a buyer with."""
    return _pass_on(buyer_bounds, items, _pass_on(item_bounds, buyers, amounts, len(buyer_bounds) - 1), len(amounts))


@kernel
def _pass_on(bounds: Items, targets: Items, amounts: Floats, target_count: int) -> Floats:
    received = np.zeros(target_count, np.float32)
    for source, amount in enumerate(amounts):
        if amount > 0:
            for target in targets[bounds[source] : bounds[source + 1]]:
                received[target] = max(received[target], amount)
    return received
