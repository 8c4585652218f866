import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from anytimerec.evaluation.synthetic import END_MS, generate
from anytimerec.store import histories, tenants
from anytimerec.store.recording import record
from tests.shop import pairs, send


def test_a_seed_always_gives_the_same_shop_and_another_seed_another():
    assert np.array_equal(generate(seed=1).items, generate(seed=1).items)
    assert not np.array_equal(generate(seed=1).items, generate(seed=2).items)


@given(st.integers(0, 3000), st.integers(1, 50), st.integers(1, 300), st.integers(0, 9))
def test_any_size_gives_valid_orders_in_time_order(lines, users, items, seed):
    shop = generate(lines, users, items, seed=seed)
    assert len(shop) == lines or (items < 30 and len(shop) < lines)
    assert set(shop.users) <= set(range(users))
    assert set(shop.items) <= set(range(items))
    assert np.all(np.diff(shop.times_ms, append=END_MS) >= 0)
    assert len(set(zip(shop.orders, shop.items, strict=True))) == len(shop)
    assert len(set(zip(shop.orders, shop.users, shop.times_ms, strict=True))) == len(set(shop.orders))


def test_sales_are_skewed_users_come_back_and_orders_keep_to_a_cluster():
    shop = generate(50_000, 5_000, 2_000)
    assert np.sort(np.bincount(shop.items))[-200:].sum() > 0.4 * len(shop)
    assert np.sort(np.bincount(shop.users))[-500:].sum() > 0.3 * len(shop)
    assert 0.6 < len(np.unique(shop.users * shop.item_count + shop.items)) / len(shop) < 0.9
    same_order = np.diff(shop.orders) == 0
    assert np.mean(np.diff(shop.items % shop.clusters)[same_order] == 0) > 0.5


def test_changes_are_the_lines_that_events_give(database, tenant):
    shop = generate(300, 10, 100)
    record(database, tenant.id, shop.changes())
    assert pairs(database, tenant) == len(set(zip(shop.users, shop.items, strict=True)))
    before = tenants.get(database, tenant.id)
    columns = np.column_stack([shop.users, shop.items, shop.orders, shop.times_ms, shop.quantities]).tolist()
    events = [
        {"user_id": f"u{user}", "item_id": f"i{item}", "order_id": f"o{order}", "timestamp": ms, "quantity": quantity}
        for user, item, order, ms, quantity in columns
    ]
    send(database, tenant, *events)
    assert tenants.get(database, tenant.id) == before
    assert len(histories.of_user(database, before, f"u{shop.users[0]}")) == np.sum(shop.users == shop.users[0])
