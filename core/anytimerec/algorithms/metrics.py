"""How good ranked lists are, given what each user went on to buy."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class RankingMetrics(NamedTuple):
    """One value per user in each field. Their means are the usual figures."""

    hit_rate: NDArray[np.float64]
    arhr: NDArray[np.float64]
    precision: NDArray[np.float64]
    recall: NDArray[np.float64]
    ndcg: NDArray[np.float64]


def ranking_metrics(ranked: NDArray[np.integer], truth: Any) -> RankingMetrics:
    """Score `ranked`, users × N item numbers with the best first and −1 as padding.

    Row u of the sparse matrix `truth` holds the items that user u bought. A short list still counts as N places.
    ARHR is the reciprocal rank of the first hit, which is Fan and Ning's equation 4.11 when one item is held out.
    NDCG has binary gains.
    """
    users, places = ranked.shape
    hit_users, hit_places = np.nonzero((ranked >= 0) & (ranked < truth.shape[1]))
    bought = truth.tocoo()
    hits = np.zeros(ranked.shape, bool)
    hits[hit_users, hit_places] = np.isin(
        hit_users * truth.shape[1] + ranked[hit_users, hit_places],
        bought.row.astype(np.int64) * truth.shape[1] + bought.col,
    )
    relevant = np.maximum(np.bincount(bought.row, minlength=users), 1)
    ranks = np.arange(1, places + 1)
    gains = 1 / np.log2(ranks + 1)
    return RankingMetrics(
        hit_rate=hits.max(axis=1).astype(np.float64),
        arhr=(hits / ranks).max(axis=1),
        precision=hits.sum(axis=1) / places,
        recall=hits.sum(axis=1) / relevant,
        ndcg=(hits * gains).sum(axis=1) / np.cumsum(gains)[np.minimum(relevant, places) - 1],
    )


def coverage(ranked: NDArray[np.integer], items: int) -> float:
    """The share of a catalogue of `items` items that appears in at least one list."""
    return len(np.unique(ranked[ranked >= 0])) / max(items, 1)
