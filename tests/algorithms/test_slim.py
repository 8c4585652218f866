import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import ElasticNet

from anytimerec.algorithms import Incidence, Slim, fit_slim, gram, jaccard_neighbors
from anytimerec.evaluation.synthetic import generate


def shop(seed, users, items, density):
    random = np.random.default_rng(seed)
    return (random.random((users, items)) < density * random.pareto(1.5, items)).astype(float)


def incidence_of(bought):
    return Incidence.of(sparse.csr_array(bought))


def elastic_net(data, items, l2, l1, allowed=None):
    """Row r is column `items[r]` of W, by scikit-learn, whose loss is divided by the number of users."""
    model = ElasticNet((l1 + l2) / len(data), l1_ratio=l1 / (l1 + l2), positive=True, fit_intercept=False)
    model.set_params(tol=1e-9, max_iter=100_000)
    rows = np.zeros((len(items), data.shape[1]))
    for row, item in enumerate(items):
        used = (np.arange(data.shape[1]) != item) & (data[:, item] @ data > 0)
        used &= True if allowed is None else allowed[row]
        if used.any():
            rows[row, used] = model.fit(data[:, used], data[:, item]).coef_
    return rows


def objective(data, items, rows, l2, l1):
    return ((data[:, items] - data @ rows.T) ** 2).sum() / 2 + l2 / 2 * (rows**2).sum() + l1 * rows.sum()


@pytest.fixture(scope="module")
def large():
    """Large enough for the ordinary tolerance, and for working sets that grow over several rounds."""
    lines = generate(70_000, 1_200, 1_500, clusters=4)
    bought = np.zeros((1_200, 1_500))
    bought[lines.users, lines.items] = 1
    return bought


shops = st.builds(
    shop, st.integers(0, 999), st.sampled_from([2, 15, 80]), st.sampled_from([2, 9, 40]), st.sampled_from([0.02, 0.2])
)
penalties = st.tuples(st.sampled_from([1, 10, 100]), st.sampled_from([0.01, 0.5, 1, 3]))


@given(shops, penalties, st.sampled_from([None, 1, 4, 1000]))
def test_weights_equal_the_non_negative_elastic_net(bought, penalties, neighbors):
    matrix = sparse.csr_array(bought)
    allowed = None if neighbors is None else jaccard_neighbors(matrix, neighbors).toarray() > 0
    weights = fit_slim(matrix, *penalties, neighbors)
    expected = elastic_net(bought, range(bought.shape[1]), *penalties, allowed)
    np.testing.assert_allclose(weights.toarray(), expected.T, atol=2e-3)
    found, best = (objective(bought, slice(None), rows, *penalties) for rows in (weights.T.toarray(), expected))
    assert found == pytest.approx(best, rel=1e-6)
    assert (weights.data > 0).all()
    assert not weights.diagonal().any()


@given(shops, penalties, st.integers(0, 999))
def test_user_and_item_weights_scale_the_rows_and_columns_of_the_data(bought, penalties, seed):
    random, items = np.random.default_rng(seed), np.arange(bought.shape[1])
    by_user, by_item = (random.choice([0, 1e-30, 0.1, 0.7, 1, 2], size) for size in bought.shape)
    rows = Slim(incidence_of(bought), *penalties, by_user, by_item).columns(items)
    expected = elastic_net(by_user[:, None] * bought * by_item, items, *penalties)
    np.testing.assert_allclose(rows.toarray(), expected, atol=2e-3)


@given(shops, st.integers(0, 999), st.sampled_from([0.01, 1, 1e30]))
def test_the_start_does_not_change_the_answer(bought, seed, size):
    random, count = np.random.default_rng(seed), bought.shape[1]
    items = random.integers(count, size=5)
    allowed, start = random.random((5, count)) < 0.7, size * random.normal(size=(5, count))
    rows = Slim(incidence_of(bought), 5, 0.5).columns(items, sparse.csr_array(allowed), sparse.csr_array(start))
    np.testing.assert_allclose(rows.toarray(), elastic_net(bought, items, 5, 0.5, allowed), atol=1e-3)


