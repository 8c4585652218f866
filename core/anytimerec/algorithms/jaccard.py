"""Each item's most similar items."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from anytimerec.algorithms.incidence import Incidence


class Jaccard:
    def __init__(self, incidence: Incidence, k: int) -> None:
        self.incidence, self.k = incidence, k
        self._by_item = incidence.matrix.T.tocsr()

    def rows(self, items: ArrayLike) -> "sparse.csr_array[np.float32]":
        """Row r holds the top k of items[r], best first, ties to the lower item number."""
        items = np.asarray(items, np.int64)
        popularity = self.incidence.popularity
        common = self._by_item[items] @ self.incidence.matrix
        indptr, indices, data = [0], [np.empty(0, np.int32)], [np.empty(0, np.float32)]
        for row, item in enumerate(items):
            span = slice(common.indptr[row], common.indptr[row + 1])
            others = common.indices[span] != item
            neighbors, counts = common.indices[span][others], common.data[span][others]
            scores = (counts / (popularity[item] + popularity[neighbors] - counts)).astype(np.float32)
            best = np.lexsort((neighbors, -scores))[: self.k]
            indptr.append(indptr[-1] + len(best))
            indices.append(neighbors[best])
            data.append(scores[best])
        arrays = (np.concatenate(data), np.concatenate(indices), np.array(indptr, np.int32))
        return sparse.csr_array(arrays, shape=(len(items), len(popularity)))


def jaccard_neighbors(matrix: Any, k: int = 100, threads: int = 1) -> "sparse.csr_array[np.float32]":
    incidence = Incidence.of(matrix)
    return Jaccard(incidence, k).rows(np.arange(incidence.shape[1]))
