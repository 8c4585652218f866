"""Who bought what."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse


class Lists(NamedTuple):
    """List r is `indices[indptr[r]:indptr[r + 1]]`, in ascending order."""

    indptr: NDArray[np.int32]
    indices: NDArray[np.int32]


class Incidence:
    """A binary users × items matrix in both orientations."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.shape: tuple[int, int] = matrix.shape
        columns = matrix.tocsc()
        self.by_user = Lists(matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32))
        self.by_item = Lists(columns.indptr.astype(np.int32), columns.indices.astype(np.int32))
        self.popularity: NDArray[np.int32] = np.diff(self.by_item.indptr)

    @classmethod
    def of(cls, matrix: Any) -> Self:
        if not sparse.issparse(matrix) or matrix.ndim != 2:
            raise TypeError("matrix must be a two-dimensional SciPy sparse matrix")
        return cls(sparse.csr_array(sparse.csr_array(matrix, copy=True) > 0, dtype=np.float32).sorted_indices())

    @cached_property
    def cost(self) -> NDArray[np.int64]:
        return np.asarray(self.matrix.T @ np.diff(self.by_user.indptr).astype(np.float64), np.int64)

    def replace_users(self, users: ArrayLike, rows: Any) -> Self:
        users = np.asarray(users, np.int64)
        old, new = self.matrix.tocoo(), rows.tocoo()
        kept = ~np.isin(old.row, users)
        shape = (max(self.shape[0], int(users.max(initial=-1)) + 1), max(self.shape[1], rows.shape[1]))
        where = (np.r_[old.row[kept], users[new.row]], np.r_[old.col[kept], new.col])
        return self.of(sparse.coo_array((np.r_[old.data[kept], new.data], where), shape))
