"""SLIM, the sparse linear method (Ning and Karypis, 2011), as equation 2.2 of Fan and Ning states it:

minimize  ½‖R − RW‖² + (l2 / 2)·‖W‖² + l1·‖W‖₁   subject to  W ≥ 0 and diag(W) = 0
"""

import math
import threading
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from anytimerec.algorithms.arrays import (
    Floats,
    Lists,
    Matrix,
    Rows,
    checked_count,
    checked_csr,
    checked_numbers,
    rows_of,
)
from anytimerec.algorithms.columns import Objective, Request, solve_columns
from anytimerec.algorithms.descent import Workspace
from anytimerec.algorithms.gram import Gram, Head
from anytimerec.algorithms.incidence import Incidence
from anytimerec.algorithms.jaccard import Jaccard
from anytimerec.algorithms.parallel import all_rows

# A shop whose whole cost is below this takes milliseconds, so it may as well be solved to the precision of floats.
_SMALL_COST, _SMALL_TOLERANCE = 1_000_000, 1e-9

# Between these bounds, no product of the weights and penalties overflows a 32-bit float.
_MIN_WEIGHT, _MAX_WEIGHT, _MAX_PENALTY = 1e-9, 1e6, 1e18

_MAX_ROOM = 2**28  # weights for which one call may have to set address space aside


class Slim:
    """Any columns of W for R = diag(user_weights) · incidence · diag(item_weights).

    Threads can make calls at the same time. Calls share the popular rows of RᵀR, so keep one object for many calls.
    """

    def __init__(
        self,
        incidence: Incidence,
        l2: float,
        l1: float,
        user_weights: ArrayLike | None = None,
        item_weights: ArrayLike | None = None,
    ) -> None:
        n_users, self._n_items = incidence.shape
        scale = _checked_weights("item_weights", item_weights, self._n_items)
        mass = None if user_weights is None else _checked_weights("user_weights", user_weights, n_users) ** 2
        penalties = _checked_penalty("l2", l2), _checked_penalty("l1", l1)
        self._gram, self._head = Gram.of(incidence, mass), Head.of(incidence)
        self._objective = Objective(*penalties, scale, _tolerance(self._gram, float(l2)))
        self._thread = threading.local()

    def columns(self, items: ArrayLike, candidates: "Matrix | None" = None, start: "Matrix | None" = None) -> Rows:
        """Row r holds column `items[r]` of W, in no particular order.

        It uses only the items stored in row r of `candidates`, or any item if that is None.
        Row r of `start` holds weights to start from, such as the column before the data changed.
        """
        asked = checked_numbers("items", items, self._n_items)
        listed, _ = self._checked_rows("candidates", candidates, len(asked))
        request = Request(asked, candidates is None, listed, *self._checked_rows("start", start, len(asked)))
        room = np.minimum(self._gram.cost[asked], self._n_items).sum() if request.exact else len(listed.indices)
        others, weights = np.empty(room, np.uint32), np.empty(room, np.float32)
        if not hasattr(self._thread, "space"):
            self._thread.space = Workspace.of(self._gram, self._head)
        indptr = solve_columns(self._gram, self._head, self._thread.space, self._objective, request, others, weights)
        return rows_of(indptr, others, weights, self._n_items)

    def _checked_rows(self, name: str, matrix: "Matrix | None", count: int) -> tuple[Lists, Floats]:
        if matrix is None:
            return Lists(np.zeros(count + 1, np.uint32), np.empty(0, np.uint32)), np.empty(0, np.float32)
        rows = checked_csr(name, matrix)
        if rows.shape != (count, self._n_items):
            raise ValueError(f"{name} must have the shape {(count, self._n_items)}, not {rows.shape}")
        return Lists.of(rows).unsigned(), np.require(rows.data, np.float32, ["C", "W"])


def fit_slim(matrix: Matrix, l2: float = 100, l1: float = 1, neighbors: int | None = None, threads: int = 1) -> Rows:
    """The items × items matrix W, with which the scores are `matrix @ W`.

    `matrix` is a SciPy sparse users × items matrix, in which entries above zero count as 1.
    Each column may use only its item's top `neighbors` by Jaccard similarity. None means any item, which is exact SLIM.
    """
    incidence = Incidence.of(matrix)
    slim = Slim(incidence, l2, l1)
    jaccard = None if neighbors is None else Jaccard(incidence, checked_count("neighbors", neighbors))

    def columns(items: Any) -> Rows:
        return slim.columns(items, None if jaccard is None else jaccard.rows(items))

    n_items = incidence.shape[1]
    return sparse.csr_array(all_rows(columns, n_items, threads, 1 + n_items**2 // _MAX_ROOM).T)


def _tolerance(gram: Gram, l2: float) -> float:
    """The estimated distance from the optimum at which a column is done, as a share of its objective.

    The aim is a true distance under 0.01%. The estimate runs lower the smaller l2 is beside the diagonal of G.
    """
    if gram.cost.sum() < _SMALL_COST:
        return _SMALL_TOLERANCE
    typical_diagonal = float(np.square(gram.diagonal, dtype=float).sum()) / max(float(gram.diagonal.sum()), 1e-30)
    return 1e-4 * math.sqrt(max(l2 / max(l2 + typical_diagonal, 1e-30), 0.01))


def _checked_penalty(name: str, penalty: float) -> np.float32:
    if not isinstance(penalty, Real | np.number) or not 0 <= penalty < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {penalty!r}")
    return np.float32(min(float(penalty), _MAX_PENALTY))


def _checked_weights(name: str, weights: ArrayLike | None, count: int) -> Floats:
    array = np.ones(count, np.float32) if weights is None else np.array(weights, np.float32)
    if array.shape != (count,) or not ((array >= 0) & (array <= _MAX_WEIGHT)).all():
        raise ValueError(f"{name} must be {count:,} numbers from 0 to {_MAX_WEIGHT:,.0f}")
    array[array < _MIN_WEIGHT] = 0
    return array