@pytest.mark.parametrize("head_rows", [0, 200, 1_500])
@pytest.mark.parametrize(("l2", "l1"), [(100, 1), (1000, 0.01), (5, 0.5)])
def test_a_large_shop_ends_within_a_hundredth_of_a_percent_from_a_cold_or_warm_start(
    large, monkeypatch, head_rows, l2, l1
):
    monkeypatch.setattr(gram, "_HEAD_BYTES", head_rows * 2 * large.shape[1])
    monkeypatch.setattr(gram, "_HEAD_BUYERS", 1)
    assert len(gram.Head.of(incidence_of(large)).rows) == head_rows
    items = np.argsort(-large.sum(axis=0))[::125]
    best = objective(large, items, elastic_net(large, items, l2, l1), l2, l1)
    slim, older = Slim(incidence_of(large), l2, l1), Slim(incidence_of(large[:-100]), l2, l1)
    for start in None, older.columns(items):
        rows = slim.columns(items, start=start).toarray().astype(float)
        assert objective(large, items, rows, l2, l1) == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("neighbors", [None, 50])
def test_threads_and_the_order_of_calls_do_not_change_a_bit(large, neighbors):
    matrix, backwards = sparse.csr_array(large), np.arange(large.shape[1])[::-1]
    candidates = None if neighbors is None else jaccard_neighbors(matrix, neighbors)[backwards]
    rows = Slim(Incidence.of(matrix), 100, 1).columns(backwards, candidates)
    assert (fit_slim(matrix, neighbors=neighbors, threads=3).T[backwards] != rows).nnz == 0


def test_items_with_more_than_65_535_common_buyers_keep_their_weights():
    bought = (np.random.default_rng(0).random((150_000, 4)) < [0.9, 0.8, 0.5, 0.05]).astype(float)
    expected = elastic_net(bought, range(4), 100, 1).T
    np.testing.assert_allclose(fit_slim(sparse.csr_array(bought)).toarray(), expected, atol=1e-3)


def test_without_penalties_twin_items_explain_each_other():
    bought = np.array([[1, 1, 0], [1, 1, 1], [0, 0, 1]])
    weights = fit_slim(sparse.csr_array(bought), l2=0, l1=0).toarray()
    np.testing.assert_allclose(bought @ weights[:, :2], bought[:, :2], atol=1e-4)


@pytest.mark.parametrize("neighbors", [None, 5])
@pytest.mark.parametrize("bought", [np.ones((0, 0)), np.ones((0, 3)), np.ones((3, 0)), np.ones((3, 1)), np.eye(3)])
def test_a_shop_without_common_buyers_has_no_weights(bought, neighbors):
    weights = fit_slim(sparse.csr_array(bought), l1=0, neighbors=neighbors)
    assert (weights.shape, weights.nnz) == ((bought.shape[1],) * 2, 0)


@pytest.mark.parametrize(
    ("name", "value"),
    [("l2", -1), ("l2", np.inf), ("l1", np.nan), ("l1", "1"), ("neighbors", 0), ("neighbors", 1.5), ("threads", 0)],
)
def test_bad_settings_are_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        fit_slim(sparse.eye_array(3), **{name: value})


@pytest.mark.parametrize("name", ["user_weights", "item_weights"])
@pytest.mark.parametrize("weights", [[1, 1], [1, 1, -1], [1, 1, np.nan]])
def test_bad_weights_are_refused(name, weights):
    with pytest.raises(ValueError, match=f"{name} must be 3 numbers"):
        Slim(incidence_of(np.eye(3)), 1, 1, **{name: weights})


@pytest.mark.parametrize("name", ["candidates", "start"])
def test_rows_of_the_wrong_shape_are_refused(name):
    with pytest.raises(ValueError, match=f"{name} must have the shape"):
        Slim(incidence_of(np.eye(3)), 1, 1).columns([0, 1], **{name: sparse.eye_array(3)})
