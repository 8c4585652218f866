"""How `auto` combines SLIM with what is selling. For user u and item j, with x the item's traits:

    score = exp(lift · x) · Σᵢ (eˢᵗᵉᵃᵈʸ + eʳᵉᶜᵉⁿᵗ · freshnessᵢ) · Wᵢⱼ / nᵈᵃᵐᵖⁱⁿᵍ     over the user's n items
          + typical share · exp(prior · (1, x))
          + surge
          + exp(again · (1, x, habits))                                      if the user owns j

Every input is relative to the shop's own level, so that one set of defaults suits shops of any size.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from anytimerec.algorithms.ragged import padded
from anytimerec.model.history import Eras, Profile, habits
from anytimerec.model.model import Model
from anytimerec.model.ranking import Floats, Items

Blend: TypeAlias = dict[str, list[float]]

CHOICES = "choices"  # a note: the fields of `Choices`
SALES = "sales"  # an array with a row for each item: its buyers, lines, first sale's age, and sales for each horizon

HORIZONS = 0.005, 0.03, 0.15  # ages
SALES_COLUMNS = 3 + len(HORIZONS)

# Rounded from fits to early windows of four public data sets.
DEFAULT: Blend = {
    "steady": [-1.0],
    "recent": [-0.65],
    "damping": [0.15],
    "lift": [-0.2, 0.5, 1.15, 0.05, 0.35, -0.5],
    "prior": [1.6, 1.15, 0.15, 0.8, -0.35, -0.35, 1.1],
    "again": [-1.0, 0.15, 0.2, 0.5, 0.2, 0.65, 0.15, 1.2, 0.05, 0.1, -0.3, 1.3],
}

_HALF_RECENCY_AGE = 0.02
_FRESH_AGE, _FRESH_RECENCY = 0.0003, 5
_HALF_PRIOR_LINES = 2_000  # in a shop of few lines, a lucky item's large share would drown every neighbor
_SALES_SMOOTHING, _REBUY_SMOOTHING = 2, 10  # sales and buyers at the shop's average, added to every item
_FEW_REBUYS, _YOUNGEST_AGE = 0.01, 0.03  # smaller differences than these mean little

# An item surges once its latest sales exceed this many times those just before, by more than luck would explain.
_SURGE_RISE, _LUCKY_SALES, _SURGE_WEIGHT = 1.5, 3, 100


class Choices(NamedTuple):
    """What validation has favoured for one shop."""

    blend: Blend = DEFAULT
    l2_factor: float = 1.0  # multiplies the setting `l2`
    local: bool = False  # an ensemble of local models takes the place of the one SLIM model

    @classmethod
    def of(cls, model: Model) -> "Choices":
        return cls(**model.notes.get(CHOICES, {}))


class Traits(NamedTuple):
    """Row j of `values` holds 1, and then the logarithms of these, each over what is usual in the shop:

    item j's buyers, its recent sales for each horizon, how often its buyers rebuy it, and the age of its first sale.
    A last row stands for any item that is newer than the model.
    """

    values: Floats
    typical_shares: Floats  # for each item that has sold, the market share of the item in a typical purchase
    surges: Floats

    @classmethod
    def of(cls, model: Model) -> "Traits":
        sales = model.arrays.get(SALES, np.zeros((0, SALES_COLUMNS), np.float32))
        buyers, lines, ages, *recent = (padded(column, model.item_count + 1) for column in sales.T)
        all_buyers, all_lines = max(float(buyers.sum()), 1), max(float(lines.sum()), 1)
        typical_buyers = float(np.square(buyers).sum()) / all_buyers
        usual_rebuys = all_lines / all_buyers - 1
        ratios = [
            (buyers + 1) / (typical_buyers + 1),
            *((r + _SALES_SMOOTHING) / (lines * (r.sum() / all_lines) + _SALES_SMOOTHING) for r in recent),
            ((lines - buyers + _REBUY_SMOOTHING * usual_rebuys) / (buyers + _REBUY_SMOOTHING) + _FEW_REBUYS)
            / (usual_rebuys + _FEW_REBUYS),
            (ages + _YOUNGEST_AGE) / (ages.max() + _YOUNGEST_AGE),
        ]
        values = np.stack([np.ones_like(buyers), *np.log(ratios)], axis=1)
        typical_share = np.float32(typical_buyers / all_buyers / (1 + _HALF_PRIOR_LINES / all_lines))
        return cls(values, (buyers > 0) * typical_share, _surges(recent[0], recent[1]))

    def lifts(self, blend: Blend) -> Floats:
        return power(self.values[:-1, 1:], blend["lift"])

    def prior(self, blend: Blend) -> Floats:
        return self.typical_shares[:-1] * power(self.values[:-1], blend["prior"]) + self.surges[:-1]

    def of_owned(self, profile: Profile, eras: Eras) -> tuple[Items, Floats]:
        """The items that a user owns. Each has its traits, and then the logarithms of how often the user bought it,
        of the latest and the mean recency of those lines, of the user's items, and of the user's lines per item.
        """
        owned, facts = habits(*profile, eras.ends_s, recency(eras))
        breadth = np.full((len(owned), 2), [len(owned), len(profile.items) / max(len(owned), 1)], np.float32)
        return owned, np.hstack([self.values.take(owned, 0, mode="clip"), np.log(facts), np.log(breadth)])


def _surges(latest: Floats, before: Floats) -> Floats:
    """Zero for most items. For one whose promotion has just begun, and which so has few buyers and no
    neighbors yet, enough to outrank what a history suggests. It is not fitted, since most windows hold no surge.
    """
    all_latest = max(float(latest.sum()), 1)
    expected = before * (all_latest / max(float(before.sum()), 1))
    excess = latest - _SURGE_RISE * expected - np.sqrt(latest + _LUCKY_SALES**2)
    return np.asarray(_SURGE_WEIGHT * np.maximum(excess, 0) / all_latest, np.float32)


def recency(eras: Eras) -> Floats:
    """For each era. It falls slowly, so that the oldest purchase still counts."""
    return np.asarray(1 / (1 + eras.ages / _HALF_RECENCY_AGE), np.float32)


def freshness(eras: Eras) -> Floats:
    """Recency, and much more for what was bought a moment ago: that tells what the user is shopping for now."""
    return np.asarray(recency(eras) + _FRESH_RECENCY / (1 + (eras.ages / _FRESH_AGE) ** 2), np.float32)


def power(logarithms: Floats, exponents: list[float]) -> Floats:
    # einsum stays on one thread, where a matrix product could wake BLAS's pool.
    return np.exp(np.einsum("...k,k->...", logarithms, np.array(exponents, np.float32)))  # type: ignore[no-any-return]
