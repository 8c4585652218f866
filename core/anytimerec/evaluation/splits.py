"""The three ways to hold purchases out of an order history."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

TRAINING_SHARE_OF_TIME_SPLIT = 0.9
TEST_SHARE_OF_RANDOM_SPLIT = 0.2


@dataclass(frozen=True)
class History:
    """One entry per purchase line. A buyer is a user or a guest order, and a guest's entry in `user_ids` is None."""

    buyers: NDArray[np.int64]
    items: NDArray[np.int64]
    times_s: NDArray[np.float64]
    user_ids: Sequence[str | None]
    item_count: int

    @property
    def pairs(self) -> NDArray[np.int64]:
        """One number per line, equal for lines with the same buyer and item."""
        return self.buyers * self.item_count + self.items

    def only(self, lines: NDArray[np.bool_]) -> Self:
        """These lines, with buyers and items numbered as before."""
        return replace(self, buyers=self.buyers[lines], items=self.items[lines], times_s=self.times_s[lines])

    def matrix(self) -> "sparse.csr_array[np.float32]":
        """The binary buyers × items matrix."""
        where = np.divmod(np.unique(self.pairs), max(self.item_count, 1))
        return sparse.csr_array((np.ones(len(where[0]), np.float32), where), (len(self.user_ids), self.item_count))


@dataclass(frozen=True)
class Split:
    """Row r of `truth` holds the items that `users[r]` buys and that are new to them."""

    train: History
    users: NDArray[np.int64]
    truth: "sparse.csr_array[np.float32]"


def by_time(history: History, max_users: int | None = None) -> Split:
    """Train on the lines before the time by which nine tenths of them were bought, and test on the rest."""
    times_s = np.sort(history.times_s)
    cut_s = times_s[int(TRAINING_SHARE_OF_TIME_SPLIT * len(times_s))] if len(times_s) else 0
    return _split(history, history.times_s >= cut_s, max_users)


def leave_one_out(history: History, seed: int, max_users: int | None = None) -> Split:
    """Hold out one random item of each user who has at least two."""
    return _split(history, _draw(history, seed, lambda owned: owned >= 2), max_users)


def at_random(history: History, seed: int, max_users: int | None = None) -> Split:
    """Hold out a random fifth of each user's items, to the nearest whole item."""
    return _split(history, _draw(history, seed, lambda owned: np.rint(TEST_SHARE_OF_RANDOM_SPLIT * owned)), max_users)


def halve(history: History, seed: int) -> History:
    """A random half of the buyer and item pairs: the way in which Fan and Ning make their sparser data sets."""
    pairs = np.unique(history.pairs)
    return history.only(np.isin(history.pairs, np.random.default_rng(seed).permutation(pairs)[: len(pairs) // 2]))


def _draw(
    history: History, seed: int, how_many: Callable[[NDArray[np.int64]], NDArray[np.generic]]
) -> NDArray[np.bool_]:
    """The lines of `how_many(items owned)` random items of each user. Repeat purchases of an item go together."""
    pairs, pair_of_line = np.unique(history.pairs, return_inverse=True)
    buyers = pairs // max(history.item_count, 1)
    owned = np.bincount(buyers, minlength=len(history.user_ids))
    shuffled = np.lexsort((np.random.default_rng(seed).random(len(pairs)), buyers))
    place = np.argsort(shuffled) - (np.cumsum(owned) - owned)[buyers]
    held_out: NDArray[np.bool_] = place < (how_many(owned) * _identified(history))[buyers]
    return held_out[pair_of_line]


def _split(history: History, held_out: NDArray[np.bool_], max_users: int | None) -> Split:
    train = history.only(~held_out)
    truth = history.only(held_out & ~np.isin(history.pairs, train.pairs)).matrix()
    has_past = np.bincount(train.buyers, minlength=len(history.user_ids)) > 0
    users = np.flatnonzero(has_past & (np.diff(truth.indptr) > 0) & _identified(history))
    # A checksum of the id picks the same sample whatever the order of the file.
    checksums = [zlib.crc32(str(history.user_ids[user]).encode()) for user in users.tolist()]
    users = np.sort(users[np.argsort(checksums, kind="stable")[:max_users]])
    return Split(train, users, truth[users])


def _identified(history: History) -> NDArray[np.bool_]:
    return np.array([user_id is not None for user_id in history.user_ids], bool)
