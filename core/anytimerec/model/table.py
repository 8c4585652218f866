"""A sparse items × items table whose rows can be replaced at the cost of those rows alone."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from anytimerec.algorithms.ragged import EMPTY, Bounds, Selection, padded

Matrix: TypeAlias = "sparse.csr_array[np.float32]"


class Rows(NamedTuple):
    bounds: Bounds
    items: NDArray[np.int32]
    values: NDArray[np.float32]

    @classmethod
    def of(cls, matrix: Matrix) -> "Rows":
        return cls(
            matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32), np.asarray(matrix.data, np.float32)
        )

    def pick(self, more: "Rows", picks: NDArray[np.integer]) -> "Rows":
        """Select from these rows followed by `more`."""
        selection = Selection(self.bounds, more.bounds, picks)
        return Rows(
            selection.bounds, selection.values(self.items, more.items), selection.values(self.values, more.values)
        )

    def matrix(self, width: int) -> Matrix:
        return sparse.csr_array((self.values, self.items, self.bounds.astype(np.int32)), (len(self.bounds) - 1, width))


_NO_ROWS = Rows(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


class Table(NamedTuple):
    """Immutable. Item `i`'s row is number `picks[i]` among the base's rows followed by the patch's.

    The base stays as it is in the base file, while the patch collects replaced rows for a small delta file.
    """

    picks: NDArray[np.int32] = np.zeros(0, np.int32)
    base: Rows = _NO_ROWS
    patch: Rows = _NO_ROWS

    def built(self, item_count: int) -> NDArray[np.bool_]:
        """Say which items have been given a row, even an empty one."""
        return padded(self.picks, item_count, EMPTY) > EMPTY

    def take(self, items: ArrayLike, item_count: int) -> Matrix:
        """Row `r` of the result is the row of `items[r]`."""
        items = np.asarray(items, np.int64)
        picks, known = np.full(len(items), EMPTY), items < len(self.picks)
        picks[known] = self.picks[items[known]]
        return self.base.pick(self.patch, picks).matrix(item_count)

    def whole(self, item_count: int) -> Matrix:
        if len(self.patch.bounds) == 1 and len(self.base.bounds) == item_count + 1:
            return self.base.matrix(item_count)
        return self.take(np.arange(item_count), item_count)

    def put(self, items: ArrayLike, rows: Matrix) -> "Table":
        """Return the table in which each distinct `items[r]` has row `r` of `rows`. Malformed rows are refused."""
        items, new = np.asarray(items, np.int64), Rows.of(rows)
        _check(new, len(items), rows.shape[1])
        in_base, in_patch = len(self.base.bounds) - 1, len(self.patch.bounds) - 1
        picks = padded(self.picks, rows.shape[1], EMPTY)
        picks[items] = in_base + in_patch + np.arange(len(items))
        if not in_patch:
            return Table(picks, self.base, new)
        patched = picks >= in_base
        patch = self.patch.pick(new, picks[patched] - in_base)
        picks[patched] = in_base + np.arange(len(patch.bounds) - 1)
        return Table(picks, self.base, patch)

    def compacted(self) -> "Table":
        """Return an equal table with no patch."""
        if len(self.patch.bounds) == 1:
            return self
        picks = np.where(self.picks == EMPTY, EMPTY, np.arange(len(self.picks))).astype(np.int32)
        return Table(picks, self.base.pick(self.patch, self.picks))


def _check(rows: Rows, count: int, width: int) -> None:
    if len(rows.bounds) != count + 1 or rows.items.min(initial=0) < 0 or rows.items.max(initial=-1) >= width:
        raise ValueError("the rows do not fit the table")
    if not 0 <= rows.values.min(initial=0) <= rows.values.max(initial=0) < np.inf:
        raise ValueError("a weight is negative, infinite or not a number")
