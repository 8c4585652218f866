"""The papers' methods as budgeted stages: sliced, stored between slices, and fed new purchases on the way."""

from dataclasses import dataclass
from functools import partialmethod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from anytimerec.algorithms import jaccard_neighbors
from anytimerec.algorithms.local import fit_lsme, fit_mra
from anytimerec.algorithms.pairs import PairWork
from anytimerec.jit import clock
from anytimerec.model.ensemble import finished_anchors, local_name
from anytimerec.model.format import ModelFile
from anytimerec.model.model import JACCARD, SLIM, Model
from anytimerec.model.ranking import Shelf
from anytimerec.model.scorer import Scorer
from anytimerec.model.settings import Settings
from anytimerec.training import local, pairs
from anytimerec.training.advance import advance
from anytimerec.training.allowance import Allowance
from anytimerec.training.methods import LADDERS
from anytimerec.training.purchases import Purchases
from anytimerec.training.rows import JaccardStage

ORDERINGS = ["jaccard-arbitrary", "jaccard-popular", "jaccard-lsh"]
ENSEMBLES = ["lsme", "mra-borda", "mra-score"]
SMALL = {"local_models": 4, "l2": 2, "l1": 0.1, "neighbors": 10}


class Build:
    def __init__(self, method, owned, **overrides):
        self.model, self.owned = Model(Settings.of(method, overrides)), owned

    @property
    def purchases(self):
        buyers, items = np.nonzero(self.owned)
        return Purchases.of(buyers, items, np.zeros(len(items)), self.owned.shape)

    def slice(self, cpu_s=1000, changed=None):
        ladder, changed = LADDERS[self.model.settings.method], changed and np.array(changed)
        progress = advance(self.model, self.purchases, ladder, Allowance.of(cpu_s), changed)
        self.model = ModelFile.parse(memoryview(b"".join(ModelFile.of(progress.model).encode()))).model()
        return progress

    def scorer(self):
        scorer = Scorer(self.model)
        scorer.meet_anchors([self.purchases.profile(anchor) for anchor in scorer.anchors])
        return scorer

    def recommend(self, buyer):
        return self.scorer().recommend(self.purchases.profile(buyer), Shelf.open(np.zeros(self.owned.shape[1])), 5)


@dataclass
class Readings:
    """A CPU clock that ticks once each time it is read, so that a slice stops at the same point on any machine."""

    now_s: float = 0

    def __call__(self):
        self.now_s += 1
        return self.now_s


@pytest.fixture
def ticking(monkeypatch):
    monkeypatch.setattr(clock, "process_s", Readings())


def shop(seed, users=60, items=25):
    random = np.random.default_rng(seed)
    return random.random((users, items)) < 0.05 + random.random(items) / 3


@pytest.mark.parametrize("method", ORDERINGS)
@settings(max_examples=15)
@given(seed=st.integers(0, 10**6))
def test_purchases_returns_and_new_items_during_the_first_build_end_in_the_batch_table(method, seed):
    random, build = np.random.default_rng(seed), Build(method, shop(seed, 80, 300), neighbors=3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "process_s", Readings())
        patch.setattr(PairWork, "work", partialmethod(PairWork.work, 1000))
        for _ in range(3):
            assert not build.slice(12).complete
            buyer = int(random.integers(80))
            build.owned = np.pad(build.owned, ((0, 0), (0, 1)))
            build.owned[buyer, [-1, *random.integers(300, size=2)]] ^= True
            build.slice(0, [buyer])
    assert "pairs.place" in build.model.notes
    assert build.model.table(JACCARD).whole(303).nnz
    assert build.slice().complete
    expected = jaccard_neighbors(sparse.csr_array(build.owned), 3)
    np.testing.assert_array_equal(build.model.table(JACCARD).whole(303).toarray(), expected.toarray())


def test_a_finished_table_is_refreshed_and_not_started_again(monkeypatch):
    build = Build("jaccard-lsh", shop(0))
    build.slice()
    monkeypatch.delattr(pairs, "PairWork")
    build.owned[0] ^= True
    assert build.slice(changed=[0]).complete
    assert (build.model.table(JACCARD).whole(25) != jaccard_neighbors(sparse.csr_array(build.owned))).nnz == 0


