"""A small build that touches the kernels of every method."""

import gc

import numpy as np

import anytimerec.builder.slices  # noqa: F401  # a worker's first slice should not pay for imports either
from anytimerec.events.fold import Runs, owned_purchases
from anytimerec.model.model import Model
from anytimerec.model.settings import Settings
from anytimerec.training.advance import advance
from anytimerec.training.allowance import Allowance
from anytimerec.training.methods import LADDERS, service_ladder
from anytimerec.training.purchases import Purchases

_BUYERS, _ITEMS, _LINES = 500, 100, 5_000


def rehearse() -> None:
    random, settings = np.random.default_rng(0), Settings.of("auto", {})
    buyers, items, times_s = (random.integers(1, end, _LINES) for end in (_BUYERS, _ITEMS, 10**7))
    purchases, ladder = Purchases.of(buyers, items, times_s, (_BUYERS, _ITEMS)), service_ladder(settings.method)
    model = advance(Model(settings), purchases, ladder, Allowance.of(1)).model
    changed = np.arange(2)
    advance(model, purchases.replace(changed, purchases.of_buyers(changed + 2)), ladder, Allowance.of(1), changed)
    for method in "jaccard-lsh", "mra-score":
        advance(Model(Settings.of(method, {"local_models": 1})), purchases, LADDERS[method], Allowance.of(1))
    owned_purchases(*Runs.unpack([]))
    gc.freeze()  # or a tenant would now and then pay for the collector's walk through Numba's objects
