"""SLIM (Ning and Karypis, 2011)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from anytimerec.algorithms.incidence import Incidence
from anytimerec.algorithms.jaccard import Jaccard
from anytimerec.jit import kernel


class Slim:
    def __init__(
        self,
        incidence: Incidence,
        l2: float,
        l1: float,
        user_weights: ArrayLike | None = None,
        item_weights: ArrayLike | None = None,
    ) -> None:
        self.l2, self.l1 = float(l2), float(l1)
        matrix = incidence.matrix
        if user_weights is not None:
            matrix = sparse.diags_array(np.asarray(user_weights, np.float32)) @ matrix
        if item_weights is not None:
            matrix = matrix @ sparse.diags_array(np.asarray(item_weights, np.float32))
        self._gram = (matrix.T @ matrix).tocsr()
        self._diagonal = self._gram.diagonal()

    def columns(self, items: ArrayLike, candidates: Any = None, start: Any = None) -> "sparse.csr_array[np.float32]":
        """Row r holds column items[r] of W."""
        items = np.asarray(items, np.int64)
        gram, size = self._gram, len(self._diagonal)
        indptr, indices, data = [0], [np.empty(0, np.int32)], [np.empty(0, np.float32)]
        for row, item in enumerate(items):
            target = np.zeros(size, np.float32)
            span = slice(gram.indptr[item], gram.indptr[item + 1])
            target[gram.indices[span]] = gram.data[span]
            target[item] = 0
            chosen = np.flatnonzero(target > self.l1)
            if candidates is not None:
                chosen = np.intersect1d(chosen, candidates.indices[candidates.indptr[row] : candidates.indptr[row + 1]])
            weights = _descend(gram.indptr, gram.indices, gram.data, self._diagonal, target, chosen, self.l2, self.l1)
            kept = np.flatnonzero(weights)
            indptr.append(indptr[-1] + len(kept))
            indices.append(chosen[kept].astype(np.int32))
            data.append(weights[kept])
        arrays = (np.concatenate(data), np.concatenate(indices), np.array(indptr, np.int32))
        return sparse.csr_array(arrays, shape=(len(items), size))


@kernel
def _descend(indptr: Any, indices: Any, data: Any, diagonal: Any, slope: Any, chosen: Any, l2: float, l1: float) -> Any:
    weights = np.zeros(len(chosen), np.float32)
    for _ in range(200):
        gain = total = 0.0
        for at, item in enumerate(chosen):
            weight = max(0.0, (slope[item] + diagonal[item] * weights[at] - l1) / (diagonal[item] + l2))
            step = weight - weights[at]
            if step != 0:
                weights[at] = weight
                gain += step * step * (diagonal[item] + l2)
                for entry in range(indptr[item], indptr[item + 1]):
                    slope[indices[entry]] -= step * data[entry]
            total += weight * weight * (diagonal[item] + l2)
        if gain <= 1e-5 * total:
            break
    return weights


def fit_slim(
    matrix: Any, l2: float = 100, l1: float = 1, neighbors: int | None = None, threads: int = 1
) -> "sparse.csr_array[np.float32]":
    incidence = Incidence.of(matrix)
    items = np.arange(incidence.shape[1])
    candidates = None if neighbors is None else Jaccard(incidence, neighbors).rows(items)
    return Slim(incidence, l2, l1).columns(items, candidates).T.tocsr()
