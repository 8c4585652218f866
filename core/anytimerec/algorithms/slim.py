"""SLIM (Ning and Karypis, 2011)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from anytimerec.algorithms.arrays import Lists, Matrix, Rows, checked_numbers, rows_of
from anytimerec.algorithms.columns import solve_columns
from anytimerec.algorithms.descent import Workspace
from anytimerec.algorithms.gram import Gram, Head
from anytimerec.algorithms.incidence import Incidence
from anytimerec.algorithms.jaccard import Jaccard
from anytimerec.algorithms.parallel import all_rows

P = np.array([160, 3e-5, 0.03, 1000, 256, 64, 1])


class Slim:
    def __init__(
        self,
        incidence: Incidence,
        l2: float,
        l1: float,
        user_weights: ArrayLike | None = None,
        item_weights: ArrayLike | None = None,
    ) -> None:
        self.l2, self.l1 = np.float32(l2), np.float32(l1)
        self.gram = Gram.of(incidence, None if user_weights is None else np.asarray(user_weights, np.float32) ** 2)
        self.head = Head.of(incidence)
        self.scale = np.ones(incidence.shape[1], "f4") if item_weights is None else np.array(item_weights, "f4")

    def columns(self, items: ArrayLike, candidates: Any = None, start: Any = None) -> Rows:
        n = len(self.scale)
        items = checked_numbers("items", items, n)
        none = sparse.csr_array((len(items), n), dtype="f4")
        start = none if start is None else start
        room = np.minimum(self.gram.cost[items], n).sum() if candidates is None else candidates.nnz
        out = np.zeros(len(items) + 1, "i8"), np.empty(room, "u4"), np.empty(room, "f4")
        listed = Lists.of(none if candidates is None else candidates).unsigned()
        space = Workspace.of(self.gram, self.head, n)
        warm = Lists.of(start).unsigned(), np.array(start.data, "f4")
        solve_columns(
            self.gram, self.head, space, self.l2, self.l1, self.scale, items, candidates is None, listed, *warm, P, *out
        )
        return rows_of(*out, n)


def fit_slim(matrix: Matrix, l2: float = 100, l1: float = 1, neighbors: int | None = None, threads: int = 1) -> Rows:
    incidence = Incidence.of(matrix)
    slim, jaccard = Slim(incidence, l2, l1), None if neighbors is None else Jaccard(incidence, neighbors)
    return all_rows(
        lambda i: slim.columns(i, jaccard.rows(i) if jaccard else None), incidence.shape[1], threads
    ).T.tocsr()
