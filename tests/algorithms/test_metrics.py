import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import ndcg_score

from anytimerec.algorithms.metrics import coverage, ranking_metrics


def test_one_relevant_item_in_the_top_ten_is_a_precision_of_a_tenth():
    metrics = ranking_metrics(np.arange(10)[None], sparse.csr_array(np.eye(12)[[3]]))
    assert np.concatenate(metrics) == pytest.approx([1, 1 / 4, 0.1, 1, 1 / np.log2(5)])


@pytest.mark.parametrize("bought", [0, 4])
def test_padding_never_hits(bought):
    assert not np.any(ranking_metrics(np.full((2, 3), -1), sparse.csr_array(np.eye(5)[[bought, bought]])))


@given(seed=st.integers(0, 10**6), places=st.integers(1, 12))
def test_metrics_agree_with_their_definitions(seed, places):
    random = np.random.default_rng(seed)
    scores = random.random((6, 12))
    truth = (random.random((6, 12)) < 0.3) | np.eye(6, 12, dtype=bool)
    ranked = np.argsort(-scores)[:, :places]
    metrics = ranking_metrics(ranked, sparse.csr_array(truth))
    assert metrics.ndcg.mean() == pytest.approx(ndcg_score(truth, scores, k=places))
    for user, listed in enumerate(ranked):
        ranks = [rank for rank, item in enumerate(listed, 1) if truth[user, item]]
        expected = [
            min(len(ranks), 1),
            1 / ranks[0] if ranks else 0,
            len(ranks) / places,
            len(ranks) / truth[user].sum(),
        ]
        assert [values[user] for values in metrics[:4]] == pytest.approx(expected)


def test_coverage_counts_each_listed_item_once():
    assert coverage(np.array([[0, 1, -1], [1, 2, -1]]), items=10) == 0.3
