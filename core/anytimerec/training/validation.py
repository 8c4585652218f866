"""Purchases held out of a shop's data, and how well a model that has not seen them ranks them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.metrics import ranking_metrics
from anytimerec.model.ranking import Items, Shelf
from anytimerec.model.scorer import Scorer
from anytimerec.model.table import Matrix
from anytimerec.training.allowance import Allowance
from anytimerec.training.purchases import MAX_ITEMS_PER_BUYER, Ints, Purchases

FOLDS = 3
DEPTH = 100  # of the lists that fits and decisions look at: ten places alone would give too noisy a verdict
MAX_USERS = 2_000  # of one fold
MIN_USERS = 50  # for any decision

MAX_LINES = 1_000_000  # a larger shop is validated on a sample of its buyers
_TRAINING_SHARE = 0.9
_END_SHARE = 0.9995  # so that a date in the far future does not keep the latest window open


class Plan(NamedTuple):
    """Fold k holds out the lines from `cuts[k + 1]` up to `cuts[k]`, and trains on earlier ones. Fold 0 is last."""

    stride: int  # between the buyers that take part
    by_time: bool  # otherwise each pair of a buyer and an item draws a lot, which stands in for its time
    cuts: list[int]

    @classmethod
    def of(cls, purchases: Purchases) -> "Plan":
        """Cut by time, unless the shop is undated or too few of its users come back."""
        timed = cls(len(purchases.items) // MAX_LINES + 1, True, [])._with_cuts(purchases)
        if all(len(Fold(purchases, timed, number).truth(False).users) >= MIN_USERS for number in (0, 1)):
            return timed
        return timed._replace(by_time=False)._with_cuts(purchases)

    def lines(self, purchases: Purchases) -> tuple[Purchases, NDArray[np.uint32]]:
        """The lines that take part, and each one's time or lot. Lots say nothing of trends, so they hide the times."""
        if self.stride > 1:
            purchases = purchases.of_buyers(np.arange(0, purchases.buyer_count, self.stride))
        if self.by_time:
            return purchases, purchases.times_s
        buyers = np.repeat(np.arange(purchases.buyer_count, dtype=np.uint32), np.diff(purchases.bounds))
        lots = buyers * np.uint32(0x9E3779B1) + purchases.items.view(np.uint32)
        for _ in range(2):
            lots = (lots ^ lots >> 16) * np.uint32(0x85EBCA6B)
        return replace(purchases, times_s=np.zeros_like(lots)), lots

    def _with_cuts(self, purchases: Purchases) -> "Plan":
        moments = self.lines(purchases)[1]
        sample = np.r_[0, moments[:: len(moments) // 100_000 + 1]]
        end, *starts = np.quantile(sample, [_END_SHARE, *_TRAINING_SHARE ** np.arange(1, FOLDS + 1)], method="lower")
        return self._replace(cuts=[int(end) + 1, *map(int, starts)])


class Truth(NamedTuple):
    users: Ints  # in a shuffled order, so that the first few are a fair sample
    bought: Matrix  # row r holds what `users[r]` went on to buy


class Fold:
    def __init__(self, purchases: Purchases, plan: Plan, number: int) -> None:
        lines, moments = plan.lines(purchases)
        earlier = moments < plan.cuts[number + 1]
        self.train, self._held_out = _only(lines, earlier), _only(lines, ~earlier & (moments < plan.cuts[number]))

    @cached_property
    def shelf(self) -> Shelf:
        return Shelf.open(self.train.incidence.popularity)

    def truth(self, repeats: bool) -> Truth:
        """Users who bought before and within the window. Without `repeats`, only items new to them count."""
        sizes = np.diff(self.train.bounds)
        returning = np.flatnonzero((sizes > 0) & (sizes <= MAX_ITEMS_PER_BUYER) & (np.diff(self._held_out.bounds) > 0))
        users = np.random.default_rng(0).permutation(returning)[: 2 * MAX_USERS]
        bought = self._held_out.of_buyers(users).pairs()
        if not repeats:
            bought = (bought > self.train.of_buyers(users).pairs()).astype(np.float32)
        kept = np.flatnonzero(np.diff(bought.indptr))[:MAX_USERS]
        return Truth(users[kept], bought[kept])

    def costs(self, users: Ints) -> Ints:
        """Of ranking for each user, in proportion."""
        return np.diff(self.train.bounds)[users] + DEPTH

    def ranked(self, scorer: Scorer, users: Ints, repeats: bool) -> Items:
        """Users × `DEPTH` items, padded with −1."""
        lists = np.full((len(users), DEPTH), -1, np.int32)
        for places, user in zip(lists, users.tolist(), strict=True):
            items = scorer.recommend(self.train.profile(user), self.shelf, DEPTH, include_purchased=repeats).items
            places[: len(items)] = items
        return lists

    def measure(self, scorers: Sequence[Scorer], repeats: bool, allowance: Allowance) -> list["Quality"]:
        """Measure every scorer on the same users: as many as the allowance lets it."""
        users, bought = self.truth(repeats)

        def ndcgs(chunk: slice) -> NDArray[np.float64]:
            lists = [self.ranked(scorer, users[chunk], repeats) for scorer in scorers]
            return np.array([[ranking_metrics(r[:, :n], bought[chunk]).ndcg for n in (10, DEPTH)] for r in lists])

        chunks = [np.zeros((len(scorers), 2, 0)), *allowance.run(self.costs(users), ndcgs)]
        return [Quality(*by_user) for by_user in np.concatenate(chunks, axis=2)]


class Quality(NamedTuple):
    """NDCG for each user."""

    top_ten: NDArray[np.float64]
    deep: NDArray[np.float64]

    def beats(self, rival: "Quality", standard_errors: float) -> bool:
        gains = self.deep - rival.deep
        return len(gains) >= MIN_USERS and bool(gains.mean() > standard_errors * gains.std() / np.sqrt(len(gains)))


def _only(purchases: Purchases, kept: NDArray[np.bool_]) -> Purchases:
    lines = np.flatnonzero(kept)
    times_s = purchases.times_s[lines]
    bounds = np.searchsorted(lines, purchases.bounds)
    return Purchases(bounds, purchases.items[lines], times_s, times_s, purchases.item_count)
