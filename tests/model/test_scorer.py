from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from anytimerec.evaluation.synthetic import generate
from anytimerec.model.blend import SALES, Traits
from anytimerec.model.history import Profile
from anytimerec.model.model import JACCARD, SLIM, TRENDING, Model
from anytimerec.model.ranking import NO_GROUP, Shelf
from anytimerec.model.scorer import Scorer
from anytimerec.model.settings import Settings
from anytimerec.model.table import Table
from anytimerec.model.weights import slim_columns
from anytimerec.training.advance import advance
from anytimerec.training.allowance import Allowance
from anytimerec.training.methods import service_ladder
from anytimerec.training.purchases import Purchases

DAY_S, NOW_S, FAR_FUTURE_S = 86_400, 1_300_000_000, 4_000_000_000


def numbers(*items):
    return np.array(items, np.int32)


def profile(*lines):
    """From (item, time) pairs."""
    return Profile(numbers(*(item for item, _ in sorted(lines))), np.array([t for _, t in sorted(lines)], np.uint32))


def built(lines, method="auto"):
    """From (buyer, item, time) triples."""
    buyers, items, times_s = np.array(lines, np.int64).reshape(-1, 3).T
    purchases = Purchases.of(buyers, items, times_s, (buyers.max(initial=-1) + 1, items.max(initial=-1) + 1))
    model = advance(Model(Settings.of(method, {})), purchases, service_ladder(method), Allowance.of(60)).model
    return Scorer(model), Shelf.open(purchases.incidence.popularity)


def pairs_shop():
    """Items 0 and 1 sell together, as do 2 and 3, equally well and all year round."""
    return [(n, 2 * (n % 2) + k, NOW_S - n // 2 * DAY_S) for n in range(400) for k in (0, 1)]


def obvious_list(scores, excluded, shelf, limit):
    totals = scores * shelf.boosts
    fallback = shelf.popularity * shelf.boosts * (scores == 0)
    listed, groups = [], {NO_GROUP}
    for item in sorted(range(len(scores)), key=lambda item: (-totals[item], -fallback[item], item)):
        group = shelf.groups[item]
        if totals[item] + fallback[item] > 0 and item not in excluded and (group == NO_GROUP or group not in groups):
            listed.append(item)
            groups.add(group)
    return listed[:limit]


@given(st.integers(0, 10**6), st.sampled_from(["jaccard-popular", "trending"]), st.integers(1, 40), st.integers(1, 40))
def test_any_rules_give_the_obvious_list(seed, method, known, on_shelf):
    """Whole numbers make ties, and the shelf may be shorter or longer than the model."""
    random = np.random.default_rng(seed)
    weights = random.choice([0, 0, 0, 1, 2], (known, known)).astype(np.float32)
    trending = random.integers(3, size=known).astype(np.float32)
    table = Table().put(np.arange(known), sparse.csr_array(weights))
    scorer = Scorer(Model(Settings(method), known, {JACCARD: table}, {TRENDING: trending}))
    shelf = Shelf(
        random.integers(3, size=on_shelf).astype(np.float32),
        random.choice([0, 0.5, 1, 1, 8], on_shelf).astype(np.float32),
        random.choice([NO_GROUP, 0, 0, 0, 1, 2][: random.integers(1, 7)], on_shelf).astype(np.int32),
    )
    owned, basket = np.sort(random.integers(45, size=4)), np.unique(random.integers(45, size=2)).astype(np.int32)
    history = np.union1d(owned, basket)
    scores = np.zeros(45, np.float32)
    scores[:known] = trending if method == "trending" else weights[history[history < known]].sum(axis=0)
    for limit in 1, 3, 50:
        ranking = scorer.recommend(profile(*((item, 0) for item in owned)), shelf, limit, basket)
        assert ranking.items.tolist() == obvious_list(scores[:on_shelf], history, shelf, limit)
        assert ranking.from_model.tolist() == [method != "trending" and scores[item] > 0 for item in ranking.items]
        assert (np.diff(ranking.scores) <= 0).all()
        assert (ranking.scores > 0).all()


def test_threads_get_the_answers_that_one_thread_gets():
    scorer, shelf = built(pairs_shop())

    def answer(n):
        return scorer.recommend(profile((n % 4, NOW_S)), shelf, 3).items.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer, range(2_000))) == list(map(answer, range(2_000)))


