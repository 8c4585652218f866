import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from anytimerec.algorithms import Incidence, Jaccard
from anytimerec.algorithms.orderings import PairOrder, median_tree, min_hashes, pair_order
from anytimerec.algorithms.pairs import PairWork, anytime_jaccard

ORDERINGS = ["arbitrary", "popular", "lsh"]
seeds = st.integers(0, 10**6)


def shop(seed, users, items):
    random = np.random.default_rng(seed)
    return sparse.csr_array(random.random((users, items)) < random.random(items) / 2)


def entries(table):
    return table.indptr.tolist(), table.indices.tolist(), table.data.tolist()


def pairs_in(table):
    return set(zip(*(side.tolist() for side in table.nonzero()), strict=True))


@pytest.mark.parametrize("ordering", ORDERINGS)
@given(seed=seeds, users=st.integers(0, 20), items=st.sampled_from([0, 1, 2, 30, 300]), k=st.integers(1, 40))
def test_every_ordering_ends_in_the_table_of_plain_jaccard(ordering, seed, users, items, k):
    matrix = shop(seed, users, items)
    expected = Jaccard(Incidence.of(matrix), k).rows(np.arange(items))
    assert entries(anytime_jaccard(matrix, ordering, k, seed=seed)) == entries(expected)


@given(seed=seeds, depth=st.integers(0, 3), visits=st.integers(1, 300), k=st.integers(1, 6))
def test_work_resumed_from_its_table_at_every_stop_ends_in_the_same_table(seed, depth, visits, k):
    incidence = Incidence.of(shop(seed, 15, 21))
    order = PairOrder(pair_order(incidence, "arbitrary", seed).items, depth)
    work = PairWork(incidence, order, k)
    while not work.complete:
        work.work(visits)
        work = PairWork(incidence, order, k, work.step, work.table())
    assert entries(work.table()) == entries(Jaccard(incidence, k).rows(np.arange(21)))


def test_popular_first_pairs_the_bestseller_with_everything_first():
    matrix = shop(0, 30, 20)
    incidence = Incidence.of(matrix)
    work = PairWork(incidence, pair_order(incidence, "popular"), k=20)
    work.work(visits=1)
    bestseller = matrix.sum(axis=0).argmax()
    assert pairs_in(work.table()) == {
        (i, j) for i, j in pairs_in(matrix.T @ matrix) if (i == bestseller) != (j == bestseller)
    }


def test_the_tree_pairs_leaves_first_and_then_siblings_level_by_level():
    incidence = Incidence.of(sparse.csr_array(np.ones((1, 8))))
    work = PairWork(incidence, PairOrder(np.arange(8, dtype=np.int32), depth=2), k=8)
    levels, seen = [], set()
    while not work.complete:
        work.work(visits=1)
        levels += [(i ^ j).bit_length() for i, j in pairs_in(work.table()) - seen]
        seen = pairs_in(work.table())
    assert levels == [1] * 8 + [2] * 16 + [3] * 32


def test_min_hashes_agree_as_often_as_jaccard_says():
    matrix = shop(1, 40, 6)
    bought = matrix.toarray()
    signatures = min_hashes(Incidence.of(matrix), 3000, np.random.default_rng(0))
    for i, j in itertools.combinations(range(6), 2):
        similarity = (bought[:, i] & bought[:, j]).sum() / (bought[:, i] | bought[:, j]).sum()
        assert np.mean(signatures[:, i] == signatures[:, j]) == pytest.approx(similarity, abs=0.03)


@given(seed=seeds, items=st.integers(8, 70))
def test_the_root_sends_items_with_fewer_entries_above_the_medians_to_the_left(seed, items):
    signatures = np.random.default_rng(seed).integers(50, size=(7, items), dtype=np.int32)
    order = median_tree(signatures, min_leaf_items=4)
    above = (signatures > np.median(signatures, axis=1, keepdims=True)).sum(axis=0)[order.items]
    assert sorted(order.items) == list(range(items))
    assert above[: items // 2].max() <= above[items // 2 :].min()
    assert 4 <= items >> order.depth < 8


def test_no_time_gives_an_empty_table():
    assert anytime_jaccard(shop(0, 10, 10), cpu_seconds=0).nnz == 0


def test_an_unknown_ordering_is_refused_with_the_choices():
    with pytest.raises(ValueError, match="'arbitrary', 'popular' or 'lsh'"):
        anytime_jaccard(shop(0, 3, 3), "best")
