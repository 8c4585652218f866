"""Lists of different lengths, stored end to end: list `r` is `values[bounds[r]:bounds[r + 1]]`."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from anytimerec.jit import kernel

Bounds = NDArray[np.int64]
_Values = NDArray[np.int32]
_Array = TypeVar("_Array", bound=NDArray[Any])

EMPTY = -1


class Selection:
    """Lists picked from two sets, numbered through the first and on through the second. `EMPTY` picks no list."""

    def __init__(self, first: Bounds, second: Bounds, picks: NDArray[np.integer]) -> None:
        self._sources = first, second, picks.astype(np.int64)
        self.bounds = _bounds(*self._sources)

    def values(self, first: _Array, second: _Array) -> _Array:
        """Join the picked lists of one column, whose values are four bytes each."""
        joined = np.empty(self.bounds[-1], np.int32)  # NumPy asks for huge pages, and Numba does not
        _join(*self._sources, self.bounds, first.view(np.int32), second.view(np.int32), joined)
        return joined.view(first.dtype)  # type: ignore[return-value]


def padded(array: _Array, length: int, fill: float = 0) -> _Array:
    """Copy a per-item array, with `fill` for the items that have appeared since it was made."""
    longer = np.full(length, fill, array.dtype)
    longer[: len(array)] = array
    return longer  # type: ignore[return-value]


@kernel
def _bounds(first: Bounds, second: Bounds, picks: Bounds) -> Bounds:
    bounds, split = np.zeros(len(picks) + 1, np.int64), len(first) - 1
    for r, pick in enumerate(picks):
        if pick >= split:
            bounds[r + 1] = second[pick - split + 1] - second[pick - split]
        elif pick != EMPTY:
            bounds[r + 1] = first[pick + 1] - first[pick]
        bounds[r + 1] += bounds[r]
    return bounds


@kernel
def _join(first: Bounds, second: Bounds, picks: Bounds, bounds: Bounds, a: _Values, b: _Values, out: _Values) -> None:
    """Lists that follow each other in their source are copied as one."""
    split, start = len(first) - 1, 0
    for end in range(1, len(picks) + 1):
        pick = picks[start]
        if end == len(picks) or pick == EMPTY or picks[end] != picks[end - 1] + 1 or picks[end] == split:
            source = b[second[pick - split] :] if pick >= split else a[first[pick] :]
            target = out[bounds[start] : bounds[end]]
            for n in range(len(target)):
                target[n] = source[n]
            start = end
