"""The best few of many scores.

A heap or a quicksort mispredicts a branch for almost every entry that it keeps. These routines only count and compare,
in loops that the compiler turns into vector instructions. They take scores by their bits, since floats that are not
negative are ordered as their bits are.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.arrays import Floats, Numbers
from anytimerec.algorithms.intrinsics import subroutine

_BATCH = 128  # keys that are ranked at once, by comparing all pairs
_CLOSE_SCORES = 1 << 17  # the distance in bits between floats that differ by about 1%


@subroutine
def score_cutoff(bits: NDArray[np.int32], wanted: int) -> Any:
    """The bits of a score above zero that the best `wanted` reach, and not many more."""
    return np.int32(max(_cutoff(bits, wanted, _CLOSE_SCORES), 1))


@subroutine
def write_best(items: Numbers, scores: Floats, keys: NDArray[np.int64], best: Numbers, best_scores: Floats) -> int:
    """Write the items with the highest scores above zero into `best`, ties to the lower item, and return their number.

    `keys` is scratch space. A key is a score's bits followed by the item's inverted bits, so no two are equal.
    """
    bits, best_bits = scores.view(np.int32), best_scores.view(np.int32)
    bound, size = score_cutoff(bits, len(best)), np.uint64(0)
    for at in range(len(bits)):
        keys[size] = at
        size += np.uint64(bits[at] >= bound)
    keys = keys[:size]
    for at in range(len(keys)):
        place = np.uint64(keys[at])
        keys[at] = (np.int64(bits[place]) << 32) | np.uint32(~items[place])
    done, wanted = np.int64(0), min(len(best), len(keys))
    while done < wanted:
        size = _move_largest_to_front(keys[done:], min(wanted - done, _BATCH))  # type: ignore[arg-type]
        batch = keys[done : done + size]
        for at in range(len(batch)):
            rank = done + _count_above(batch, batch[at])
            if rank < wanted:
                best[rank], best_bits[rank] = ~batch[at], batch[at] >> 32
        done += size
    return wanted


@subroutine
def _move_largest_to_front(keys: NDArray[np.int64], wanted: int) -> Any:
    """Move the `wanted` largest keys to the front, perhaps with some more, and return the number moved."""
    if len(keys) <= wanted + _BATCH // 2:
        return len(keys)
    bound, front = _cutoff(keys, wanted, 1), np.uint64(0)
    for at in range(len(keys)):
        key = keys[at]
        keys[at], keys[front] = keys[front], key
        front += np.uint64(key >= bound)
    return np.int64(front)


@subroutine
def _cutoff(values: NDArray[Any], wanted: int, resolution: int) -> Any:
    """A bound that `wanted` of the integers reach, or a few more, by bisection to within `resolution`."""
    integer = values.dtype.type
    low = high = values[0]
    for at in range(len(values)):
        low, high = min(low, values[at]), max(high, values[at])
    reaching = len(values)
    while reaching > wanted + wanted // 8 and high - low >= resolution:
        middle = integer(low + (high - low) // 2)
        above = _count_above(values, middle)
        if above >= wanted:
            low, reaching = integer(middle + 1), above
        else:
            high = middle
    return low


@subroutine
def _count_above(values: NDArray[Any], bound: Any) -> Any:
    integer = values.dtype.type  # a counter as narrow as the values fills the same vector lanes
    count = integer(0)
    for at in range(len(values)):
        count = integer(count + (values[at] > bound))
    return count
