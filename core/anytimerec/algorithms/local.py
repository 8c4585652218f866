"""Ensembles of local SLIM models (Fan and Ning, "Local Sparse Linear Model Ensemble for Top-N Recommendation")."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy import sparse

from anytimerec.algorithms.aggregation import LocalModels
from anytimerec.algorithms.anchors import Anchor, KernelSelector, PopularitySelector, Selector, draw_anchors
from anytimerec.algorithms.incidence import Incidence
from anytimerec.algorithms.jaccard import Jaccard
from anytimerec.algorithms.slim import Slim

MAX_WEIGHTS = 8_000_000  # of a whole ensemble, which bounds both its memory and the time of a query


def fit_lsme(
    matrix: Any,
    local_models: int = 20,
    alpha: float = 40,
    l2: float = 30,
    l1: float = 1,
    neighbors: int | None = 200,
    seed: int = 0,
    threads: int = 1,
) -> "sparse.csr_array[np.float32]":
    """LSME on a users × items matrix, with training data chosen by popularity. Scores are `matrix @ W`."""
    incidence = Incidence.of(matrix)
    anchors = _anchors(incidence, local_models, seed)
    return combine(_fit(incidence, anchors, PopularitySelector(incidence, alpha), l2, l1, neighbors, threads))


def fit_mra(
    matrix: Any,
    local_models: int = 20,
    gamma: float | None = None,
    l2: float = 50,
    l1: float = 0.5,
    neighbors: int | None = 100,
    seed: int = 0,
    threads: int = 1,
) -> LocalModels:
    """Local models with training data chosen by kernel. Score a history with their `borda` or `weighted`."""
    incidence = Incidence.of(matrix)
    anchors, kernels = _anchors(incidence, local_models, seed), KernelSelector(incidence, gamma)
    weights = _fit(incidence, anchors, kernels, l2, l1, neighbors, threads)
    models = LocalModels(weights, [kernels.items(anchor) for anchor in anchors], kernels.user_gamma)
    bounds, items = incidence.by_user
    models.meet([items[bounds[user] : bounds[user + 1]] for user, _ in anchors])
    return models


def combine(weights: Sequence["sparse.csr_array[np.float32]"]) -> "sparse.csr_array[np.float32]":
    """Equation 3.9: each weight is its mean over the models in which it is not zero."""
    # The imaginary part counts the models, so that the sums and the counts line up entry by entry.
    counted = [sparse.csr_array((w.data + np.complex64(1j), w.indices, w.indptr), w.shape) for w in weights]
    total = sum(counted[1:], counted[0])
    return sparse.csr_array((total.data.real / total.data.imag, total.indices, total.indptr), total.shape, copy=True)


def largest(weights: "sparse.csr_array[np.float32]", count: int) -> "sparse.csr_array[np.float32]":
    """Drop the smallest weights, so that at most `count` remain."""
    if weights.nnz <= count:
        return weights
    kept = weights.copy()
    kept.data[np.argpartition(kept.data, -count)[:-count]] = 0
    kept.eliminate_zeros()
    return kept


def _anchors(incidence: Incidence, local_models: int, seed: int) -> list[Anchor]:
    if local_models < 1 or not incidence.popularity.any():
        raise ValueError("an ensemble needs at least one local model, and one purchase to anchor it")
    return draw_anchors(incidence, local_models, seed)


def _fit(
    incidence: Incidence,
    anchors: list[Anchor],
    selector: Selector,
    l2: float,
    l1: float,
    neighbors: int | None,
    threads: int,
) -> list["sparse.csr_array[np.float32]"]:
    items = np.arange(incidence.shape[1])
    candidates = None if neighbors is None else Jaccard(incidence, neighbors).rows(items)

    def fit(anchor: Anchor) -> "sparse.csr_array[np.float32]":
        slim = Slim(incidence, l2, l1, selector.users(anchor), selector.items(anchor))
        return largest(slim.columns(items, candidates), MAX_WEIGHTS // len(anchors)).T.tocsr()

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(fit, anchors))
