"""The one scorer: serving, evaluation and the builder's validation all rank through it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from anytimerec.jit import kernel
from anytimerec.model.ensemble import Ensemble
from anytimerec.model.model import JACCARD, SLIM, TOGETHER, TRENDING, Model
from anytimerec.model.ranking import Floats, Items, Ranking, Shelf, rank
from anytimerec.model.table import Matrix, Rows

MAX_REASONS = 3

_NO_SCORES = np.zeros(0, np.float32)
_NO_ITEMS = np.zeros(0, np.int32)


class Profile(NamedTuple):
    """One buyer's purchase lines for the items that they own, sorted by item. It may hold items new to the model."""

    items: Items
    times_s: NDArray[np.uint32]  # 0 for an undated line


class Scorer:
    """Safe to share between threads. Making one takes time in proportion to the model; a query does not."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._ensemble = Ensemble.of(model)
        self.anchors = self._ensemble.anchors if self._ensemble else []  # buyers whose profiles `meet_anchors` needs
        self._weights = Rows.of(_weights(model))
        self._trending = model.arrays.get(TRENDING, _NO_SCORES)
        self._prior = self._trending if model.settings.method == "trending" else _NO_SCORES

    def meet_anchors(self, profiles: Sequence[Profile]) -> None:
        """Take the profiles of `anchors`, which no model file holds. An erased anchor's profile is empty."""
        if self._ensemble:
            self._ensemble.meet([profile.items for profile in profiles])

    def recommend(
        self, profile: Profile, shelf: Shelf, limit: int, basket: Items = _NO_ITEMS, include_purchased: bool = False
    ) -> Ranking:
        """Rank what to buy next. The basket counts as bought just now, and is never itself recommended."""
        known = np.union1d(profile.items, basket)
        scores = self._ensemble.scores(known) if self._ensemble else _add_rows(*self._weights, known)
        return rank(scores, self._prior, basket if include_purchased else known, shelf, limit)

    def similar(self, items: Items, shelf: Shelf, limit: int) -> Ranking:
        return self._near(JACCARD, items, shelf, limit)

    def together(self, items: Items, shelf: Shelf, limit: int) -> Ranking:
        return self._near(TOGETHER, items, shelf, limit)

    def buy_again(self, profile: Profile, shelf: Shelf, limit: int) -> Ranking:
        """Rank the profile's own items, and no others."""
        counts = np.bincount(profile.items).astype(np.float32)
        return rank(counts, _NO_SCORES, _NO_ITEMS, shelf._replace(popularity=np.zeros_like(shelf.popularity)), limit)

    def bestsellers(self, shelf: Shelf, limit: int, trending: bool = False) -> Ranking:
        return rank(_NO_SCORES, self._trending if trending else _NO_SCORES, _NO_ITEMS, shelf, limit)

    def explain_recommend(self, profile: Profile, ranked: Items, basket: Items = _NO_ITEMS) -> list[list[int]]:
        """For each ranked item, name the items of the profile and the basket that added most to its score."""
        known = np.union1d(profile.items, basket)
        known = known[known < self.model.item_count]
        return _largest(known, self._weights.matrix(self.model.item_count)[known], ranked)

    def explain_near(self, table: str, items: Items, ranked: Items) -> list[list[int]]:
        """Do the same for `similar`, whose table is JACCARD, and for `together`, whose table is TOGETHER."""
        return _largest(items, self.model.table(table).take(items, self.model.item_count), ranked)

    def _near(self, table: str, items: Items, shelf: Shelf, limit: int) -> Ranking:
        rows = self.model.table(table).take(items, self.model.item_count)
        scores = np.bincount(rows.indices, rows.data).astype(np.float32)
        return rank(scores, _NO_SCORES, items, shelf, limit)


def _weights(model: Model) -> Matrix:
    """Row i holds what owning item i adds to each item's score."""
    neighbors = model.table(JACCARD).whole(model.item_count)
    if model.settings.method.startswith("jaccard") or not model.item_count:
        return neighbors
    # Until its turn comes, a SLIM column is its item's Jaccard row, scaled to predict as many buyers as SLIM would.
    slim = model.table(SLIM)
    popularity = model.arrays.get("popularity", np.zeros(model.item_count)).astype(np.float32)
    predicted = popularity * popularity / (popularity + model.settings.l2 + 1)
    scale = ~slim.built(model.item_count) * predicted / np.maximum(neighbors @ popularity, 1e-9)
    return sparse.csr_array((slim.whole(model.item_count) + sparse.diags_array(scale) @ neighbors).T)


def _largest(sources: Items, rows: Matrix, ranked: Items) -> list[list[int]]:
    parts = np.zeros((len(sources), len(ranked)), np.float32)
    known = ranked < rows.shape[1]
    parts[:, known] = rows[:, ranked[known]].toarray()
    best = np.argsort(-parts, axis=0, kind="stable")[:MAX_REASONS]
    return [[int(sources[s]) for s in best[:, r] if parts[s, r] > 0] for r in range(len(ranked))]


@kernel
def _add_rows(bounds: NDArray[np.int64], targets: Items, weights: Floats, items: Items) -> Floats:
    scores = np.zeros(len(bounds) - 1, np.float32)
    for item in items:
        if item < len(scores):
            for entry in range(bounds[item], bounds[item + 1]):
                scores[targets[entry]] += weights[entry]
    return scores
