from collections import Counter
from pathlib import Path
from random import Random
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from anytimerec.events.lines import UNIT
from anytimerec.store import histories, items, tenants
from tests.shop import buy, pairs, popularity, send

EVENT = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["purchase", "purchase", "return"]),
        "user_id": st.sampled_from(["ann", "bob", None]),
        "order_id": st.sampled_from(["o1", "o2", "o3"]),
        "item_id": st.sampled_from("ABCDEFGH"),
        "quantity": st.sampled_from([0.1, 0.2, 0.3, 1, 2]),
        "timestamp": st.sampled_from([100, 200]),
    }
)


def owned_by_definition(events):
    lines = {}
    for event in events:
        buyer = event["user_id"] or ("guest", event["order_id"])
        is_return = event["type"] == "return"
        identity = buyer, event["item_id"], event["order_id"], is_return and event["timestamp"]
        lines[identity] = max(lines.get(identity, 0), round(event["quantity"] * 10))
    net = Counter()
    for (buyer, item_id, _, is_return), tenths in lines.items():
        net[buyer, item_id] += -tenths if is_return else tenths
    return list(+net)


def history(database, tenant, user_id):
    item_ids = {item.number: item.item_id for item in items.changed_since(database, tenant.id, 0)}
    lines = histories.of_user(database, tenant, user_id).tolist()
    return sorted((item_ids[item], quantity / UNIT, time_ms) for item, _, time_ms, quantity in lines)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(events=st.lists(EVENT, min_size=1, max_size=40), random=st.randoms(use_true_random=True))
def test_shuffled_and_repeated_events_give_the_defined_state(database, monkeypatch, events, random):
    monkeypatch.setattr(histories, "CHUNK_LINES", 4)
    plain, shuffled = (tenants.create(database, uuid4().hex) for _ in range(2))
    send(database, plain, *events)
    stream = events + random.choices(events, k=10)
    random.shuffle(stream)
    for start in range(0, len(stream), 7):
        send(database, shuffled, *stream[start : start + 7])

    owned = owned_by_definition(events)
    for tenant in plain, shuffled:
        assert popularity(database, tenant) == Counter(item_id for _, item_id in owned)
        assert pairs(database, tenant) == sum(isinstance(buyer, str) for buyer, _ in owned)
    assert history(database, plain, "ann") == history(database, shuffled, "ann")


def test_a_line_seen_twice_keeps_the_largest_quantity_and_the_earliest_time(database, tenant):
    line = {"user_id": "ann", "order_id": "o1", "item_id": "A"}
    send(database, tenant, line | {"quantity": 3, "timestamp": 200})
    send(database, tenant, line | {"quantity": 1, "timestamp": 100})
    assert history(database, tenant, "ann") == [("A", 3, 100_000)]


def test_a_defaulted_time_is_not_part_of_an_identity(database, tenant):
    send(database, tenant, buy("ann", "A"), at_ms=1000)
    send(database, tenant, buy("ann", "A"), at_ms=2000)
    assert history(database, tenant, "ann") == [("A", 1, 1000)]


def test_repeats_inside_one_event_add_up(database, tenant):
    send(database, tenant, buy("ann", "A", "A"), {"type": "return", "user_id": "ann", "item_id": "A"})
    assert pairs(database, tenant) == 1


def test_resending_gives_the_builder_nothing_new(database, tenant):
    send(database, tenant, buy("ann", "A"), buy("ann", "A"), buy("bob", "A"))
    before = tenants.get(database, tenant.id)
    send(database, tenant, buy("ann", "A"))
    assert tenants.get(database, tenant.id) == before
    assert (before.users, before.items, before.pairs, before.lines) == (2, 1, 2, 2)


def test_an_event_rewrites_one_chunk_of_a_long_history(database, tenant):
    send(database, tenant, buy("ann", *range(5000)))
    send(database, tenant, buy("ann", 2500, order_id="again"))
    [(rewritten,)] = database.rows("SELECT count(*) FROM histories WHERE change = 2")
    assert rewritten == 1
    assert len(history(database, tenant, "ann")) == 5001


def test_a_failed_transaction_leaves_nothing(database, tenant):
    def fail_after_recording():
        with database.transaction():
            send(database, tenant, buy("ann", "A"))
            raise KeyError

    with pytest.raises(KeyError):
        fail_after_recording()
    assert tenants.get(database, tenant.id) == tenant


@pytest.mark.parametrize("order", ["oen", "one", "eon", "eno", "noe", "neo", "oeneo"])
def test_erasure_keeps_only_later_purchases_in_any_order(database, tenant, order):
    events = {
        "o": buy("ann", "old", timestamp=100),
        "e": {"type": "erase_user", "user_id": "ann", "timestamp": 100},
        "n": buy("ann", "new", timestamp=101),
    }
    for letter in order:
        send(database, tenant, events[letter])
    assert history(database, tenant, "ann") == [("new", 1, 101_000)]
    assert popularity(database, tenant) == {"new": 1}
    assert tenants.get(database, tenant.id)[6:10] == (1, 2, 1, 1)  # users, items, pairs, lines


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_erased_ids_are_gone_from_the_database_files(database, tenant):
    users = [f"person-{n * 7919 % 3001:04}@example.org" for n in range(3000)]
    rng = Random(0)
    for _ in range(40):
        send(database, tenant, *[buy(user, *rng.sample(range(500), 3)) for user in rng.sample(users, 300)])
    erased = users[::3]
    send(database, tenant, *[{"type": "erase_user", "user_id": user} for user in erased])
    stored = b"".join(path.read_bytes() for path in Path(database.url).parent.iterdir())
    assert [user for user in erased if user.encode() in stored] == []