def test_a_recent_purchase_counts_for_more_and_an_ancient_one_still_counts():
    scorer, shelf = built([*pairs_shop(), (400, 4, NOW_S - 50 * DAY_S)])
    for recent, ancient in (0, 2), (2, 0):
        history = profile((recent, NOW_S), (ancient, 1))
        ranking = scorer.recommend(history, shelf, 3)
        assert ranking.items.tolist() == [recent + 1, ancient + 1, 4]
        assert ranking.from_model.tolist() == [True, True, False]
        assert scorer.explain_recommend(history, ranking.items) == [[recent], [ancient], []]


def test_the_basket_counts_as_bought_just_now_and_is_never_recommended():
    scorer, shelf = built(pairs_shop())
    history = profile((0, 1), (2, 1))
    assert scorer.recommend(history, shelf, 4, numbers(2)).items.tolist() == [3, 1]
    assert sorted(scorer.recommend(history, shelf, 4, numbers(2), include_purchased=True).items) == [0, 1, 3]


def test_of_two_equal_neighbors_the_rising_one_comes_first():
    for rising, fading in (1, 2), (2, 1):
        lines = [(n, item, NOW_S - 100 * DAY_S) for n in range(20) for item in (0, 1, 2)]
        lines += [(20 + n, rising, NOW_S - n) for n in range(20)] + [(40 + n, fading, 1 + n) for n in range(20)]
        scorer, shelf = built(lines)
        assert scorer.recommend(profile((0, NOW_S)), shelf, 2).items.tolist() == [rising, fading]


@pytest.mark.parametrize(("days_ago", "expected"), [(0, [100, 1]), (1_000, [1])])
def test_a_new_item_outranks_a_neighbor_only_while_it_surges(days_ago, expected):
    lines = [(n, 2 * (n % 50) + k, NOW_S - DAY_S - n * 10_000) for n in range(20_000) for k in (0, 1)]
    lines += [(20_000 + n, 100, NOW_S - days_ago * DAY_S) for n in range(50)]
    scorer, shelf = built(lines)
    assert scorer.recommend(profile((0, NOW_S)), shelf, len(expected)).items.tolist() == expected


@pytest.mark.parametrize(
    ("usual", "risen", "surging"),
    [(1, 60, True), (1_000, 60_000, True), (0.05, 3, False), (1_000, 1_500, False)],
    ids=["a promotion", "the same in a huge shop", "a few lucky sales", "a mild rise in a huge shop"],
)
def test_a_surge_needs_a_steep_rise_that_luck_does_not_explain(usual, risen, surging):
    sales = np.full((1_000, 6), 200 * usual, np.float32)
    sales[:, 3], sales[0, 3] = usual, risen
    surges = Traits.of(Model(Settings("auto"), len(sales), arrays={SALES: sales})).surges
    assert surges[0] > 1 if surging else surges[0] < 0.01
    assert not surges[1:].any()


def test_a_stranger_gets_labelled_fallbacks():
    scorer, shelf = built(pairs_shop())
    ranking = scorer.recommend(profile(), shelf, 10)
    assert sorted(ranking.items) == [0, 1, 2, 3]
    assert not ranking.from_model.any()


@pytest.mark.parametrize("method", ["bestsellers", "trending"])
def test_the_plainest_methods_ignore_the_neighbors(method):
    scorer, shelf = built([*pairs_shop(), *((400 + n, 3, NOW_S) for n in range(9))], method)
    ranking = scorer.recommend(profile((0, NOW_S)), shelf, 3)
    assert ranking.items[0] == 3
    assert not ranking.from_model.any()


