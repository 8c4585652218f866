"""Each item's most similar items, by the Jaccard index of their buyers (Ben-Shimon's anytime top-N model)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from anytimerec.algorithms.arrays import Floats, Matrix, Numbers, Rows, checked_count, checked_numbers, rows_of
from anytimerec.algorithms.gram import Gram, Tally, add_row
from anytimerec.algorithms.incidence import Incidence
from anytimerec.algorithms.intrinsics import subroutine
from anytimerec.algorithms.parallel import all_rows
from anytimerec.algorithms.selection import write_best
from anytimerec.jit import kernel


class Jaccard:
    """The exact top `k` neighbors of any items, by J(i, j) = |buyers of both| / |buyers of either|.

    Calls are independent of each other, and threads can make them at the same time.
    """

    def __init__(self, incidence: Incidence, k: int) -> None:
        self.incidence = incidence
        self.k = checked_count("k", k)
        self._gram = Gram.of(incidence)
        self._longest_rows = np.minimum(incidence.cost - incidence.popularity, min(self.k, incidence.shape[1]))

    def rows(self, items: ArrayLike) -> Rows:
        """Row r holds the neighbors of `items[r]`, stored best first, with ties to the lower item number.

        An item is not its own neighbor, and neither is an item with which it shares no buyer.
        """
        n_items = self.incidence.shape[1]
        asked = checked_numbers("items", items, n_items)
        room = self._longest_rows[asked].sum()
        neighbors, similarities = np.empty(room, np.uint32), np.empty(room, np.float32)
        indptr = _rows(self._gram, Tally.of(n_items), asked, min(self.k, n_items), neighbors, similarities)
        return rows_of(indptr, neighbors, similarities, n_items)


def jaccard_neighbors(matrix: Matrix, k: int = 100, threads: int = 1) -> Rows:
    """An items × items matrix whose row i holds the exact top `k` Jaccard neighbors of item i, stored best first.

    `matrix` is a SciPy sparse users × items matrix, in which entries above zero count as 1.
    """
    incidence = Incidence.of(matrix)
    return all_rows(Jaccard(incidence, k).rows, incidence.shape[1], threads)


# Numba's disk cache does not notice a changed subroutine in another file: touch this one after editing one.
@kernel
def _rows(gram: Gram, tally: Tally, items: Numbers, k: int, neighbors: Numbers, best: Floats) -> NDArray[np.int64]:
    scores, keys = np.empty_like(tally.totals), np.empty(len(tally.touched), np.int64)
    indptr = np.zeros(len(items) + 1, np.int64)
    for row, item in enumerate(items):
        start, size = indptr[row], add_row(gram, item, tally)
        _score(gram.diagonal, item, tally, scores[:size])
        found = (
            write_best(tally.touched, scores[:size], keys, neighbors[start : start + k], best[start:]) if size else 0
        )
        indptr[row + 1] = start + found
    return indptr


@subroutine
def _score(popularity: Floats, item: int, tally: Tally, scores: Floats) -> None:
    """J(i, j) = G[i, j] / (G[i, i] + G[j, j] − G[i, j]) for the touched items j, whose totals it clears."""
    (common, touched), own = tally, popularity[item]
    if len(scores) == len(common):  # every item in order: the same loop, but it vectorizes
        for other in range(len(scores)):
            scores[other] = common[other] / (own + popularity[other] - common[other])
            common[other] = 0
    else:
        for at in range(len(scores)):
            other = touched[at]
            scores[at] = common[other] / (own + popularity[other] - common[other])
            common[other] = 0
