"""The one scorer: serving, evaluation and the builder's validation all rank through it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from anytimerec.jit import kernel
from anytimerec.model.blend import Choices, Traits, freshness, power
from anytimerec.model.ensemble import Ensemble
from anytimerec.model.history import Eras, Profile, Times, weigh
from anytimerec.model.model import JACCARD, TOGETHER, TRENDING, Model
from anytimerec.model.ranking import NO_ITEMS, NO_SCORES, Floats, Items, Prior, Ranking, Shelf, rank_rows, ranked_by
from anytimerec.model.table import Matrix
from anytimerec.model.weights import blended_weights, plain_weights, scaled_rows

MAX_REASONS = 3

_NOTHING, _NO_PRIOR = (NO_ITEMS, NO_SCORES), Prior()


class Scorer:
    """Safe to share between threads. Making one takes time in proportion to the model; a query does not."""

    def __init__(self, model: Model) -> None:
        self.model, self._ensemble = model, Ensemble.of(model)
        self.anchors = self._ensemble.anchors if self._ensemble else []  # buyers whose profiles `meet_anchors` needs
        self._eras, self._traits, self._blend = Eras.stored_in(model), Traits.of(model), Choices.of(model).blend
        self._trending = Prior.of(model.arrays.get(TRENDING, NO_SCORES))
        self._blends = model.settings.method == "auto"
        if self._blends:
            blend = self._blend
            by_era = np.exp(blend["steady"]) + np.exp(blend["recent"]) * freshness(self._eras)
            self._weighing = self._eras.ends_s, by_era.astype(np.float32), float(blend["damping"][0])
            self._weights = blended_weights(model, self._traits.lifts(blend))
            self._prior = Prior.of(self._traits.prior(blend))
        else:
            self._weighing = self._eras.ends_s, np.ones_like(self._eras.ages), 0.0
            self._weights = plain_weights(model)
            self._prior = self._trending if model.settings.method == "trending" else _NO_PRIOR
        self._arguments = *self._weighing, *self._weights, *self._prior

    def meet_anchors(self, profiles: Sequence[Profile]) -> None:
        """Take the profiles of `anchors`, which no model file holds. An erased anchor's profile is empty."""
        if self._ensemble:
            self._ensemble.meet([profile.items for profile in profiles])

    def recommend(
        self, profile: Profile, shelf: Shelf, limit: int, basket: Items = NO_ITEMS, include_purchased: bool = False
    ) -> Ranking:
        """Rank what to buy next. The basket counts as bought just now, and is never itself recommended."""
        if not (include_purchased or self._ensemble):
            arguments = *profile, basket, *self._arguments, *shelf
            return ranked_by(_recommend, arguments, max(self.model.item_count, len(shelf.boosts)), limit)
        known, amounts = weigh(profile.items, profile.times_s, basket, *self._weighing)
        excluded = basket if include_purchased else known
        if self._ensemble:
            scores = self._ensemble.scores(known)
            items = np.flatnonzero(scores).astype(np.int32)
            return self._rank(shelf, limit, (items, scores[items]), excluded)
        repeats = self._repeats(profile) if self._blends else _NOTHING
        return self._rank(shelf, limit, repeats, excluded, self._prior, (known, amounts))

    def similar(self, items: Items, shelf: Shelf, limit: int) -> Ranking:
        return self._near(JACCARD, items, shelf, limit)

    def together(self, items: Items, shelf: Shelf, limit: int) -> Ranking:
        return self._near(TOGETHER, items, shelf, limit)

    def buy_again(self, profile: Profile, shelf: Shelf, limit: int) -> Ranking:
        """Rank the profile's own items, and no others."""
        return self._rank(shelf._replace(popularity=NO_SCORES), limit, self._repeats(profile))

    def bestsellers(self, shelf: Shelf, limit: int, trending: bool = False) -> Ranking:
        return self._rank(shelf, limit, prior=self._trending if trending else _NO_PRIOR)

    def explain_recommend(self, profile: Profile, ranked: Items, basket: Items = NO_ITEMS) -> list[list[int]]:
        """For each ranked item, name the items of the profile and the basket that added most to its score."""
        known, amounts = weigh(profile.items, profile.times_s, basket, *self._weighing)
        parts = _parts(self._rows(known, amounts), ranked)
        if self._blends:  # a repeat purchase is a reason for itself
            owned, repeats = self._repeats(profile)
            parts[: len(owned)] += repeats[:, None] * (owned[:, None] == ranked)
        return _largest(known, parts)

    def explain_near(self, table: str, items: Items, ranked: Items) -> list[list[int]]:
        """Do the same for `similar`, whose table is JACCARD, and for `together`, whose table is TOGETHER."""
        return _largest(items, _parts(self.model.table(table).take(items, self.model.item_count), ranked))

    def _near(self, table: str, items: Items, shelf: Shelf, limit: int) -> Ranking:
        rows = self.model.table(table).take(items, self.model.item_count)
        return self._rank(shelf, limit, (rows.indices, rows.data), items)

    def _rank(
        self,
        shelf: Shelf,
        limit: int,
        scored: tuple[Items, Floats] = _NOTHING,
        excluded: Items = NO_ITEMS,
        prior: Prior = _NO_PRIOR,
        history: tuple[Items, Floats] = _NOTHING,
    ) -> Ranking:
        item_count = max(self.model.item_count, len(shelf.boosts), int(scored[0].max(initial=0)) + 1)
        return ranked_by(rank_rows, (*self._weights, *history, *scored, excluded, *prior, *shelf), item_count, limit)

    def _rows(self, known: Items, amounts: Floats) -> Matrix:
        """Row r holds what `known[r]` adds to each item's score."""
        count = self.model.item_count
        rows = self._weights.pick(self._weights, np.where(known < count, known, -1))
        return scaled_rows(rows.matrix(count), amounts)

    def _repeats(self, profile: Profile) -> tuple[Items, Floats]:
        owned, traits = self._traits.of_owned(profile, self._eras)
        return owned, power(traits, self._blend["again"])


def _parts(rows: Matrix, ranked: Items) -> Floats:
    parts, known = np.zeros((rows.shape[0], len(ranked)), np.float32), ranked < rows.shape[1]
    parts[:, known] = rows[:, ranked[known]].toarray()
    return parts


def _largest(sources: Items, parts: Floats) -> list[list[int]]:
    best = np.argsort(-parts, axis=0, kind="stable")[:MAX_REASONS]
    return [[int(sources[s]) for s in best[:, r] if parts[s, r] > 0] for r in range(parts.shape[1])]


@kernel
def _recommend(
    items: Items,
    times_s: Times,
    basket: Items,
    ends_s: Times,
    by_era: Floats,
    damping: float,
    bounds: NDArray[np.int64],
    targets: Items,
    weights: Floats,
    prior: Floats,
    prior_order: Items,
    popularity: Floats,
    boosts: Floats,
    groups: Items,
    scores: Floats,
    limit: int,
) -> tuple[Items, Floats, NDArray[np.bool_]]:
    """The usual query in one call, so that it gives up the GIL once."""
    known, amounts = weigh(items, times_s, basket, ends_s, by_era, damping)
    query = bounds, targets, weights, known, amounts, known[:0], amounts[:0], known
    return rank_rows(*query, prior, prior_order, popularity, boosts, groups, scores, limit)
