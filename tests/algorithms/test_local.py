"""Each step of the local ensembles, against Fan and Ning's equations in dense NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.linear_model import ElasticNet

from anytimerec.algorithms import Incidence, aggregation, local
from anytimerec.algorithms.aggregation import LocalModels
from anytimerec.algorithms.anchors import Anchor, KernelSelector, PopularitySelector, draw_anchors
from anytimerec.algorithms.local import combine, fit_lsme, fit_mra, largest

seeds = st.integers(0, 10**6)
histories = st.lists(st.integers(0, 14), unique=True)


def shop(seed, users=30, items=15):
    random = np.random.default_rng(seed)
    return ((random.random((users, items)) < random.random(items) / 2) | np.eye(users, items, dtype=bool)).astype(float)


def incidence_of(bought):
    return Incidence.of(sparse.csr_array(bought))


def random_weights(seed, models=4, items=15):
    random = np.random.default_rng(seed)
    return (random.integers(1, 9, (models, items, items)) * (random.random((models, items, items)) < 0.3)).astype("f4")


def rbf(rows, row, gamma):
    return np.exp(-gamma * ((rows - row) ** 2).sum(axis=1))


@given(seed=seeds, count=st.integers(1, 40))
def test_anchors_are_purchases_of_distinct_users(seed, count):
    bought = shop(seed)
    anchors = draw_anchors(incidence_of(bought), count, seed)
    assert len({user for user, _ in anchors}) == len(anchors) == min(count, bought.any(axis=1).sum())
    assert all(bought[anchor] for anchor in anchors)


def test_each_user_is_equally_likely_and_so_is_each_of_their_items():
    bought = np.array([[1, 1, 1, 1], [1, 0, 0, 0.0]])
    incidence, drawn = incidence_of(bought), np.zeros_like(bought)
    for seed in range(2000):
        drawn[draw_anchors(incidence, 1, seed)[0]] += 1 / 2000
    assert drawn == pytest.approx(bought / bought.sum(axis=1, keepdims=True) / 2, abs=0.03)


@given(seeds)
def test_a_new_user_displaces_at_most_one_anchor(seed):
    bought = shop(seed)
    before, after = (set(draw_anchors(incidence_of(part), 5, seed)) for part in (bought[:-1], bought))
    assert len(before - after) <= 1


@given(seed=seeds, gamma=st.floats(0, 2))
def test_kernels_follow_equations_3_6_and_3_7(seed, gamma):
    bought = shop(seed)
    kernels = KernelSelector(incidence_of(bought), gamma)
    assert kernels.users(Anchor(3, 3)) == pytest.approx(rbf(bought, bought[3], gamma), rel=1e-5)
    assert kernels.items(Anchor(3, 3)) == pytest.approx(rbf(bought.T, bought[:, 3], gamma), rel=1e-5)


@given(seeds)
def test_gamma_is_a_quarter_over_the_mean_squared_distance_between_two_purchases(seed):
    bought = shop(seed)
    users, items = np.nonzero(bought)
    kernels = KernelSelector(incidence_of(bought))
    for gamma, rows in ((kernels.user_gamma, bought[users]), (kernels.item_gamma, bought.T[items])):
        assert gamma == pytest.approx(0.25 / cdist(rows, rows, "sqeuclidean").mean())


@given(seed=seeds, alpha=st.integers(1, 100))
def test_the_popularity_window_reaches_alpha_percent_to_each_side(seed, alpha):
    def window(popularity, centre):
        ranked = sorted(np.flatnonzero(popularity), key=popularity.__getitem__)
        reach = round(len(ranked) * alpha / 100)
        return sorted(one for place, one in enumerate(ranked) if abs(place - ranked.index(centre)) <= reach)

    bought = shop(seed)
    selector, users = PopularitySelector(incidence_of(bought), alpha), window(bought.sum(axis=1), 3)
    assert np.flatnonzero(selector.users(Anchor(3, 3))).tolist() == users
    assert np.flatnonzero(selector.items(Anchor(3, 3))).tolist() == window(bought[users].sum(axis=0), 3)


@given(seeds)
def test_lsme_averages_each_weight_over_the_models_that_have_it(seed):
    weights = random_weights(seed)
    expected = weights.sum(axis=0) / np.maximum((weights > 0).sum(axis=0), 1)
    assert combine([sparse.csr_array(matrix) for matrix in weights]).toarray() == pytest.approx(expected)


@given(seed=seeds, history=histories)
def test_weighted_scores_follow_equation_2_4(seed, history):
    weights, profiles, user = random_weights(seed), shop(seed, users=4), np.isin(np.arange(15), history)
    item_kernels = np.random.default_rng(seed).uniform(0.1, 1, (4, 15)).astype("f4")
    models = LocalModels(weights, item_kernels, user_gamma=0.3)
    models.meet([np.flatnonzero(profile) for profile in profiles])
    kernels = rbf(profiles, user, 0.3)[:, None] * item_kernels
    assert models.weighted(history) == pytest.approx((kernels * (user @ weights)).sum(0) / kernels.sum(0), rel=1e-4)


@given(seed=seeds, history=histories, length=st.sampled_from([1, 4, 100]))
def test_borda_adds_up_places_in_each_models_list(seed, history, length):
    weights, user = random_weights(seed), np.isin(np.arange(15), history)
    expected = np.zeros(15)
    for scores in user @ weights:
        ahead = (scores[~user] > scores[:, None]).sum(axis=1)
        expected += (scores > 0) * np.maximum(length - ahead, 0) / length / 4
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(aggregation, "BORDA_LIST_LENGTH", length)
        assert LocalModels(weights, np.ones((4, 15), "f4"), 0).borda(history) == pytest.approx(expected)


def test_a_user_far_from_every_anchor_is_scored_by_the_nearest():
    weights = random_weights(0, models=2)
    models = LocalModels(weights, np.ones((2, 15), "f4"), user_gamma=1000)
    models.meet([[5, 6, 7], [5, 6]])
    assert models.weighted([0, 99]) == pytest.approx(weights[1, 0])


@settings(max_examples=5)
@given(seeds)
def test_one_local_model_is_an_elastic_net_on_the_weighted_data(seed):
    bought, l2, l1 = shop(seed), 1.0, 0.05
    (anchor,) = draw_anchors(incidence_of(bought), 1, seed)
    data = rbf(bought, bought[anchor.user], 0.02)[:, None] * bought * rbf(bought.T, bought[:, anchor.item], 0.02)
    net = ElasticNet((l2 + l1) / 30, l1_ratio=l1 / (l2 + l1), fit_intercept=False, positive=True, tol=1e-8)
    expected = np.array([net.fit(data * (np.arange(15) != item), data[:, item]).coef_.copy() for item in range(15)]).T
    models = fit_mra(sparse.csr_array(bought), 1, gamma=0.02, l2=l2, l1=l1, neighbors=None, seed=seed)
    assert np.array([models.weighted([item]) for item in range(15)]) == pytest.approx(expected, abs=0.02)


def test_threads_do_not_change_the_ensemble():
    alone, parallel = (fit_lsme(sparse.csr_array(shop(0)), l2=1, l1=0.1, threads=threads) for threads in (1, 3))
    assert alone.nnz
    assert (alone != parallel).nnz == 0


def test_an_ensemble_past_its_bound_keeps_the_largest_weights(monkeypatch):
    whole = fit_lsme(sparse.csr_array(shop(0)), 1, alpha=100, l2=1, l1=0.1)
    monkeypatch.setattr(local, "MAX_WEIGHTS", 10)
    bounded = fit_lsme(sparse.csr_array(shop(0)), 1, alpha=100, l2=1, l1=0.1)
    assert sorted(bounded.data) == sorted(whole.data)[-10:] == sorted(largest(whole, 10).data)


def test_a_matrix_without_purchases_is_refused():
    with pytest.raises(ValueError, match="one purchase"):
        fit_mra(sparse.csr_array((3, 3)))


@pytest.mark.parametrize(
    ("fit", "setting"), [(fit_lsme, {"alpha": 0}), (fit_lsme, {"alpha": 101}), (fit_mra, {"gamma": -1})]
)
def test_a_setting_out_of_range_is_refused_by_name(fit, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        fit(sparse.csr_array(shop(0)), **setting)
