"""Three ways to spend a budget that is too small to keep up, on the second half of a shop's orders, replayed.

After each batch of lines, every policy gets the same CPU. Its lists for the buyers of the next batch are then compared
with those of a model that is fully up to date, and with what they really bought.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import sparse

from anytimerec.algorithms.metrics import ranking_metrics
from anytimerec.builder.rehearsal import rehearse
from anytimerec.evaluation.synthetic import Shop, generate
from anytimerec.model.model import Model
from anytimerec.model.ranking import Shelf
from anytimerec.model.scorer import Scorer
from anytimerec.model.settings import Settings
from anytimerec.training.advance import advance
from anytimerec.training.allowance import Allowance
from anytimerec.training.methods import LADDERS
from anytimerec.training.purchases import Ints, Purchases
from anytimerec.training.rows import RowStage
from benchmarks.building import shop_named
from benchmarks.harness import print_table, timed

BATCHES, MAX_USERS = 40, 500
BUDGET = 0.1  # for each batch, as a share of a full build of the first half
PLENTY_S = 3_600
SETTINGS, LADDER = Settings.of("slim", {}), LADDERS["slim"]


def oldest_first(stage: RowStage) -> Ints:
    items = np.flatnonzero(stage.due())
    return items[np.argsort(-stage.waited[items], kind="stable")]


class Incremental:
    def __init__(self, model: Model, ladder=LADDER) -> None:
        self.model, self.ladder, self.credit_s, self.spent_s = model, ladder, 0.0, 0.0
        self.changed, self.overhead_s = np.zeros(0, np.int64), 0.0

    def take(self, purchases: Purchases, changed: Ints, cpu_s: float) -> None:
        self.credit_s += cpu_s
        self.model, used_s = timed(lambda: self.build(purchases, changed))
        self.credit_s, self.spent_s = self.credit_s - used_s, self.spent_s + used_s

    def build(self, purchases: Purchases, changed: Ints) -> Model:
        """Save up until a slice is worth its overhead, by the rule of `pacing.worthwhile_slice_us`."""
        self.changed = np.union1d(self.changed, changed)
        if self.credit_s < max(6 * self.overhead_s, 0.08):
            return self.model
        progress = advance(self.model, purchases, self.ladder, Allowance.of(self.credit_s), self.changed)
        self.changed, self.overhead_s = changed[:0], sum(progress.cpu_s.values()) - progress.work_s
        return progress.model


class Periodic(Incremental):
    """Rebuilds as soon as it has saved what the last rebuild cost, and may overdraw to finish."""

    def __init__(self, model: Model, cost_s: float) -> None:
        super().__init__(model)
        self.cost_s = cost_s

    def build(self, purchases: Purchases, changed: Ints) -> Model:
        if self.credit_s >= self.cost_s:
            self.model, self.cost_s = full_build(purchases)
        return self.model


def full_build(purchases: Purchases) -> tuple[Model, float]:
    return timed(lambda: advance(Model(SETTINGS), purchases, LADDER, Allowance.of(PLENTY_S)).model)


def lists(model: Model, purchases: Purchases, users: Ints) -> Ints:
    scorer, shelf, ranked = Scorer(model), Shelf.open(purchases.incidence.popularity), np.full((len(users), 10), -1)
    for row, user in zip(ranked, users, strict=True):
        items = scorer.recommend(purchases.profile(user), shelf, 10).items
        row[: len(items)] = items
    return ranked


def replay(name: str, shop: Shop) -> Iterator[tuple[object, ...]]:
    numbers = np.argsort(np.argsort(np.unique(shop.items, return_index=True)[1]))  # by first sale, as the store's are
    items = numbers[np.unique(shop.items, return_inverse=True)[1]]

    def until(end: int) -> Purchases:
        return Purchases.of(shop.users[:end], items[:end], shop.times_ms[:end] // 1000, shape(shop, items[:end]))

    cuts = np.linspace(len(shop) // 2, len(shop), BATCHES + 2).astype(int)
    first, cost_s = full_build(until(cuts[0]))
    fifo = [type(stage.__name__, (stage,), {"queue": oldest_first}) for stage in LADDER]
    policies = {"Priority": Incremental(first), "First in, first out": Incremental(first, fifo)}
    policies |= {"Periodic full rebuilds": Periodic(first, cost_s), "Unlimited": (fresh := Incremental(first))}
    agreement, ndcg = {policy: [] for policy in policies}, {policy: [] for policy in policies}
    for (start, now), end in zip(pairwise(cuts), cuts[2:], strict=False):
        purchases = until(now)
        owned = purchases.pairs()
        owned.resize(shape(shop, items))
        coming = sparse.csr_array((np.ones(end - now), (shop.users[now:end], items[now:end])), owned.shape) > 0
        truth = sparse.csr_array(coming > owned)
        users = np.flatnonzero(np.diff(truth.indptr) * np.diff(owned.indptr))[:MAX_USERS]
        purchases.incidence.cost  # noqa: B018  # made once, and charged to no policy
        for policy in policies.values():
            policy.take(purchases, np.unique(shop.users[start:now]), PLENTY_S if policy is fresh else BUDGET * cost_s)
        ranked = {label: lists(policy.model, purchases, users) for label, policy in policies.items()}
        for label, ours in ranked.items():
            agreement[label].extend((ours[:, :, None] == ranked["Unlimited"][:, None]).any(axis=1).mean(axis=1))
            ndcg[label].extend(ranking_metrics(ours, truth[users]).ndcg)
    for label, policy in policies.items():
        yield name, label, policy.spent_s, np.mean(agreement[label]), np.mean(ndcg[label])


def shape(shop: Shop, items: Ints) -> tuple[int, int]:
    return shop.user_count, int(items.max()) + 1


if __name__ == "__main__":
    rehearse()
    header = ["Data", "Policy", "CPU-seconds", "Share of the up-to-date top 10", "NDCG@10"]
    shops = [*map(shop_named, ("online-retail", "amazon-beauty", "ta-feng"))]
    shops.append(("generated, 1.5 million lines", generate(1_500_000, 150_000, 30_000)))
    print_table("A budget too small to keep up", header, (row for shop in shops for row in replay(*shop)))
