"""The three orders in which Ben-Shimon (RecSys 2013) works through the pairs of items.

Each order is a balanced binary tree over a line-up of the items. Pairs inside leaves come first, then pairs across
sibling subtrees, level by level. The arbitrary and popular-first orders are trees with a single leaf.
"""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.arrays import Lists
from anytimerec.algorithms.incidence import Incidence
from anytimerec.jit import kernel

Ordering = Literal["arbitrary", "popular", "lsh"]

SIGNATURE_LENGTH = 16
MIN_LEAF_ITEMS = 64


class PairOrder(NamedTuple):
    """Node n at depth d holds `items[n·N // 2ᵈ : (n + 1)·N // 2ᵈ]`, and the leaves are at `depth`."""

    items: NDArray[np.int32]
    depth: int

    @property
    def steps(self) -> int:
        """Each level of the tree gives each item one turn."""
        return len(self.items) * (self.depth + 1)


def pair_order(incidence: Incidence, ordering: Ordering, seed: int = 0) -> PairOrder:
    random = np.random.default_rng(seed)
    match ordering:
        case "arbitrary":
            return PairOrder(random.permutation(incidence.shape[1]).astype(np.int32), 0)
        case "popular":
            return PairOrder(np.argsort(-incidence.popularity, kind="stable").astype(np.int32), 0)
        case "lsh":
            return median_tree(min_hashes(incidence, SIGNATURE_LENGTH, random), MIN_LEAF_ITEMS)
    raise ValueError(f"ordering must be 'arbitrary', 'popular' or 'lsh', not {ordering!r}")


def min_hashes(incidence: Incidence, length: int, random: np.random.Generator) -> NDArray[np.int32]:
    """Signatures, `length` × items: the place of each item's first buyer in each of `length` shuffles of the users.

    Two items agree in an entry with a probability equal to their Jaccard similarity.
    """
    users, items = incidence.shape
    places = np.empty((users, length), np.int32)
    for shuffle in range(length):
        places[:, shuffle] = random.permutation(users)
    signatures = np.full((items, length), users, np.int32)
    _lower(signatures, incidence.by_user, places)
    return np.ascontiguousarray(signatures.T)


def median_tree(signatures: NDArray[np.int32], min_leaf_items: int) -> PairOrder:
    """Halve each node by how many entries of an item's signature lie above the node's medians, fewest to the left."""
    count = signatures.shape[1]
    items = np.arange(count, dtype=np.int32)
    depth = max((count // min_leaf_items).bit_length() - 1, 0)
    for level in range(depth):
        for node in np.split(items, np.arange(1, 2**level) * count >> level):
            entries = signatures[:, node]
            medians = np.partition(entries, (len(node) - 1) // 2)[:, (len(node) - 1) // 2, None]
            node[:] = node[np.argsort((entries > medians).sum(axis=0), kind="stable")]
    return PairOrder(items, depth)


@kernel
def _lower(signatures: NDArray[np.int32], by_user: Lists, places: NDArray[np.int32]) -> None:
    """One pass over the purchases serves every shuffle."""
    for user in range(len(places)):
        for item in by_user.indices[by_user.indptr[user] : by_user.indptr[user + 1]]:
            for shuffle in range(places.shape[1]):
                signatures[item, shuffle] = min(signatures[item, shuffle], places[user, shuffle])
