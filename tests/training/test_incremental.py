"""After any purchases and returns, in slices of any size, a drained build equals a batch build."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from anytimerec.algorithms import fit_slim, jaccard_neighbors
from anytimerec.model.model import JACCARD, SLIM, Model
from anytimerec.model.settings import Settings
from anytimerec.training import purchases as purchases_module
from anytimerec.training.advance import advance
from anytimerec.training.allowance import Allowance
from anytimerec.training.methods import LADDERS
from anytimerec.training.purchases import Purchases

BUYERS, ITEMS, L2, L1 = 30, 20, 2.0, 0.1


def objective(matrix, weights):
    matrix, weights = matrix.toarray(), weights.toarray()
    return ((matrix - matrix @ weights) ** 2).sum() / 2 + L2 / 2 * (weights**2).sum() + L1 * weights.sum()


def purchases_of(owned):
    buyers, items = np.nonzero(owned)
    return Purchases.of(buyers, items, np.zeros(len(items)), owned.shape)


class Shop(RuleBasedStateMachine):
    @initialize(seed=st.integers(0, 99), neighbors=st.sampled_from([2, 5]), exact=st.booleans())
    def open(self, seed, neighbors, exact):
        self.owned = np.random.default_rng(seed).random((BUYERS, ITEMS)) < 0.15
        self.owned[25:], self.owned[:, 15:], self.item_count = False, False, 15
        self.model = Model(Settings("slim", neighbors=neighbors, l2=L2, l1=L1, exact=exact))
        self.purchases, self.changed = purchases_of(self.owned[:25, :15]), set()
        self.drain()

    @rule(buyer=st.integers(0, BUYERS - 1), items=st.lists(st.integers(0, ITEMS - 1), min_size=1, max_size=4))
    def buy_or_return(self, buyer, items):
        self.owned[buyer, items] ^= True
        self.item_count = max(self.item_count, max(items) + 1)
        self.changed.add(buyer)

    @rule(buyer=st.integers(0, BUYERS - 1))
    def erase(self, buyer):
        self.owned[buyer] = False
        self.changed.add(buyer)

    @rule(cpu_s=st.sampled_from([0, 0.001]))
    def build_a_little(self, cpu_s):
        self.slice(cpu_s)

    @rule()
    def drain(self):
        assert self.slice(1000).complete
        matrix, count, chosen = (
            purchases_of(self.owned[:, : self.item_count]).pairs(),
            self.item_count,
            self.model.settings,
        )
        expected = jaccard_neighbors(matrix, chosen.neighbors)
        np.testing.assert_array_equal(self.model.table(JACCARD).whole(count).toarray(), expected.toarray())
        batch = fit_slim(matrix, L2, L1, None if chosen.exact else chosen.neighbors)
        assert objective(matrix, self.model.table(SLIM).whole(count).T) == pytest.approx(objective(matrix, batch), 1e-3)

    def slice(self, cpu_s):
        changed, self.changed = np.array(sorted(self.changed), np.int64), set()
        self.purchases = self.purchases.replace(changed, purchases_of(self.owned[changed, : self.item_count]))
        progress = advance(self.model, self.purchases, LADDERS["slim"], Allowance.of(cpu_s), changed)
        self.model = progress.model
        return progress

    def teardown(self):
        if hasattr(self, "model"):
            self.drain()


@pytest.mark.parametrize("largest_buyer", [5_000, 5])
def test_a_drained_build_equals_a_batch_build(monkeypatch, largest_buyer):
    monkeypatch.setattr(purchases_module, "MAX_ITEMS_PER_BUYER", largest_buyer)
    Shop.TestCase.settings = settings(max_examples=40, stateful_step_count=20)
    Shop.TestCase().runTest()
