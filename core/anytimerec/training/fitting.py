"""Fit a blend to one fold.

Each user's best-ranked items are the candidates. The fit makes it most likely that the user picks those which they went
on to buy, with chances in proportion to a power of the scores. A penalty draws it towards the default blend.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from anytimerec.algorithms.ragged import Bounds
from anytimerec.jit import kernel
from anytimerec.model.blend import DEFAULT, Blend, Traits, freshness
from anytimerec.model.history import Eras, weigh
from anytimerec.model.ranking import NO_ITEMS, Floats, Items
from anytimerec.model.scorer import Scorer
from anytimerec.model.table import Rows
from anytimerec.model.weights import slim_columns, unit_scale
from anytimerec.training.allowance import Allowance
from anytimerec.training.validation import DEPTH, Fold

# The parts of a blend that rank new items, and that rank repeat purchases.
PARTS = {False: ["steady", "recent", "damping", "lift", "prior"], True: ["again"]}

# One window shows only a few items rising and falling, however many users it has. So part of the penalty never fades.
_PENALTY, _PENALTY_USERS = 0.01, 0.4
_LEVELLING = 0.7  # at 1 every user would weigh the same, and at 0 every purchase
_REACH = 4.0  # of each number from its default
_STOPPING: Any = {"maxfun": 40, "ftol": 1e-5}


class Term(NamedTuple):
    """Adds base · exp(Σ inputs[part] · blend[part]) to the scores. Each array starts with users × candidates."""

    base: Floats
    inputs: dict[str, Floats]

    def value(self, blend: dict[str, Floats]) -> Floats:
        exponents = sum(np.einsum("uck,k->uc", x, blend[part]) for part, x in self.inputs.items())
        return self.base * np.exp(np.asarray(exponents, np.float32))


class Examples(NamedTuple):
    terms: list[Term]
    hits: Floats  # the candidates that were bought, with their weights


def examples(fold: Fold, scorer: Scorer, repeats: bool, allowance: Allowance) -> Examples:
    """Spell out the formula of `model.blend` for the users who bought any of their candidates."""
    model, (users, bought) = scorer.model, fold.truth(repeats)
    traits, eras, columns = Traits.of(model), Eras.stored_in(model), slim_columns(model)
    scale, weights, by_era = unit_scale(model, columns), Rows.of(columns), freshness(eras)
    history = np.zeros((model.item_count, 2), np.float32)

    def describe(chunk: slice) -> list[NDArray[np.generic]]:
        lists, truth = fold.ranked(scorer, users[chunk], repeats), bought[chunk]
        picked = truth[np.arange(len(lists)).repeat(DEPTH), np.maximum(lists, 0).ravel()]
        hits = picked.reshape(lists.shape) * (lists >= 0)
        hits /= np.maximum(hits.sum(axis=1, keepdims=True), 1) ** _LEVELLING
        kept = hits.any(axis=1)
        lists, count = lists[kept], np.count_nonzero(kept)
        sums, breadths = np.zeros((count, DEPTH, 2), np.float32), np.zeros((count, 1, 1), np.float32)
        habits = np.zeros((count, DEPTH, len(DEFAULT["again"]) if repeats else 1), np.float32)
        for row, user in enumerate(users[chunk][kept].tolist()):
            profile = fold.train.profile(user)
            known, recencies = weigh(*profile, NO_ITEMS, eras.ends_s, by_era, 0.0)
            _sum_weights(*weights, known, recencies, lists[row], history, sums[row])
            breadths[row] = len(known)
            if repeats:
                places = np.searchsorted(known, lists[row]).clip(max=len(known) - 1)
                habits[row] = traits.of_owned(profile, eras)[1][places] * (known[places] == lists[row])[:, None]
        return [lists, hits[kept], sums * scale, breadths, habits]

    chunks = Allowance(allowance.deadline_s).run(fold.costs(users), describe)  # on one thread: they share `history`
    if not chunks:
        return Examples([], np.zeros((0, DEPTH), np.float32))
    lists, hits, sums, breadths, habits = (np.concatenate(arrays) for arrays in zip(*chunks, strict=True))
    of_items, one = traits.values[lists], np.ones((1, 1, 1), np.float32)  # padding picks the row of an unsold item
    shared = {"lift": np.ascontiguousarray(of_items[..., 1:]), "damping": -np.log(breadths)}
    terms = [
        Term(sums[..., 0].copy(), {"steady": one} | shared),
        Term(sums[..., 1].copy(), {"recent": one} | shared),
        Term(traits.typical_shares[lists], {"prior": of_items}),
        Term(traits.surges[lists], {}),
    ]
    return Examples([*terms, Term(habits[..., 0].copy(), {"again": habits})] if repeats else terms, hits)


def fit(examples: Examples, start: Blend, parts: Sequence[str], allowance: Allowance) -> Blend:
    """Improve these parts of the blend by L-BFGS, until it converges or the allowance is spent."""
    if not len(examples.hits):
        return start
    fixed = {part: np.array(values, np.float32) for part, values in start.items()}
    free = [term for term in examples.terms if not term.inputs.keys().isdisjoint(parts)]
    rest = sum(term.value(fixed) for term in examples.terms if term.inputs.keys().isdisjoint(parts)) + np.float32(1e-20)
    centre = np.concatenate([*(DEFAULT[part] for part in parts), [0]])  # the last is the logarithm of the power
    ends, penalty = np.cumsum([len(DEFAULT[part]) for part in parts]), _PENALTY + _PENALTY_USERS / len(examples.hits)
    hits = examples.hits / examples.hits.sum()
    best = np.inf, start

    def objective(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        nonlocal best
        if allowance.left_s <= 0:
            raise TimeoutError
        blend = dict(zip(parts, np.split(point.astype(np.float32), ends), strict=False))
        values = [term.value(fixed | blend) for term in free]
        scores = np.asarray(sum(values, rest))
        loss, by_score, by_power = _cross_entropy(scores, hits, float(np.exp(point[-1])))
        slopes = {part: np.zeros(len(blend[part])) for part in parts}
        for term, value in zip(free, values, strict=True):
            value *= by_score
            for part, inputs in term.inputs.items():
                slopes[part] += np.einsum("uc,uck->k", value, inputs)
        loss += penalty * float(np.square(point - centre).sum())
        if loss < best[0]:
            best = loss, start | {part: numbers.astype(float).round(4).tolist() for part, numbers in blend.items()}
        return loss, np.concatenate([*slopes.values(), [by_power]]) + 2 * penalty * (point - centre)

    bounds = optimize.Bounds(centre - _REACH, centre + _REACH)
    with suppress(TimeoutError), np.errstate(all="ignore"):  # a wild trial step is simply not the best
        optimize.minimize(objective, centre, jac=True, method="L-BFGS-B", bounds=bounds, options=_STOPPING)
    return best[1]


def _cross_entropy(scores: Floats, hits: Floats, power: float) -> tuple[float, Floats, float]:
    """The loss, and its slopes by the scores and by the logarithm of the power."""
    logits = power * np.log(scores / scores.max(axis=1, keepdims=True))
    chances = np.exp(logits)
    totals = chances.sum(axis=1, keepdims=True)
    by_logit = chances * (hits.sum(axis=1, keepdims=True) / totals) - hits
    loss = (hits * (np.log(totals) - logits)).sum(dtype=np.float64)
    return float(loss), by_logit * power / scores, float((by_logit * logits).sum())


@kernel
def _sum_weights(
    bounds: Bounds,
    sources: Items,
    weights: Floats,
    known: Items,
    recencies: Floats,
    candidates: Items,
    history: Floats,
    sums: Floats,
) -> None:
    """For each candidate j, Σᵢ Wᵢⱼ and Σᵢ recencyᵢ · Wᵢⱼ over the known items. `history` is scratch space of zeros."""
    for at, item in enumerate(known):
        history[item, 0], history[item, 1] = 1, recencies[at]
    for place, candidate in enumerate(candidates):
        if candidate >= 0:
            steady = recent = np.float32(0)
            for entry in range(np.uint64(bounds[candidate]), np.uint64(bounds[candidate + 1])):
                steady += weights[entry] * history[np.uint32(sources[entry]), 0]
                recent += weights[entry] * history[np.uint32(sources[entry]), 1]
            sums[place, 0], sums[place, 1] = steady, recent
    for item in known:
        history[item, 0] = history[item, 1] = 0