@pytest.mark.parametrize("later_s", [NOW_S + 15 * 365 * DAY_S, FAR_FUTURE_S])
def test_one_much_later_purchase_leaves_trends_and_recency_alone(later_s):
    lines = [*pairs_shop(), *((400 + n, 4, NOW_S - n) for n in range(20)), (420, 5, later_s)]
    scorer, shelf = built(lines)
    assert scorer.bestsellers(shelf, 1, trending=True).items.tolist() == [4]
    assert scorer.bestsellers(shelf, 1).items.tolist() == [0]
    scores = dict(zip(*scorer.recommend(profile((0, 1), (2, NOW_S)), shelf, 9)[:2], strict=True))
    assert scores[3] > 1.1 * scores[1]


def test_an_undated_shop_trends_by_its_sales_and_still_has_neighbors():
    lines = [(buyer, item, 0) for buyer, item, _ in pairs_shop()] + [(400 + n, 3, 0) for n in range(30)]
    scorer, shelf = built(lines)
    assert scorer.bestsellers(shelf, 1, trending=True).items.tolist() == [3]
    assert scorer.recommend(profile((0, 0)), shelf, 1).items.tolist() == [1]


def test_one_huge_order_counts_for_less_than_several_small_ones():
    lines = [(0, item, NOW_S) for item in range(50)] + [(1, 50, NOW_S)]
    scorer, shelf = built(lines)
    assert scorer.bestsellers(shelf, 1, trending=True).items.tolist() == [50]


@pytest.mark.parametrize("lines", [[], [(0, 0, 0)], [(0, 0, 1), (0, 1, 2)], [(0, 0, 1), (1, 0, FAR_FUTURE_S)]])
def test_the_smallest_shops_answer_every_query(lines):
    scorer, shelf = built(lines)
    others = sorted({item for _, item, _ in lines} - {0})
    history = profile((0, 1), (7, 2))
    assert scorer.recommend(history, shelf, 5).items.tolist() == others
    assert scorer.similar(numbers(0), shelf, 5).items.tolist() == others
    assert scorer.buy_again(history, shelf, 5).items.tolist() == [0][: len(lines)]
    assert np.isfinite(scorer.recommend(history, shelf, 5, include_purchased=True).scores).all()


@pytest.mark.parametrize(
    ("lines", "first"),
    [
        pytest.param([(0, NOW_S), (2, NOW_S), (2, NOW_S - DAY_S)], 2, id="more often"),
        pytest.param([(0, NOW_S - 150 * DAY_S), (2, NOW_S)], 2, id="more recently"),
        pytest.param([(0, NOW_S), (1, NOW_S)], 1, id="rebought by others"),
    ],
)
def test_repeat_purchases_are_ranked_by_habit(lines, first):
    shop = pairs_shop()
    scorer, shelf = built(shop + [(buyer, 1, time_s - DAY_S) for buyer, item, time_s in shop if item == 1])
    ranking = scorer.buy_again(profile(*lines), shelf, 10)
    assert ranking.items.tolist() == [first, 0]
    mixed = scorer.recommend(profile(*lines), shelf, 10, include_purchased=True).items.tolist()
    assert sorted(mixed) == [0, 1, 2, 3]
    assert mixed.index(first) < mixed.index(0)


def test_an_item_newer_than_the_model_can_be_bought_again():
    scorer, _ = built(pairs_shop())
    assert scorer.buy_again(profile((9, NOW_S)), Shelf.open(np.ones(10)), 5).items.tolist() == [9]


def test_stand_ins_predict_about_as_many_buyers_as_the_columns_that_they_stand_for():
    shop = generate(1_900, 300, 60)
    scorer, shelf = built(np.c_[shop.users, shop.items, shop.times_ms // 1000])
    untrained = scorer.model.copy()
    del untrained.tables[SLIM]
    stand_ins, columns = (slim_columns(model) @ shelf.popularity for model in (untrained, scorer.model))
    np.testing.assert_allclose(stand_ins, columns, rtol=0.5)
