from dataclasses import replace

import numpy as np
import pytest

from anytimerec.evaluation.synthetic import generate
from anytimerec.model.blend import DEFAULT, Choices
from anytimerec.model.format import ModelFile
from anytimerec.model.model import JACCARD, SLIM, Model
from anytimerec.model.scorer import Scorer
from anytimerec.model.settings import Settings
from anytimerec.model.weights import ENSEMBLE, slim_columns
from anytimerec.training import tuning, validation
from anytimerec.training.advance import advance
from anytimerec.training.allowance import Allowance
from anytimerec.training.fitting import examples
from anytimerec.training.methods import LADDERS
from anytimerec.training.purchases import Purchases
from anytimerec.training.rungs import choose
from anytimerec.training.validation import FOLDS, Fold, Plan, Quality

SHOP = generate(15_000, 1_000, 300)
NEWS = np.arange(SHOP.user_count)


def purchases_of(shop, dated=True):
    return Purchases.of(shop.users, shop.items, shop.times_ms // 1000 * dated, (shop.user_count, shop.item_count))


def build(purchases, model=None, changed=None, cpu_s=60, **settings):
    model = model or Model(Settings.of("auto", {"local_models": 2} | settings))
    return advance(model, purchases, LADDERS["auto"], Allowance.of(cpu_s), changed)


def through_a_file(model):
    return ModelFile.parse(memoryview(b"".join(ModelFile.of(model).encode()))).model()


def lines_of(purchases):
    buyers = np.repeat(np.arange(purchases.buyer_count), np.diff(purchases.bounds))
    return set(zip(buyers.tolist(), purchases.items.tolist(), purchases.times_s.tolist(), strict=True))


@pytest.fixture(scope="module")
def tuned():
    return build(purchases_of(SHOP))


def test_a_tuned_model_reports_its_quality_and_keeps_nothing_of_the_trials(tuned):
    assert tuned.complete
    summary = tuned.model.notes["summary"]
    assert summary["ndcg"] > 1.25 * summary["bestsellers_ndcg"] > 0
    assert [name for name in [*tuned.model.tables, *tuned.model.arrays, *tuned.model.notes] if "trial" in name] == []


def test_the_fitted_blend_beats_the_defaults_on_purchases_after_all_that_it_saw():
    everything = purchases_of(SHOP)
    future = Fold(everything, Plan.of(everything), 0)
    model = build(future.train).model
    defaults = model.copy()
    choose(defaults, Choices.of(model)._replace(blend=DEFAULT))
    for repeats in False, True:
        fitted, default = future.measure([Scorer(model), Scorer(defaults)], repeats, Allowance.of(60))
        assert fitted.beats(default, 2)


def test_slices_that_pass_through_files_reach_a_complete_and_equally_good_model(tuned):
    progress, slices = build(purchases_of(SHOP), cpu_s=0), 0
    while not progress.complete:
        slices += 1
        assert slices < 200
        progress = build(purchases_of(SHOP), through_a_file(progress.model), cpu_s=0.1 + 0.02 * slices)
    assert slices > 1
    assert progress.model.notes["summary"]["ndcg"] == pytest.approx(tuned.model.notes["summary"]["ndcg"], rel=0.1)


def test_tuning_waits_for_enough_new_data():
    first = build(purchases_of(SHOP[:12_000])).model
    assert build(purchases_of(SHOP[:12_000]), first).work_s == 0
    assert build(purchases_of(SHOP[:13_000]), first, NEWS, cpu_s=0).pending["tuning"] == 0
    assert build(purchases_of(SHOP[:14_000]), first, NEWS, cpu_s=0).pending["tuning"] > 0


def test_a_small_shop_keeps_the_defaults():
    progress = build(purchases_of(SHOP[:1_500]))
    assert progress.complete
    assert Choices.of(progress.model) == Choices()


def test_a_shop_of_single_purchases_has_no_evidence_and_keeps_the_defaults():
    progress = build(purchases_of(replace(SHOP, users=np.arange(len(SHOP)), user_count=len(SHOP))))
    assert progress.complete
    assert Choices.of(progress.model) == Choices()
    assert "ndcg" not in progress.model.notes["summary"]


@pytest.mark.parametrize(
    "purchases",
    [purchases_of(SHOP, dated=False), purchases_of(replace(SHOP, users=SHOP.orders, user_count=len(SHOP)))],
    ids=["undated", "only guests"],
)
def test_a_shop_with_no_later_purchases_is_validated_on_drawn_ones(purchases):
    assert not Plan.of(purchases).by_time
    summary = build(purchases).model.notes["summary"]
    assert summary["ndcg"] > 1.25 * summary["bestsellers_ndcg"] > 0


@pytest.mark.parametrize("dated", [True, False])
def test_no_fold_trains_on_what_it_or_a_later_fold_holds_out(dated):
    purchases = purchases_of(SHOP, dated)
    folds = [Fold(purchases, Plan.of(purchases), number) for number in range(FOLDS)]
    for number, fold in enumerate(folds):
        users, bought = fold.truth(repeats=False)
        held_out = set(zip(users[bought.tocoo().row].tolist(), bought.indices.tolist(), strict=True))
        assert len(held_out) > 500
        for earlier in folds[number:]:
            assert not held_out & {line[:2] for line in lines_of(earlier.train)}


@pytest.mark.parametrize(("grown", "competes"), [(SHOP, True), (SHOP[3_000:], False)])
def test_the_incumbent_competes_only_on_purchases_that_it_never_saw(monkeypatch, grown, competes):
    """With evidence out of reach, a round ends with whichever choices it started from."""
    monkeypatch.setattr(Quality, "beats", lambda *_: False)
    model = build(purchases_of(SHOP[:13_000] if competes else SHOP)).model
    own = Choices(DEFAULT | {"damping": [0.77]}, 3.0)
    choose(model, own)
    assert Choices.of(build(purchases_of(grown), model, NEWS).model) == (own if competes else Choices())


@pytest.mark.parametrize(("standard_errors", "adopted"), [(2, {"prior", "again"}), (-1, {"again"}), (-3, set())])
def test_a_fit_for_new_items_must_win_and_one_for_repeats_must_not_clearly_lose(monkeypatch, standard_errors, adopted):
    monkeypatch.setattr(Quality, "beats", lambda _, __, needed: standard_errors > needed)
    blend = Choices.of(build(purchases_of(SHOP)).model).blend
    assert {part for part in ("prior", "again") if blend[part] != DEFAULT[part]} == adopted


def test_a_date_in_the_far_future_moves_no_window():
    times_ms = SHOP.times_ms.copy()
    times_ms[-1] = 4 * 10**12
    assert Plan.of(purchases_of(replace(SHOP, times_ms=times_ms))) == Plan.of(purchases_of(SHOP))


def test_a_large_shop_is_tuned_on_a_sample_of_its_buyers(monkeypatch):
    monkeypatch.setattr(validation, "MAX_LINES", 10_000)
    purchases = purchases_of(SHOP)
    assert len(Fold(purchases, Plan.of(purchases), 0).train.items) < 10_000
    summary = build(purchases).model.notes["summary"]
    assert summary["ndcg"] > 1.25 * summary["bestsellers_ndcg"]


@pytest.mark.parametrize("repeats", [False, True])
def test_the_fit_spells_out_the_scores_that_are_served(tuned, repeats):
    """They differ only by the faint weights that the scorer leaves out."""
    purchases = purchases_of(SHOP)
    fold, scorer = Fold(purchases, Plan.of(purchases), 0), Scorer(tuned.model)
    blend = {part: np.float32(numbers) for part, numbers in Choices.of(tuned.model).blend.items()}
    spelled = sum(term.value(blend) for term in examples(fold, scorer, repeats, Allowance.of(60)).terms)[:, :5]
    users, bought = fold.truth(repeats)
    lists = fold.ranked(scorer, users, repeats)
    served = [
        scorer.recommend(fold.train.profile(user), fold.shelf, 5, include_purchased=repeats).scores
        for row, user in enumerate(users)
        if np.isin(lists[row], bought[[row]].indices).any()
    ]
    assert np.median(spelled / served) < 1.03
    assert (spelled / served > 0.999).all()
    np.testing.assert_allclose(spelled, served, rtol=0.25)


def test_a_favoured_penalty_retrains_the_served_columns(monkeypatch):
    monkeypatch.setattr(tuning, "_MODEL_EVIDENCE", -np.inf)
    monkeypatch.setattr(tuning, "_STEPS", [tuning._Step(0, "challenge", l2_factor=1 / 3)])
    purchases = purchases_of(SHOP)
    model = build(purchases, l2=900).model
    assert Choices.of(model).l2_factor == 1 / 3
    expected = advance(Model(replace_l2(model.settings, 300)), purchases, LADDERS["slim"], Allowance.of(60)).model
    np.testing.assert_allclose(slim_columns(model).toarray(), slim_columns(expected).toarray(), atol=2e-3)


def replace_l2(settings, l2):
    return Settings.of("slim", {"l2": l2, "l1": settings.l1, "neighbors": settings.neighbors})


def test_an_ensemble_is_trained_and_served_only_while_validation_favours_it(monkeypatch, tuned):
    assert sorted(tuned.model.tables) == [JACCARD, SLIM]
    monkeypatch.setattr(tuning, "_MODEL_EVIDENCE", -np.inf)
    progress = build(purchases_of(SHOP))
    model = progress.model
    assert progress.complete
    assert (slim_columns(model) != model.table(ENSEMBLE).whole(model.item_count)).nnz == 0
    assert (slim_columns(model) != model.table(SLIM).whole(model.item_count)).nnz > 0
    choose(model, Choices())
    assert sorted(model.tables) == [JACCARD, SLIM]
    assert (slim_columns(model) != model.table(SLIM).whole(model.item_count)).nnz == 0


def test_a_gain_within_the_noise_or_on_few_users_is_no_evidence():
    noise = np.random.default_rng(0).normal(size=400)
    rival = Quality(noise, np.zeros(400))
    assert Quality(noise, noise - noise.mean() + 0.15).beats(rival, 2)
    assert not Quality(noise, noise - noise.mean() + 0.05).beats(rival, 2)
    assert not Quality(noise[:10], np.ones(10)).beats(Quality(noise[:10], np.zeros(10)), 2)
