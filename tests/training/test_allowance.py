import numpy as np
import pytest

from anytimerec.jit import clock, kernel
from anytimerec.training.allowance import Allowance


@pytest.mark.parametrize("threads", [1, 3])
def test_an_ample_allowance_runs_every_task_once_in_order(threads):
    tasks = np.arange(1000)
    chunks = Allowance.of(60, threads).run(np.ones(1000), lambda chunk: tasks[chunk])
    np.testing.assert_array_equal(np.concatenate(chunks), tasks)


def test_work_stops_just_short_of_the_deadline(monkeypatch):
    used_s, costs = [0.0], np.random.default_rng(0).random(10_000) + 0.1
    monkeypatch.setattr(clock, "process_s", lambda: sum(used_s))
    monkeypatch.setattr(clock, "thread_s", lambda: sum(used_s))
    Allowance.of(1).run(costs, lambda chunk: used_s.append(0.001 * costs[chunk].sum()))
    assert 0.99 < sum(used_s) <= 1
    assert len(used_s) < 60


def test_compiling_is_not_charged():
    before_s = clock._compiling.total_s
    kernel(lambda x: x + 1)(1)
    assert clock._compiling.total_s > before_s
