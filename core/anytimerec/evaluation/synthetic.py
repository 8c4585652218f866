"""Generated shops of any size, for tests, benchmarks and the demo.

Items come in clusters, and both clusters and the items in them are unequally popular. Each user has two favourite
clusters and a few staples that they buy again. An order mostly keeps to one cluster, and some items have a season.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from anytimerec.events.lines import LINE, UNIT, USER, Changes, order_key

Ints = NDArray[np.int64]

END_MS = 1_767_225_600_000  # 2026-01-01
_DAY_MS = 86_400_000
_ITEMS_PER_CLUSTER = 50
_LINES_PER_ORDER = 4
_STAPLES_PER_USER = 3


@dataclass(frozen=True)
class Shop:
    """One entry per order line, oldest first. An order holds an item once. Item `i` is in cluster `i % clusters`."""

    users: Ints
    items: Ints
    orders: Ints
    times_ms: Ints
    quantities: Ints
    user_count: int
    item_count: int
    clusters: int

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, lines: slice | NDArray[np.bool_]) -> Self:
        """Keep some of the lines."""
        return replace(
            self,
            users=self.users[lines],
            items=self.items[lines],
            orders=self.orders[lines],
            times_ms=self.times_ms[lines],
            quantities=self.quantities[lines],
        )

    def changes(self) -> Changes:
        """Give the lines as events would: user 7 has the id "u7", item 7 "i7" and order 7 "o7"."""
        lines = np.empty(len(self), LINE)
        users, buyers = np.unique(self.users, return_inverse=True)
        items, lines["item"] = np.unique(self.items, return_inverse=True)
        orders, order_of_line = np.unique(self.orders, return_inverse=True)
        lines["order"] = np.array([order_key(f"o{n}", None, False) for n in orders.tolist()], np.uint64)[order_of_line]
        lines["time_ms"], lines["quantity"] = self.times_ms, self.quantities * UNIT
        return Changes([f"{USER}u{n}" for n in users.tolist()], [f"i{n}" for n in items.tolist()], buyers, lines)


def generate(
    lines: int = 20_000,
    users: int = 2_000,
    items: int = 500,
    *,
    seed: int = 0,
    clusters: int | None = None,
    days: float = 365,
    end_ms: int = END_MS,
) -> Shop:
    """Make a shop of `lines` lines, or fewer if a handful of items cannot fill its orders. Some users buy nothing."""
    random = np.random.default_rng(seed)
    clusters = min(items, clusters or max(1, items // _ITEMS_PER_CLUSTER))

    # 1. Orders, with some to spare: an item drawn twice for one order makes one line.
    sizes = random.geometric(1 / _LINES_PER_ORDER, int(1.4 * lines / _LINES_PER_ORDER) + 100)
    activity = random.lognormal(sigma=1.1, size=users)
    buyers = random.permutation(np.repeat(np.arange(users), random.multinomial(len(sizes), activity / activity.sum())))
    tastes = _skewed(random.random((users, 2)), clusters)
    themes = tastes[buyers, (random.random(len(sizes)) < 0.3).astype(np.int64)]

    # 2. Their items. A line's place is where in its cluster the item stands, from 0, the best seller, to 1.
    orders = np.repeat(np.arange(len(sizes)), sizes)
    cluster, place, reason = themes[orders], random.random(len(orders)), random.random(len(orders))
    staple, seasonal, stray = reason < 0.15, (reason >= 0.15) & (reason < 0.3), reason >= 0.85
    staples = random.random((users, _STAPLES_PER_USER))
    place[staple] = staples[buyers[orders[staple]], random.integers(_STAPLES_PER_USER, size=staple.sum())]
    place[seasonal] = (0.3 + orders[seasonal] / len(sizes) + 0.1 * place[seasonal]) % 1
    cluster[stray] = _skewed(random.random(stray.sum()), clusters)
    chosen = _skewed(place, (items - cluster - 1) // clusters + 1) * clusters + cluster
    drawn = np.sort(orders * items + chosen)
    orders, chosen = np.divmod(drawn[np.diff(drawn, prepend=-1) > 0][:lines], items)

    # 3. Their times, in whole seconds.
    ages_s = np.sort(random.integers(int(days * _DAY_MS / 1000) + 1, size=orders.max(initial=0) + 1))[::-1]
    quantities = random.geometric(0.7, len(orders))
    return Shop(buyers[orders], chosen, orders, end_ms - 1000 * ages_s[orders], quantities, users, items, clusters)


def _skewed(uniform: NDArray[np.float64], count: int | Ints) -> Ints:
    """Turn uniform draws into ranks below `count`. Rank r comes up in proportion to about (r + 1) ** -0.6."""
    return (count * uniform**2.5).astype(np.int64)
