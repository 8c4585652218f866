"""Who bought what: the binary matrix from which every model is built."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from anytimerec.algorithms.arrays import MAX_NUMBER, Floats, Lists, Matrix, checked_csr, checked_numbers
from anytimerec.jit import kernel


class Incidence:
    """A binary users × items matrix in both orientations. It never changes, so threads can share it.

    `by_user` lists each user's items and `by_item` each item's buyers, in ascending order.
    `popularity` is each item's number of buyers.
    """

    def __init__(self, by_user: Lists, by_item: Lists) -> None:
        self.by_user, self.by_item = by_user, by_item
        self.shape = (len(by_user.indptr) - 1, len(by_item.indptr) - 1)
        self.popularity: NDArray[np.int32] = np.diff(by_item.indptr)

    @classmethod
    def of(cls, matrix: Matrix) -> Self:
        """The incidence of a SciPy sparse users × items matrix, in which entries above zero count as 1."""
        bought = _bought("matrix", matrix)
        return cls(Lists.of(bought), Lists.of(bought.tocsc()))

    @cached_property
    def cost(self) -> NDArray[np.int64]:
        """The work of each item's row: the summed history lengths of its buyers."""
        return self.sum_over_buyers(np.diff(self.by_user.indptr).astype(np.float32)).astype(np.int64)

    def sum_over_buyers(self, values: Floats) -> NDArray[np.float64]:
        """Rᵀ·values, for one value per user."""
        return _list_sums(self.by_item.unsigned(), values)

    def replace_users(self, users: ArrayLike, rows: Matrix) -> Self:
        """A new incidence in which `rows[r]` is the whole history of `users[r]`. Users and items may be new.

        This costs one sequential copy of each orientation: nothing large is sorted or transposed.
        """
        numbers = checked_numbers("users", users, MAX_NUMBER).view(np.int32)
        new = _bought("rows", rows).tocoo()
        if len(numbers) != new.shape[0] or (np.diff(numbers) <= 0).any():
            raise ValueError("users must be ascending and unique, with one user for each row")
        shape = (max(self.shape[0], int(numbers.max(initial=-1)) + 1), max(self.shape[1], new.shape[1]))
        old = self._matrix()[numbers[numbers < self.shape[0]]].tocoo()
        pairs = (numbers[np.r_[old.row, new.row]], np.r_[old.col, new.col])
        changes = sparse.csr_array((np.ones(old.nnz + new.nnz, np.int8), pairs), shape)
        changes.data &= 1  # a pair that is both old and new has not changed
        changes.eliminate_zeros()
        size = len(self.by_user.indices) - old.nnz + new.nnz
        if size > MAX_NUMBER:
            raise ValueError(f"a matrix can have at most {MAX_NUMBER:,} entries")
        result = type(self)(_changed(self.by_user, changes, size), _changed(self.by_item, changes.tocsc(), size))
        result.cost = _cost(new, shape[1]) - _cost(old, shape[1])
        result.cost[: self.shape[1]] += self.cost
        return result

    def _matrix(self) -> Any:
        ones = np.ones(len(self.by_user.indices), np.bool_)
        return sparse.csr_array((ones, self.by_user.indices, self.by_user.indptr), self.shape)


def _bought(name: str, matrix: Matrix) -> Any:
    """A boolean CSR copy of the entries above zero, with sorted rows. Duplicates add up first, as SciPy has it."""
    rows = checked_csr(name, matrix)
    if not rows.has_canonical_format:
        rows = rows.astype(np.float64, copy=True)
        rows.sum_duplicates()
    bought = sparse.csr_array((rows.data > 0, rows.indices.copy(), rows.indptr.copy()), rows.shape)
    if not bought.data.all():
        bought.eliminate_zeros()
    return bought


def _cost(histories: Any, n_items: int) -> NDArray[np.int64]:
    """What the rows of a COO matrix add to each item's cost."""
    return np.bincount(histories.col, np.bincount(histories.row)[histories.row], n_items).astype(np.int64)


def _changed(lists: Lists, changes: Any, size: int) -> Lists:
    result = Lists(np.zeros_like(changes.indptr, np.int32), np.empty(size, np.int32))
    _toggle(lists.unsigned(), Lists.of(changes).unsigned(), result.unsigned())
    return result


@kernel
def _toggle(lists: Lists, changes: Lists, result: Lists) -> None:
    """result[r] = lists[r] △ changes[r]: each change is removed if it is in the list, and otherwise inserted."""
    known = len(lists.indptr) - 1
    read = written = 0  # entries between changes are copied in one run, across the ends of lists
    for row in range(len(changes.indptr) - 1):
        end = lists.indptr[min(row + 1, known)]
        for change in range(changes.indptr[row], changes.indptr[row + 1]):
            value = changes.indices[change]
            place = max(read, lists.indptr[min(row, known)])
            while place < end and lists.indices[place] < value:
                place += 1
            written += _copy(lists.indices[read:place], result.indices[written:])
            if place < end and lists.indices[place] == value:
                read = place + 1
            else:
                read = place
                result.indices[written] = value
                written += 1
        result.indptr[row + 1] = written + end - read
    _copy(lists.indices[read : lists.indptr[known]], result.indices[written:])


@kernel
def _copy(source: NDArray[Any], destination: NDArray[Any]) -> int:
    for at in range(len(source)):
        destination[at] = source[at]
    return len(source)


@kernel
def _list_sums(lists: Lists, values: Floats) -> NDArray[np.float64]:
    sums = np.empty(len(lists.indptr) - 1)
    for row in range(len(sums)):
        total = 0.0
        for entry in range(lists.indptr[row], lists.indptr[row + 1]):
            total += values[lists.indices[entry]]
        sums[row] = total
    return sums
