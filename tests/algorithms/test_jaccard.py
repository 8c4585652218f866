import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from anytimerec.algorithms import Incidence, Jaccard, jaccard_neighbors


def shop(seed, users, items, density):
    """Popularity is skewed, so that some rows are added up densely and others sparsely."""
    random = np.random.default_rng(seed)
    return random.random((users, items)) < density * random.pareto(1.5, items)


def assert_top_k(rows, bought, items, k):
    common = bought[:, items].T.astype(float) @ bought
    either = bought.sum(axis=0)[items, None] + bought.sum(axis=0) - common
    similarity = (common / np.maximum(either, 1)).astype(np.float32)
    similarity[np.arange(len(items)), items] = 0
    best = np.argsort(-similarity, axis=1, kind="stable")[:, :k]
    scores = np.take_along_axis(similarity, best, axis=1)
    assert rows.shape == similarity.shape
    np.testing.assert_array_equal(np.diff(rows.indptr), (scores > 0).sum(axis=1))
    np.testing.assert_array_equal(rows.indices, best[scores > 0])
    np.testing.assert_array_equal(rows.data, scores[scores > 0])


@given(
    seed=st.integers(0, 999),
    users=st.sampled_from([1, 3, 20, 150]),
    items=st.sampled_from([1, 2, 30, 700]),
    density=st.sampled_from([0.003, 0.03, 0.3]),
    k=st.sampled_from([1, 5, 100, 300, 10**12]),
    threads=st.integers(1, 3),
)
def test_rows_are_the_top_k_of_the_formula_best_first_with_ties_to_the_lower_item(
    seed, users, items, density, k, threads
):
    bought = shop(seed, users, items, density)
    assert_top_k(jaccard_neighbors(sparse.csr_array(bought), k, threads), bought, np.arange(items), k)


@given(st.lists(st.integers(0, 199), max_size=30))
def test_any_rows_can_be_asked_for_in_any_order(items):
    bought = shop(0, 60, 200, 0.03)
    assert_top_k(Jaccard(Incidence.of(sparse.csr_array(bought)), 7).rows(items), bought, np.array(items, int), 7)


def test_a_buyer_of_everything_ties_every_pair():
    bought = np.ones((1, 2000), bool)
    assert_top_k(jaccard_neighbors(sparse.csr_array(bought), 200), bought, np.arange(2000), 200)


def test_counts_beyond_16_bits_are_exact():
    bought = np.random.default_rng(0).random((200_000, 4)) < [0.9, 0.8, 0.5, 0.0001]
    assert_top_k(jaccard_neighbors(sparse.csr_array(bought), 3), bought, np.arange(4), 3)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (3, 3)])
def test_a_shop_without_purchases_has_no_neighbors(shape, threads):
    rows = jaccard_neighbors(sparse.csr_array(shape), threads=threads)
    assert (rows.shape, rows.nnz) == ((shape[1], shape[1]), 0)


@pytest.mark.parametrize("name", ["k", "threads"])
@pytest.mark.parametrize("value", [0, -1, 2.5, None])
def test_bad_counts_are_refused(name, value):
    with pytest.raises(ValueError, match=f"{name} must be an integer of at least 1"):
        jaccard_neighbors(sparse.eye_array(3), **{name: value})


@pytest.mark.parametrize("items", [[3], [-1], [0.5], [[0]]])
def test_unknown_items_are_refused(items):
    with pytest.raises((TypeError, ValueError), match="items must be"):
        Jaccard(Incidence.of(sparse.eye_array(3)), 2).rows(items)
