import pytest

from anytimerec.server.fairness import Stretch


def test_a_worker_with_a_quarter_of_a_core_spaces_calls_four_times_as_far_until_that_passes():
    stretch = Stretch()
    for _ in range(500):
        stretch.observe(cpu_s=0.0002, taken_s=0.0008)
    assert stretch.factor == pytest.approx(4)
    factors = []
    for _ in range(10_000):
        stretch.observe(cpu_s=0.0002, taken_s=0.0002)
        factors.append(stretch.factor)
    assert (factors[500] > 3, factors[-1]) == (True, 1)
