"""The first rung: what has sold lately."""

import numpy as np

from anytimerec.algorithms.ragged import Bounds
from anytimerec.jit import kernel
from anytimerec.model.blend import HORIZONS, SALES, SALES_COLUMNS
from anytimerec.model.history import ERAS, Eras, Times, era
from anytimerec.model.model import TRENDING
from anytimerec.model.ranking import Floats, Items
from anytimerec.training.allowance import Allowance
from anytimerec.training.stage import Stage

_COUNTED = "trending.lines"  # a note: how many lines the shop had at the last count

_SHORTEST_HORIZON_LINES = 2
_UNCOUNTED_PER_MILLION = 500  # a tenth of the shortest horizon
_HORIZON_COUNT = len(HORIZONS)


class TrendingStage(Stage):
    name = TRENDING

    def absorb(self) -> None:
        """It is one pass over the lines, so it is simply done. A shop of millions lets a few new lines gather first."""
        purchases, lines = self.purchases, len(self.purchases.items)
        if abs(lines - self.model.notes.get(_COUNTED, 0)) < lines // 1_000_000 * _UNCOUNTED_PER_MILLION:
            return
        eras = Eras.of(purchases.times_s)
        horizons = np.maximum(HORIZONS, _SHORTEST_HORIZON_LINES / max(lines, 1))
        by_era = ((1 + eras.ages[:, None] / (4 * horizons)) ** -4).astype(
            np.float32
        )  # like e^(−age / horizon), with a tail
        sales = np.zeros((self.model.item_count, SALES_COLUMNS), np.float32)
        _count(purchases.bounds, purchases.items, purchases.times_s, *eras, by_era, sales)
        eras.store_in(self.model)
        self.model.arrays |= {SALES: sales, TRENDING: sales[:, 3].copy()}
        self.model.notes[_COUNTED] = lines

    def pending(self) -> int:
        return 0

    def work(self, allowance: Allowance) -> bool:
        return False


@kernel
def _count(
    bounds: Bounds, items: Items, times_s: Times, ends_s: Times, ages: Floats, by_era: Floats, sales: Floats
) -> None:
    """A buyer's n lines of one era count as n^¾ recent sales, so that a wholesaler's order sets no trend."""
    eras, sizes = np.empty(len(items), np.uint8), np.zeros(ERAS + 1, np.int32)
    for line in range(len(items)):
        eras[line] = era(ends_s, times_s[line])
    for buyer in range(len(bounds) - 1):
        start, end = np.uint64(bounds[buyer]), np.uint64(bounds[buyer + 1])
        for line in range(start, end):
            sizes[eras[line]] += 1
        previous = -1
        for line in range(start, end):
            item, damping = np.uint32(items[line]), np.float32(1) / np.sqrt(np.sqrt(np.float32(sizes[eras[line]])))
            sales[item, 0] += np.float32(items[line] != previous)
            sales[item, 1] += np.float32(1)
            sales[item, 2] = max(sales[item, 2], ages[eras[line]])
            for horizon in range(_HORIZON_COUNT):
                sales[item, 3 + horizon] += damping * by_era[eras[line], horizon]
            previous = items[line]
        for line in range(start, end):
            sizes[eras[line]] = 0
