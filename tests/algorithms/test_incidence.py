import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from anytimerec.algorithms import Incidence

BOUGHT = np.array([[1, 0, 1], [0, 0, 0], [1, 1, 0]], bool)


def assert_holds(incidence, bought):
    assert incidence.shape == bought.shape
    for lists, expected in (incidence.by_user, sparse.csr_array(bought)), (incidence.by_item, sparse.csc_array(bought)):
        assert lists.indptr.dtype == lists.indices.dtype == np.int32
        np.testing.assert_array_equal(lists.indptr, expected.indptr)
        np.testing.assert_array_equal(lists.indices, expected.indices)
    np.testing.assert_array_equal(incidence.popularity, bought.sum(axis=0))
    np.testing.assert_array_equal(incidence.cost, bought.sum(axis=1) @ bought)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, np.float64])
def test_every_sparse_format_gives_the_same_incidence(kind, layout, dtype):
    assert_holds(Incidence.of(getattr(sparse, f"{layout}_{kind}")(BOUGHT.astype(dtype))), BOUGHT)


def test_only_entries_that_add_up_to_more_than_zero_count_and_the_matrix_is_left_alone():
    data, indices = np.array([5.0, 0.1, -1, 0, 2, -2, 3, -1, 1]), np.array([2, 0, 1, 0, 1, 1, 1, 1, 0])
    matrix = sparse.csr_array((data.copy(), indices.copy(), np.array([0, 3, 6, 9])), (3, 3))
    assert_holds(Incidence.of(matrix), BOUGHT)
    np.testing.assert_array_equal(matrix.data, data)
    np.testing.assert_array_equal(matrix.indices, indices)


def test_later_changes_to_the_matrix_do_not_reach_the_incidence():
    matrix = sparse.csr_array(BOUGHT)
    incidence = Incidence.of(matrix)
    matrix.indices[:] = 0
    assert_holds(incidence, BOUGHT)


@pytest.mark.parametrize(
    ("matrix", "error", "message"),
    [
        (BOUGHT, TypeError, "sparse matrix, not ndarray"),
        (sparse.coo_array(np.ones(3)), TypeError, "two-dimensional"),
        (sparse.csr_array(BOUGHT * 1j), TypeError, "real numbers"),
        (sparse.csr_array([[np.nan]]), ValueError, "NaN"),
        (sparse.csr_array(([1], [7], [0, 1]), (1, 3)), ValueError, "must be < 3"),
        (sparse.csc_array(([1], [7], [0, 1]), (3, 1)), ValueError, "must be < 3"),
        (sparse.coo_array((1, 2**31)), ValueError, "at most 2,147,483,647"),
        (sparse.coo_array((2**40, 1)), ValueError, "at most 2,147,483,647"),
    ],
)
def test_a_bad_matrix_is_refused(matrix, error, message):
    with pytest.raises(error, match=message):
        Incidence.of(matrix)


@given(st.integers(0, 999), st.integers(0, 12), st.integers(0, 12), st.integers(0, 3), st.sets(st.integers(0, 15)))
def test_replacing_users_equals_starting_again(seed, users, items, new_items, changed):
    random, changed = np.random.default_rng(seed), sorted(changed)
    before = random.random((users, items)) < 0.4
    after = np.zeros((max([users, *(user + 1 for user in changed)]), items + new_items), bool)
    after[:users, :items] = before
    after[changed] = random.random((len(changed), items + new_items)) < random.random()
    incidence = Incidence.of(sparse.csr_array(before))
    assert_holds(incidence.replace_users(changed, sparse.csr_array(after[changed])), after)
    assert_holds(incidence, before)


@pytest.mark.parametrize("users", [[1, 0], [1, 1], [-1, 0], [0]])
def test_replacing_needs_one_ascending_user_for_each_row(users):
    with pytest.raises(ValueError, match="users must be"):
        Incidence.of(sparse.csr_array(BOUGHT)).replace_users(users, sparse.csr_array(BOUGHT[:2]))
