"""Anchors, and the data that each one's local model trains on (Fan and Ning, sections 3.1 and 3.2).

A selector gives one weight per user and one per item. The local model trains on diag(users) R diag(items).
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anytimerec.algorithms.incidence import Incidence, Lists

Weights = NDArray[np.float32]

_TYPICAL_EXPONENT = 0.25  # of each kernel, for two purchases that lie the mean distance apart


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
    anchors = []
    for user in buyers[np.argsort(_lots(users, seed, 0)[buyers])[:count]].tolist():
        bought = _members(incidence.by_user, user)
        anchors.append(Anchor(user, int(bought[_lots(items, seed, 1 + user)[bought].argmin()])))
    return anchors


class KernelSelector:
    """Equations 3.6 and 3.7: exp(−γ‖R(u, ·) − R(u*, ·)‖²) for users, and likewise for items.

    Users and items lie at very different distances, so unless `gamma` is given each kernel has its own, scaled to
    the mean squared distance between the users, or the items, of two random purchases.
    """

    def __init__(self, incidence: Incidence, gamma: float | None = None) -> None:
        self._by_user, self._by_item, self._gamma = incidence.by_user, incidence.by_item, gamma

    @cached_property
    def user_gamma(self) -> float:
        return _scaled_gamma(self._by_user, self._by_item) if self._gamma is None else self._gamma

    @cached_property
    def item_gamma(self) -> float:
        return _scaled_gamma(self._by_item, self._by_user) if self._gamma is None else self._gamma

    def users(self, anchor: Anchor) -> Weights:
        return _rbf(self._by_user, self._by_item, anchor.user, self.user_gamma)

    def items(self, anchor: Anchor) -> Weights:
        return _rbf(self._by_item, self._by_user, anchor.item, self.item_gamma)


class PopularitySelector:
    """The α% of users on each side of the anchor in popularity. Then the same for items, counted among those users."""

    def __init__(self, incidence: Incidence, alpha_percent: float) -> None:
        self._incidence, self._alpha_percent = incidence, alpha_percent

    def users(self, anchor: Anchor) -> Weights:
        return self._window(self._ranked_users, anchor.user, self._incidence.shape[0])

    def items(self, anchor: Anchor) -> Weights:
        popularity = _sums(self._incidence.by_item, self.users(anchor))
        return self._window(_ranked(popularity), anchor.item, len(popularity))

    @cached_property
    def _ranked_users(self) -> NDArray[np.intp]:
        return _ranked(np.diff(self._incidence.by_user.indptr))

    def _window(self, ranked: NDArray[np.intp], centre: int, count: int) -> Weights:
        place, reach = int(np.argmax(ranked == centre)), round(len(ranked) * self._alpha_percent / 100)
        weights = np.zeros(count, np.float32)
        weights[ranked[max(place - reach, 0) : place + reach + 1]] = 1
        return weights


def _ranked(popularity: NDArray[np.number]) -> NDArray[np.intp]:
    """Those with any purchase, the least popular first."""
    return np.argsort(popularity, kind="stable")[len(popularity) - np.count_nonzero(popularity) :]


def _lots(count: int, seed: int, stream: int) -> NDArray[np.float64]:
    """Random numbers, of which the first stay the same as `count` grows."""
    return np.random.default_rng([seed, stream]).random(count)


def _rbf(rows: Lists, columns: Lists, row: int, gamma: float) -> Weights:
    """For sets, ‖a − b‖² = |a| + |b| − 2|a ∩ b|."""
    sizes = np.diff(rows.indptr)
    sharers = np.concatenate([_members(columns, column) for column in _members(rows, row).tolist()])
    squared_distances = sizes + sizes[row] - 2 * np.bincount(sharers, minlength=len(sizes))
    return np.asarray(np.exp(-gamma * squared_distances), np.float32)


def _scaled_gamma(rows: Lists, columns: Lists) -> float:
    """Two rows, drawn in proportion to their sizes, lie 2 Σ q(1 − q) apart if a row holds a column with chance q."""
    chances = _sums(columns, np.diff(rows.indptr) / max(len(rows.indices), 1))
    return _TYPICAL_EXPONENT / max(float(2 * chances @ (1 - chances)), 1)


def _sums(lists: Lists, values: NDArray[np.floating]) -> NDArray[np.float64]:
    """The sum of `values` over the members of each list."""
    running = np.r_[0, np.cumsum(values[lists.indices], dtype=np.float64)]
    return np.asarray(np.diff(running[lists.indptr]))


def _members(lists: Lists, row: int) -> NDArray[np.int32]:
    return lists.indices[lists.indptr[row] : lists.indptr[row + 1]]