@pytest.mark.parametrize("method", ENSEMBLES)
def test_a_sliced_ensemble_serves_all_along_and_ends_as_the_library_one(method, ticking):
    build, finished = Build(method, shop(1), **SMALL), set()
    for _ in range(500):
        complete = build.slice(20).complete
        finished.add(len(finished_anchors(build.model)))
        assert not max(finished) or len(build.recommend(0).items)
        if complete:
            break
    assert complete
    assert finished & {1, 2, 3}
    matrix, history = sparse.csr_array(build.owned), np.flatnonzero(build.owned[0])
    if method == "lsme":
        expected = build.owned[0] @ fit_lsme(matrix, **SMALL)
    else:
        expected = getattr(fit_mra(matrix, **SMALL), "borda" if method == "mra-borda" else "weighted")(history)
    expected[history] = 0
    assert build.recommend(0).scores == pytest.approx(np.sort(expected)[::-1][:5], rel=1e-3)


def test_new_purchases_retrain_the_local_models_that_they_affect_and_no_others():
    owned = np.kron(np.eye(2), shop(2, 30, 20)).astype(bool)  # two groups with nothing in common
    owned[:30, 0] = owned[:30, 1:6] = owned[30:, 20:26] = True
    build = Build("mra-score", owned, **SMALL | {"local_models": 8, "gamma": 0.3, "l1": 0})
    before = build.slice().model
    build.owned[:10, 6:9] ^= True
    after = build.slice(changed=[*range(10)]).model
    anchors = finished_anchors(after)
    retrained = [(before.table(local_name(a)).whole(40) != after.table(local_name(a)).whole(40)).nnz for a in anchors]
    assert [count > 0 for count in retrained] == [anchor < 30 for anchor in anchors]
    assert any(retrained)
    assert not all(retrained)


def test_an_erased_anchor_still_serves_and_is_then_replaced():
    build = Build("mra-score", shop(3), **SMALL)
    build.slice()
    erased, *kept = build.scorer().anchors
    build.owned[erased] = False
    assert len(build.recommend(kept[0]).items) == 5
    assert build.slice(changed=[erased]).complete
    assert build.scorer().anchors[:3] == kept
    assert len(build.scorer().anchors) == 4
    assert local_name(erased) not in build.model.tables | build.model.arrays


def test_an_ensemble_stays_within_its_bound(monkeypatch):
    monkeypatch.setattr(local, "MAX_WEIGHTS", 100)
    build = Build("lsme", shop(4), **SMALL)
    build.slice()
    assert sum(build.model.table(local_name(a)).whole(25).nnz for a in finished_anchors(build.model)) == 100


@pytest.mark.parametrize("method", ORDERINGS + ENSEMBLES)
def test_a_shop_may_start_with_nothing_and_end_with_nothing(method):
    build = Build(method, np.zeros((0, 0), bool), l1=0)
    assert build.slice().complete
    for owned, expected in [([[1]], []), ([[1], [1]], []), ([[1, 0], [1, 1]], [1]), ([[0, 0], [0, 0]], [])]:
        build.owned = np.array(owned, bool)
        assert build.slice(changed=[*range(len(owned))]).complete
        assert build.recommend(0).items.tolist() == expected
    assert not build.model.table(SLIM).whole(2).nnz


@pytest.mark.parametrize("method", ENSEMBLES)
def test_a_shop_that_grows_while_its_ensemble_trains_ends_with_the_batch_scores(method, ticking):
    whole = shop(5, 90, 30)
    build, batch = Build(method, whole[:30, :20], **SMALL), Build(method, whole, **SMALL)
    for users, items in (60, 25), (90, 30):
        for _ in range(3):
            assert not build.slice(25).complete
        build.owned = whole[:users, :items]
        build.slice(0, [*range(users)])
    assert build.slice(10**6).complete
    assert batch.slice(10**6).complete
    assert build.scorer().anchors == batch.scorer().anchors
    for buyer in range(10):
        assert build.recommend(buyer).scores == pytest.approx(batch.recommend(buyer).scores, abs=0.02)


def test_local_models_get_finished_although_some_jaccard_rows_always_wait(monkeypatch):
    build = Build("lsme", shop(6), **SMALL)
    before = build.slice().model.table(SLIM).whole(25)
    monkeypatch.setattr(JaccardStage, "work", lambda stage, allowance: False)
    for first in range(0, 20, 5):
        build.owned[first : first + 5] ^= True
        pending = build.slice(changed=[*range(first, first + 5)]).pending
    assert pending == {"jaccard": 25, "local": 0}
    assert (build.model.table(SLIM).whole(25) != before).nnz
