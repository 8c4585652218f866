"""Anchors, and the data that each one's local model trains on (Fan and Ning, sections 3.1 and 3.2).

A selector gives one weight per user and one per item. The local model trains on diag(users) R diag(items).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.arrays import Lists
from anytimerec.algorithms.incidence import Incidence

Weights = NDArray[np.float32]

TYPICAL_EXPONENT = 0.25  # of each kernel, for two purchases that lie the mean distance apart


class Anchor(NamedTuple):
    user: int
    item: int


def draw_anchors(incidence: Incidence, count: int, seed: int) -> list[Anchor]:
    """Draw up to `count` distinct users, and an item of each.

    Every user and item holds a fixed lot, and the lowest lots win. As a shop grows the draw stays uniform, and yet
    most anchors stay. A user with no purchases left gives way to the next.
    """
    users, items = incidence.shape
    buyers = np.flatnonzero(np.diff(incidence.by_user.indptr))
    lots = _lots(users, seed, 0)[buyers]
    winners = np.argpartition(lots, count)[:count] if count < len(lots) else np.arange(len(lots))
    anchors = []
    for user in buyers[winners[np.argsort(lots[winners])]].tolist():
        bought = _members(incidence.by_user, user)
        anchors.append(Anchor(user, int(bought[_lots(items, seed, 1 + user)[bought].argmin()])))
    return anchors


class KernelSelector:
    """Equations 3.6 and 3.7: exp(−γ‖R(u, ·) − R(u*, ·)‖²) for users, and likewise for items.

    Users and items lie at very different distances, so unless `gamma` is given each kernel has its own, scaled to
    the mean squared distance between the users, or the items, of two random purchases.
    """

    def __init__(self, incidence: Incidence, gamma: float | None = None) -> None:
        if gamma is not None and not 0 <= gamma < np.inf:
            raise ValueError(f"gamma must be finite and at least 0, not {gamma}")
        self._incidence, self._transposed = incidence, Incidence(incidence.by_item, incidence.by_user)
        self._gamma = gamma

    @cached_property
    def user_gamma(self) -> float:
        return _scaled_gamma(self._incidence) if self._gamma is None else self._gamma

    @cached_property
    def item_gamma(self) -> float:
        return _scaled_gamma(self._transposed) if self._gamma is None else self._gamma

    def users(self, anchor: Anchor) -> Weights:
        return _rbf(self._transposed, anchor.user, self.user_gamma)

    def items(self, anchor: Anchor) -> Weights:
        return _rbf(self._incidence, anchor.item, self.item_gamma)


class PopularitySelector:
    """The α% of users on each side of the anchor in popularity. Then the same for items, counted among those users."""

    def __init__(self, incidence: Incidence, alpha_percent: float) -> None:
        if not 0 < alpha_percent <= 100:
            raise ValueError(f"alpha must be a percentage above 0, not {alpha_percent}")
        self._incidence, self._alpha_percent = incidence, alpha_percent

    def users(self, anchor: Anchor) -> Weights:
        return self._window(self._ranked_users, anchor.user, self._incidence.shape[0])

    def items(self, anchor: Anchor) -> Weights:
        popularity = self._incidence.sum_over_buyers(self.users(anchor))
        return self._window(_ranked(popularity), anchor.item, len(popularity))

    @cached_property
    def _ranked_users(self) -> NDArray[np.intp]:
        return _ranked(np.diff(self._incidence.by_user.indptr))

    def _window(self, ranked: NDArray[np.intp], centre: int, count: int) -> Weights:
        place, reach = int(np.argmax(ranked == centre)), round(len(ranked) * self._alpha_percent / 100)
        weights = np.zeros(count, np.float32)
        weights[ranked[max(place - reach, 0) : place + reach + 1]] = 1
        return weights


Selector = KernelSelector | PopularitySelector


def _ranked(popularity: NDArray[np.number]) -> NDArray[np.intp]:
    """Those with any purchase, the least popular first."""
    narrow = popularity.astype(np.min_scalar_type(int(popularity.max(initial=0))))  # NumPy radix-sorts 16-bit numbers
    return np.argsort(narrow, kind="stable")[len(popularity) - np.count_nonzero(popularity) :]


def _lots(count: int, seed: int, stream: int) -> NDArray[np.float64]:
    """Random numbers, of which the first stay the same as `count` grows."""
    return np.random.default_rng([seed, stream]).random(count)


def _rbf(incidence: Incidence, column: int, gamma: float) -> Weights:
    """The kernel between one column and each of them. For sets, ‖a − b‖² = |a| + |b| − 2|a ∩ b|."""
    members = np.zeros(incidence.shape[0], np.float32)
    members[_members(incidence.by_item, column)] = 1
    squared_distances = incidence.popularity + incidence.popularity[column] - 2 * incidence.sum_over_buyers(members)
    return np.asarray(np.exp(-gamma * squared_distances), np.float32)


def _scaled_gamma(incidence: Incidence) -> float:
    """Two rows, drawn in proportion to their sizes, lie 2 Σ q(1 − q) apart if a row holds a column with chance q."""
    sizes = np.diff(incidence.by_user.indptr)
    chances = incidence.sum_over_buyers(sizes.astype(np.float32)) / max(sizes.sum(), 1)
    return TYPICAL_EXPONENT / max(float(2 * np.sum(chances * (1 - chances))), 1)


def _members(lists: Lists, row: int) -> NDArray[np.int32]:
    return lists.indices[lists.indptr[row] : lists.indptr[row + 1]]
