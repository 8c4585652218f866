"""A buyer's history, as the scorer sees it.

Time is told by the shop's own sales: a purchase's age is the share of all lines that were sold after it. A quiet
decade or a date in the far future therefore moves nothing, and no age is above 1.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.intrinsics import subroutine
from anytimerec.jit import kernel
from anytimerec.model.model import Model
from anytimerec.model.ranking import Floats, Items

Times = NDArray[np.uint32]

ERAS = 32

_ENDS, _AGES = "eras.ends_s", "eras.ages"
_SAMPLE = 100_000


class Profile(NamedTuple):
    """One buyer's purchase lines for the items that they own, sorted by item. It may hold items new to the model."""

    items: Items
    times_s: Times  # 0 for an undated line


class Eras(NamedTuple):
    """The shop's past in spans that grow longer with age. Era 0 is all that came after the model was built."""

    ends_s: Times = np.zeros(ERAS, np.uint32)  # of eras 1 and up, so they fall
    ages: Floats = np.zeros(ERAS + 1, np.float32)  # at the middle of each era

    @classmethod
    def of(cls, times_s: Times) -> "Eras":
        if not len(times_s):
            return cls()
        sample = np.sort(times_s[:: len(times_s) // _SAMPLE + 1])
        shares = np.r_[0, np.geomspace(0.0005, 0.9, ERAS - 1)]
        ends_s = sample[::-1][(shares * len(sample)).astype(np.int64)]
        later = np.r_[0, 1 - np.searchsorted(sample, ends_s, "right") / len(sample), 1]
        return cls(ends_s, ((later[:-1] + later[1:]) / 2).astype(np.float32))

    @classmethod
    def stored_in(cls, model: Model) -> "Eras":
        return cls(model.arrays[_ENDS], model.arrays[_AGES]) if _ENDS in model.arrays else cls()

    def store_in(self, model: Model) -> None:
        model.arrays |= {_ENDS: self.ends_s, _AGES: self.ages}


@subroutine
def era(ends_s: Times, time_s: np.uint32) -> int:
    later = np.uint32(0)
    for at in range(ERAS):
        later = np.uint32(later + (time_s <= ends_s[at]))
    return later  # type: ignore[return-value]


@kernel
def weigh(
    items: Items, times_s: Times, basket: Items, ends_s: Times, by_era: Floats, damping: float
) -> tuple[Items, Floats]:
    """The profile's distinct items and then the basket's, each with the weight of its latest era, over nᵈᵃᵐᵖⁱⁿᵍ.

    An item in both counts once, as the basket's.
    """
    known, amounts = np.empty(len(items) + len(basket), np.int32), np.empty(len(items) + len(basket), np.float32)
    size, latest_s = 0, np.uint32(0)
    for line in range(len(items)):
        latest_s = max(latest_s, times_s[line])
        if line + 1 == len(items) or items[line + 1] != items[line]:
            known[size], amounts[size] = items[line], by_era[era(ends_s, latest_s)]
            size, latest_s = size + 1, np.uint32(0)
    for item in basket:
        place = 0
        while place < size and known[place] != item:
            place += 1
        known[place], amounts[place] = item, by_era[0]
        size = max(size, place + 1)
    scale = np.float32(np.float64(size) ** -damping)
    for place in range(size):
        amounts[place] *= scale
    return known[:size], amounts[:size]


@kernel
def habits(items: Items, times_s: Times, ends_s: Times, by_era: Floats) -> tuple[Items, Floats]:
    """The profile's distinct items, and for each: its lines, its latest era's weight, and its mean era's weight."""
    owned, facts = np.empty(len(items), np.int32), np.zeros((len(items), 3), np.float32)
    size = 0
    for line in range(len(items)):
        weight = by_era[era(ends_s, times_s[line])]
        facts[size, 0] += 1
        facts[size, 1] = max(facts[size, 1], weight)
        facts[size, 2] += (weight - facts[size, 2]) / facts[size, 0]
        if line + 1 == len(items) or items[line + 1] != items[line]:
            owned[size] = items[line]
            size += 1
    return owned[:size], facts[:size]
