"""The arrays that kernels take, and their conversion from and to SciPy's."""

from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.float32]
# Kernels index with unsigned numbers, which spares the check for a negative index in every inner loop.
Numbers: TypeAlias = NDArray[np.uint32]
Matrix: TypeAlias = "sparse.sparray[Any] | sparse.spmatrix[Any]"
Rows: TypeAlias = "sparse.csr_array[np.float32]"

MAX_NUMBER = 2**31 - 1


class Lists(NamedTuple):
    """List r is `indices[indptr[r]:indptr[r + 1]]`."""

    indptr: NDArray[Any]
    indices: NDArray[Any]

    @classmethod
    def of(cls, matrix: Any) -> "Lists":
        """The rows of a CSR matrix, or the columns of a CSC matrix, in 32-bit numbers."""
        return cls(*(np.require(part, np.int32, ["C", "W"]) for part in (matrix.indptr, matrix.indices)))

    def unsigned(self) -> "Lists":
        return Lists(self.indptr.view(np.uint32), self.indices.view(np.uint32))


def checked_csr(name: str, matrix: Any) -> Any:
    """`matrix` as CSR, sharing its arrays where it can. Kernels check no bounds, so its indices are checked here."""
    if getattr(matrix, "ndim", 0) != 2 or not bool(sparse.issparse(matrix)):
        raise TypeError(f"{name} must be a two-dimensional SciPy sparse matrix, not {type(matrix).__name__}")
    if max(matrix.nnz, *matrix.shape) > MAX_NUMBER:
        raise ValueError(f"{name} can have at most {MAX_NUMBER:,} rows, columns and entries")
    if matrix.format == "csc":  # SciPy's own conversion trusts the indices too
        sparse.csc_array(matrix).check_format()
    rows = sparse.csr_array(matrix)
    if rows.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {rows.dtype}")
    rows.check_format()
    if not np.isfinite(rows.data).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return rows


def checked_numbers(name: str, numbers: ArrayLike, limit: int) -> Numbers:
    """A list of user or item numbers, each below `limit`."""
    array = np.asarray(numbers)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be a one-dimensional array of integers")
    if array.size and not 0 <= array.min() <= array.max() < limit:
        raise ValueError(f"{name} must be at least 0 and below {limit:,}")
    return array.astype(np.uint32)


def checked_count(name: str, count: int) -> int:
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"{name} must be an integer of at least 1, not {count!r}")
    return int(count)


def rows_of(indptr: NDArray[np.int64], indices: Numbers, data: Floats, width: int) -> Rows:
    """The CSR matrix that a kernel wrote. The kernel may have left spare room at the end of `indices` and `data`."""
    size = indptr[-1]
    narrow: Any = indptr.astype(np.int32 if size <= MAX_NUMBER else np.int64)
    return sparse.csr_array((data[:size], indices[:size].view(np.int32), narrow), shape=(len(indptr) - 1, width))
