import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from anytimerec.training.purchases import Purchases

LINES = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5), st.integers(0, 3)), max_size=40)


def purchases_of(lines, buyers=5):
    return Purchases.of(*np.array(lines, np.int64).reshape(-1, 3).T, (buyers, 6))


def baskets(purchases):
    return [purchases.profile(buyer).items.tolist() for buyer in range(purchases.buyer_count)]


@given(LINES)
def test_by_order_makes_a_buyer_of_each_order(lines):
    orders = {}
    for buyer, item, time_s in sorted(lines):
        orders.setdefault((buyer, time_s), []).append(item)
    assert sorted(baskets(purchases_of(lines).by_order)) == sorted(orders.values())


@given(LINES, LINES)
def test_replacing_buyers_equals_starting_again(old, new):
    buyers, before = np.array([1, 3, 4, 7, 9]), purchases_of(old)
    assert before.incidence.shape == (5, 6)
    after = before.replace(buyers, purchases_of(new))
    expected = purchases_of([line for line in old if line[0] in (0, 2)] + [(buyers[b], i, t) for b, i, t in new], 10)
    assert baskets(after) == baskets(expected)
    np.testing.assert_array_equal(after.incidence.by_item.indices, expected.incidence.by_item.indices)
