"""Combining local models' results at query time (Fan and Ning, section 3.3.1)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from anytimerec.algorithms.anchors import Weights
from anytimerec.jit import kernel

BORDA_LIST_LENGTH = 100


class LocalModels:
    """K local SLIM models. A query takes a history of any user or basket, and gives one score per item."""

    def __init__(self, weights: Sequence[Any], item_kernels: Sequence[Weights], user_gamma: float) -> None:
        """`weights[k]` is model k's W, and `item_kernels[k]` is each item's similarity to its anchor item."""
        stacked = sparse.vstack([sparse.csr_array(matrix) for matrix in weights], format="csr")
        self._rows = (stacked.indptr.astype(np.int64), np.asarray(stacked.indices, np.int32), stacked.data)
        self._item_kernels = np.stack(item_kernels, axis=1)
        self._user_gamma = user_gamma
        self.meet([[]] * len(weights))

    def meet(self, profiles: Sequence[ArrayLike]) -> None:
        """Take the items that each anchor user has now."""
        owned = [np.unique(np.asarray(profile, np.int32)) for profile in profiles]
        sizes = np.array([len(items) for items in owned])
        self._profiles = np.concatenate(owned), np.repeat(np.arange(len(owned)), sizes), sizes

    def weighted(self, history: ArrayLike) -> Weights:
        """Equation 2.4: the mean of the local scores, weighted by the user kernel times the item kernel."""
        owned = np.unique(np.asarray(history, np.int32))
        items, local = self._local_scores(owned)
        item_kernels, user_kernels = self._item_kernels[items], self._user_kernels(owned)
        # einsum keeps a query on one thread, where a matrix product could wake BLAS's pool.
        totals = np.einsum("ik,ik,k->i", local, item_kernels, user_kernels)
        return self._spread(items, totals / np.maximum(np.einsum("ik,k->i", item_kernels, user_kernels), 1e-30))

    def borda(self, history: ArrayLike) -> Weights:
        """Each model's list gives its first item 1 point, falling evenly to 0 past its end. The points are averaged.

        Equal scores share the better place. An owned item takes up no place, but gets the points of where it would be.
        """
        owned = np.unique(np.asarray(history, np.int32))
        items, local = self._local_scores(owned)
        lists = np.ascontiguousarray(local[~np.isin(items, owned, kind="table")].T)
        if lists.shape[1] > BORDA_LIST_LENGTH:
            lists.partition(-BORDA_LIST_LENGTH)
        return self._spread(items, _points(local, np.sort(lists[:, -BORDA_LIST_LENGTH:]), BORDA_LIST_LENGTH))

    def _local_scores(self, owned: NDArray[np.int32]) -> tuple[NDArray[np.int32], Weights]:
        items, models = self._item_kernels.shape
        return _local_scores(*self._rows, owned[(owned >= 0) & (owned < items)], items, models)

    def _user_kernels(self, owned: NDArray[np.int32]) -> Weights:
        """Equation 3.6 over its largest value, which cancels in equation 2.4 and keeps them from all underflowing."""
        items, anchors, sizes = self._profiles
        distances = sizes - 2 * np.bincount(anchors[np.isin(items, owned)], minlength=len(sizes))
        return np.asarray(np.exp(-self._user_gamma * (distances - distances.min())), np.float32)

    def _spread(self, items: NDArray[np.int32], values: Weights) -> Weights:
        scores = np.zeros(len(self._item_kernels), np.float32)
        scores[items] = values
        return scores


@kernel
def _local_scores(
    bounds: NDArray[np.int64], targets: NDArray[np.int32], weights: Weights, owned: Any, items: int, models: int
) -> tuple[NDArray[np.int32], Weights]:
    """The items that any model scores, and R(u, ·) Wᵏ for them, items × models. Other items cost nothing."""
    rows = np.zeros(items, np.uint32)  # counted from 1, so that 0 means not reached yet
    reached, scores, count = np.empty(items, np.int32), np.empty((items + 1, models), np.float32), 0
    for model in range(models):
        for row in model * items + owned:
            for entry in range(np.uint64(bounds[row]), np.uint64(bounds[row + 1])):
                target = np.uint32(targets[entry])
                if rows[target] == 0:
                    reached[count] = target
                    count += 1
                    rows[target] = count
                    scores[count] = 0
                scores[rows[target], model] += weights[entry]
    return reached[:count], scores[1 : count + 1]


@kernel
def _points(scores: Weights, lists: Weights, length: int) -> Weights:
    """Σₖ (length − items ahead in list k) / (length · K). Row k of `lists` holds list k's scores, ascending."""
    models, listed = lists.shape
    points = np.zeros(len(scores), np.float32)
    for item in range(len(scores)):
        for model in range(models):
            score = scores[item, model]
            if score > 0 and (listed < length or score >= lists[model, 0]):
                ahead = 0
                for place in range(listed):
                    ahead += lists[model, place] > score
                points[item] += length - ahead
    return points / np.float32(length * models)
