from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anytimerec.algorithms import jaccard_neighbors
from anytimerec.algorithms.metrics import ranking_metrics
from anytimerec.evaluation.curves import Curve, mean_curve
from anytimerec.evaluation.protocol import PROTOCOLS
from anytimerec.evaluation.report import html_page
from anytimerec.evaluation.results import summarize
from anytimerec.evaluation.runner import evaluate
from anytimerec.evaluation.splits import History, by_time
from anytimerec.evaluation.synthetic import generate
from anytimerec.evaluation.trial import Trial
from anytimerec.events.limits import InvalidInputError
from anytimerec.model.settings import METHODS, Settings


@pytest.fixture(scope="module")
def history():
    shop = generate(8_000, 300, 200, seed=1)
    return History(shop.users, shop.items, shop.times_ms / 1000, [f"u{n}" for n in range(300)], 200)


def named(*methods, **overrides):
    return [Settings.of(method, overrides) for method in methods]


def test_figures_equal_those_of_ranking_by_hand(history):
    split = by_time(history)
    owned = split.train.matrix()
    evaluation = evaluate(history, named("jaccard-popular"), replace(PROTOCOLS["time"], fallback=False))
    by_hand = {
        "jaccard-popular": (owned @ jaccard_neighbors(owned)).toarray(),
        "bestsellers": np.tile(owned.sum(axis=0), (300, 1)),
    }
    for method, scores in by_hand.items():
        ranked = np.argsort(-(scores * (owned.toarray() == 0))[split.users], kind="stable")[:, :10]
        for metric, values in ranking_metrics(ranked, split.truth)._asdict().items():
            assert evaluation[method].of(metric) == pytest.approx(values.mean())
        assert evaluation[method].coverage == len(np.unique(ranked)) / 200


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finishes_and_beats_chance_beside_one_row_of_bestsellers(history, method):
    evaluation = evaluate(history, named(method, local_models=3), replace(PROTOCOLS["leave-one-out"], runs=1))
    assert [result.method for result in evaluation.results] == list(dict.fromkeys([method, "bestsellers"]))
    assert evaluation[method].complete
    assert evaluation[method].intervals["hit_rate"][0] > 10 / 200


def test_a_seed_repeats_and_another_differs(history):
    protocols = (replace(PROTOCOLS["leave-one-out"], runs=2, seed=seed) for seed in (7, 7, 8))
    first, again, other = (evaluate(history, named("lsme", local_models=2), p)["lsme"].ndcg for p in protocols)
    assert first == again != other


def test_a_build_with_no_cpu_is_unfinished_and_has_only_the_fallback(history):
    starved = replace(PROTOCOLS["time"], cpu_seconds=1e-9)
    served, bare = (evaluate(history, named("slim"), replace(starved, fallback=flag)) for flag in (True, False))
    assert not served["slim"].complete
    assert served["slim"].ndcg == served["bestsellers"].ndcg == bare["bestsellers"].ndcg > bare["slim"].ndcg == 0


def test_a_curve_climbs_from_nothing_to_the_finished_build(history):
    protocol = replace(PROTOCOLS["random"], runs=2, max_users=50)
    evaluation = evaluate(history, named("jaccard-popular"), protocol, curve=True)
    result = evaluation["jaccard-popular"]
    cpu_s = [point.cpu_seconds for point in result.curve]
    assert cpu_s == sorted(set(cpu_s))
    assert (cpu_s[-1], result.curve[-1].precision) == pytest.approx((result.cpu_seconds, result.precision))
    assert result.curve[0].precision < result.precision
    assert 0 <= result.auc < evaluation.horizon_cpu_seconds * max(point.precision for point in result.curve)


@given(points=st.dictionaries(st.integers(1, 50), st.floats(0, 1), min_size=1), horizon=st.integers(1, 70))
def test_area_is_the_integral_of_the_curve(points, horizon):
    cpu_s, quality = np.array(sorted(points.items())).T
    middles = np.arange(horizon) + 0.5
    expected = np.interp(middles, cpu_s, quality, left=0).sum()
    assert Curve(cpu_s, quality[None]).area(horizon) == pytest.approx([expected])


def test_runs_are_averaged_at_equal_shares_of_their_builds():
    quick, slow = Curve(np.array([1.0, 2]), np.array([[0.2, 0.4]])), Curve(np.array([0.0, 6]), np.array([[0, 0.8]]))
    mean = mean_curve([quick, slow])
    assert (*mean.cpu_s, *mean.quality[0]) == pytest.approx((2, 4, 0.3, 0.6))


def test_intervals_hold_the_true_rate_nineteen_times_in_twenty_although_runs_share_users():
    random, held = np.random.default_rng(0), []
    for _ in range(1000):
        chances = random.beta(0.3, 0.7, 200)
        runs = [Trial(0, True, True, np.tile(random.random(200) < chances, (5, 1)), 0) for _ in range(5)]
        low, high = summarize(Settings(), runs).intervals["hit_rate"]
        held.append(low <= 0.3 <= high)
    assert np.mean(held) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("split", PROTOCOLS)
@pytest.mark.parametrize("lines", [0, 1])
def test_a_history_with_nobody_to_test_is_refused(history, split, lines):
    with pytest.raises(InvalidInputError, match=f"nobody to test: the {split} split needs"):
        evaluate(history.only(np.arange(8_000) < lines), named("slim"), PROTOCOLS[split])


@pytest.mark.parametrize("method", ["bestsellers", "slim"])
def test_one_user_and_no_hits_still_make_a_report(method):
    history = History(np.zeros(2, np.int64), np.arange(2), np.arange(2.0), ["only"], 2)
    evaluation = evaluate(history, named(method), curve=True)
    assert evaluation[method].intervals["ndcg"] == (0, 1)
    assert html_page(evaluation, "tiny.csv").count("<polyline") == 2 * len(evaluation.results)
