"""The order line: the one thing that is stored about a purchase or a return."""

import struct
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

# These are the bytes in the database. A buyer's lines are sorted by item, then order.
LINE = np.dtype([("item", "<i4"), ("order", "<u8"), ("time_ms", "<i8"), ("quantity", "<i8")])
LineArray = NDArray[np.void]
pack_line = struct.Struct("<iQqq").pack

UNIT = 1_000_000  # quantities are fixed-point, so that sums are exact; a return's is negative
UNDATED = 0  # the time of a row from a file without dates

# A buyer is a user or a guest order. Its key is one of these prefixes, then the user's or the order's id.
USER, GUEST = "u", "g"


def order_key(order_id: str, stated_ms: int | None, is_return: bool) -> int:
    """Identify a line among one buyer's lines of one item. Purchases have even keys and returns odd ones.

    A purchase is identified by its order, or else by its stated time, and a return by both.
    """
    if is_return:
        return xxh3_64_intdigest(f"{order_id}\0{stated_ms}".encode()) | 1
    if order_id:
        return xxh3_64_intdigest(order_id.encode()) & ~1
    return 0 if stated_ms is None else 2 * stated_ms + 2


@dataclass(frozen=True)
class Changes:
    """Valid input for one tenant, in columns. Line `n` belongs to the buyer `buyer_keys[buyers[n]]`."""

    buyer_keys: list[str]  # distinct
    item_ids: list[str]  # distinct; here a line's item is a position in this list
    buyers: NDArray[np.int64]
    lines: LineArray  # in any order; quantities are not zero; lines of equal identity count once
    erasures: dict[str, int] = field(default_factory=dict)  # buyer key -> cut-off time in ms
