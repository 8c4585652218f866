"""The write path against a plain statement of the event rules."""

from collections import Counter, defaultdict
from fractions import Fraction
from random import Random
from uuid import uuid4

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anytimerec.events.fold import Runs, fold, owned_purchases
from anytimerec.events.lines import LINE, UNIT
from anytimerec.store import histories, items, tenants
from tests.shop import popularity, send

USERS = ["ann", "Ann", 17, "17"]


def lines_by_the_rules(arrivals):
    """From (event, arrival time) pairs, give {(buyer, item, identity): (signed quantity, time)}."""
    lines, erased_until = {}, defaultdict(lambda: -1)
    for event, arrival_s in arrivals:
        if event.get("type") == "erase_user":
            buyer = "user", str(event["user_id"])
            erased_until[buyer] = max(erased_until[buyer], event.get("timestamp", arrival_s))

    for event, arrival_s in arrivals:
        order, stated = event.get("order_id"), event.get("timestamp")
        buyer = ("user", str(event["user_id"])) if "user_id" in event else ("guest", order)
        time_s = stated or arrival_s
        if event.get("type") == "erase_user" or time_s <= erased_until[buyer]:
            continue
        sums = Counter()
        for entry in event.get("items", [event]):
            quantity = Fraction(str(entry.get("quantity", 1)))
            sums[str(entry["item_id"]), event.get("type") == "return" or quantity < 0] += abs(quantity)
        for (item, is_return), size in (+sums).items():
            key = buyer, item, ("return", order, stated) if is_return else ("purchase", order or stated)
            known, known_s = lines.get(key, (0, time_s))
            lines[key] = max(size, abs(known)) * (-1 if is_return else 1), min(time_s, known_s)
    return lines


def random_event(rng, erasures):
    def some(**choices):
        drawn = {name: rng.choice(values) for name, values in choices.items()}
        return {name: value for name, value in drawn.items() if value is not None}

    def entry():
        return some(item_id=[*"ABCDa", 7, "7"], quantity=[None, None, 0, 0.1, 0.2, 0.3, 2, -1])

    event = some(user_id=[*USERS, None], order_id=["o1", "ann", None], timestamp=[100, 200, 300, None])
    if erasures and rng.random() < 0.05:
        return event | {"type": "erase_user", "user_id": rng.choice(USERS)}
    if "user_id" not in event:
        event.setdefault("order_id", "o2")
    what = entry() if rng.random() < 0.5 else {"items": [entry() for _ in range(rng.randint(1, 4))]}
    return event | what | some(type=["purchase", "return", None])


def random_arrivals(rng, erasures):
    """Give batches of events, each with its arrival time."""
    return [([random_event(rng, erasures) for _ in range(rng.randint(1, 8))], rng.choice([150, 250])) for _ in range(8)]


def assert_state_follows_the_rules(database, batches, deliveries):
    tenant = tenants.create(database, uuid4().hex)
    for events, arrival_s in deliveries:
        send(database, tenant, *events, at_ms=1000 * arrival_s)

    lines = lines_by_the_rules([(event, arrival_s) for events, arrival_s in batches for event in events])
    net = Counter()
    for (buyer, item, _), (quantity, _) in lines.items():
        net[buyer, item] += quantity
    tenant = tenants.get(database, tenant.id)
    assert popularity(database, tenant) == Counter(item for _, item in +net)
    assert (tenant.pairs, tenant.lines) == (sum(kind == "user" for (kind, _), _ in +net), len(lines))

    item_ids = {item.number: item.item_id for item in items.changed_since(database, tenant.id, 0)}
    for user in map(str, USERS):
        stored = histories.of_user(database, tenant, user).tolist()
        assert sorted((item_ids[item], Fraction(units, UNIT), ms / 1000) for item, _, ms, units in stored) == sorted(
            (item, *line) for (buyer, item, _), line in lines.items() if buyer == ("user", user)
        )


@pytest.mark.parametrize("seed", range(25))
def test_any_order_and_any_repeats_give_the_state_that_the_rules_define(database, monkeypatch, seed):
    monkeypatch.setattr(histories, "CHUNK_LINES", 4)
    rng = Random(seed)
    batches = random_arrivals(rng, erasures=False)
    deliveries = batches + rng.choices(batches, k=4)
    assert_state_follows_the_rules(database, batches, rng.sample(deliveries, len(deliveries)))


@pytest.mark.parametrize("seed", range(25))
def test_erasures_in_any_order_give_the_state_that_the_rules_define(database, monkeypatch, seed):
    """Each line has one time here. One that was sent with times on both sides of a cut-off is the next test's."""
    monkeypatch.setattr(histories, "CHUNK_LINES", 4)
    rng = Random(seed)
    batches = [(events, 250) for events, _ in random_arrivals(rng, erasures=True)]
    for events, _ in batches:
        for event in events:
            if "order_id" in event:
                event["order_id"] += str(event.get("timestamp"))
    deliveries = batches + rng.choices(batches, k=4)
    assert_state_follows_the_rules(database, batches, rng.sample(deliveries, len(deliveries)))


def test_a_line_dated_on_both_sides_of_a_cut_off_is_erased_with_its_earliest_time(database, tenant):
    line = {"user_id": "ann", "order_id": "o1", "item_id": "A"}
    send(database, tenant, line | {"timestamp": 100}, line | {"timestamp": 300})
    send(database, tenant, {"type": "erase_user", "user_id": "ann", "timestamp": 200})
    assert popularity(database, tenant) == {}


# The run, the item, the order's key, the time and the size. Odd keys are returns.
LOOSE_LINES = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 3), st.sampled_from([0, 1, 2**63, 2**64 - 1]), *[st.integers(1, 3)] * 2)
)


def folded_into(stored, loose):
    lines = np.array([(item, key, ms, -size if key % 2 else size) for _, item, key, ms, size in loose], LINE)
    return fold(stored, Runs.group(np.array([line[0] for line in loose], np.int64), lines, 3), 4)


def listed(runs):
    return runs.bounds.tolist(), runs.lines.tolist()


@given(LOOSE_LINES, LOOSE_LINES)
def test_the_fold_commutes_is_idempotent_and_its_counters_add_up(a, b):
    empty = Runs.unpack([b""] * 3)
    first = folded_into(empty, a)
    second = folded_into(first.runs, b)
    assert listed(second.runs) == listed(folded_into(folded_into(empty, b).runs, a).runs)
    assert listed(second.runs) == listed(folded_into(empty, a + b).runs)
    assert not folded_into(second.runs, a + b).changed.any()

    bounds, owned = owned_purchases(*second.runs)
    incidence = np.zeros((3, 4), np.int64)
    incidence[np.repeat(range(3), np.diff(bounds)), owned["item"]] = 1
    assert (first.pairs_gained + second.pairs_gained).tolist() == incidence.sum(1).tolist()
    assert (first.buyers_gained + second.buyers_gained).tolist() == incidence.sum(0).tolist()
