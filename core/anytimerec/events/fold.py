"""The fold: merge new lines into stored ones. It is idempotent, and independent of order."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.events.lines import LINE, LineArray
from anytimerec.jit import kernel

Ints = NDArray[np.int64]


class Runs(NamedTuple):
    """Runs of lines, each from one buyer. Run `r` is `lines[bounds[r]:bounds[r + 1]]`, sorted by item, then order."""

    bounds: Ints
    lines: LineArray

    @classmethod
    def unpack(cls, packed: list[bytes]) -> "Runs":
        bounds = np.cumsum([0, *map(len, packed)]) // LINE.itemsize
        return cls(bounds, np.frombuffer(bytearray().join(packed), LINE))

    @classmethod
    def group(cls, runs: Ints, lines: LineArray, count: int) -> "Runs":
        """Sort loose lines into `count` runs. Line `n` goes to run `runs[n]`."""
        order = np.lexsort((lines["order"], runs << 32 | lines["item"]))
        return cls(np.searchsorted(runs[order], np.arange(count + 1)), lines.take(order))


class Folded(NamedTuple):
    runs: Runs
    changed: NDArray[np.bool_]  # for each run
    pairs_gained: Ints  # for each run: items owned now, less items owned before
    buyers_gained: Ints  # for each item


def fold(stored: Runs, new: Runs, items: int) -> Folded:
    """Merge each new run into its stored run.

    A line seen twice counts once, with its largest quantity and its earliest time.
    """
    bounds, lines, changed = _merge(*stored, *new)
    pairs_gained, buyers_gained = np.zeros(len(changed), np.int64), np.zeros(items, np.int64)
    _count_owned(*stored, -1, pairs_gained, buyers_gained)
    _count_owned(bounds, lines, +1, pairs_gained, buyers_gained)
    return Folded(Runs(bounds, lines), changed, pairs_gained, buyers_gained)


@kernel
def _merge(
    old_bounds: Ints, old: LineArray, new_bounds: Ints, new: LineArray
) -> tuple[Ints, LineArray, NDArray[np.bool_]]:
    bounds, merged = np.zeros_like(old_bounds), np.empty(len(old) + len(new), old.dtype)
    changed = np.zeros(len(bounds) - 1, np.bool_)
    o = n = size = 0
    for run in range(len(changed)):
        while o < old_bounds[run + 1] or n < new_bounds[run + 1]:
            is_new = o == old_bounds[run + 1] or (n < new_bounds[run + 1] and _precedes(new[n], old[o]))
            line = new[n] if is_new else old[o]
            o, n = o + (not is_new), n + is_new
            if size == bounds[run] or _precedes(merged[size - 1], line):
                merged[size] = line
                size += 1
                changed[run] |= is_new
            else:
                changed[run] |= _absorb(merged[size - 1], line)
        bounds[run + 1] = size
    return bounds, merged[:size], changed


@kernel
def _precedes(a: np.void, b: np.void) -> bool:
    return bool(a["item"] < b["item"] or (a["item"] == b["item"] and a["order"] < b["order"]))


@kernel
def _absorb(kept: np.void, twin: np.void) -> bool:
    """Give `kept` the larger quantity and the earlier time. Return whether that changed it."""
    larger, earlier = abs(twin["quantity"]) > abs(kept["quantity"]), twin["time_ms"] < kept["time_ms"]
    if larger:
        kept["quantity"] = twin["quantity"]
    if earlier:
        kept["time_ms"] = twin["time_ms"]
    return bool(larger or earlier)


@kernel
def _next_item(lines: LineArray, start: int, end: int) -> tuple[int, bool]:
    """Find where the lines of one item stop, and whether the buyer owns it: its net quantity is above zero."""
    stop, net = start, 0
    while stop < end and lines[stop]["item"] == lines[start]["item"]:
        net += lines[stop]["quantity"]
        stop += 1
    return stop, net > 0


@kernel
def _count_owned(bounds: Ints, lines: LineArray, sign: int, by_run: Ints, by_item: Ints) -> None:
    for run in range(len(bounds) - 1):
        start = bounds[run]
        while start < bounds[run + 1]:
            stop, owned = _next_item(lines, start, bounds[run + 1])
            by_run[run] += sign * owned
            by_item[lines[start]["item"]] += sign * owned
            start = stop


@kernel
def owned_purchases(bounds: Ints, lines: LineArray) -> tuple[Ints, LineArray]:
    """Keep, in each run, the purchase lines of the items that the buyer owns."""
    kept_bounds, kept = np.zeros_like(bounds), np.empty_like(lines)
    size = 0
    for run in range(len(bounds) - 1):
        start = bounds[run]
        while start < bounds[run + 1]:
            stop, owned = _next_item(lines, start, bounds[run + 1])
            for n in range(start, stop):
                if owned and lines[n]["quantity"] > 0:
                    kept[size] = lines[n]
                    size += 1
            start = stop
        kept_bounds[run + 1] = size
    return kept_bounds, kept[:size]


def warm_up() -> None:
    """Compile or load the kernels now, so that the first event does not wait for that while it holds a lock."""
    nothing = Runs.unpack([b""])
    fold(nothing, Runs.group(np.zeros(0, np.int64), nothing.lines, 1), 0)
    owned_purchases(*nothing)
