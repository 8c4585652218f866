import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anytimerec.events.batch import Batch
from anytimerec.events.event import Event, from_json, from_protobuf
from anytimerec.events.limits import MAX_EVENT_ITEMS, MAX_ID_CHARACTERS, MAX_QUANTITY, InvalidInputError
from anytimerec.events.lines import UNIT
from anytimerec.v1 import events_pb2
from tests.shop import buy

GOOD = {"user_id": "ann", "item_id": "A"}
ARRIVAL_MS = 5_000


def decoded(event):
    return from_json(event if isinstance(event, bytes) else json.dumps(event).encode())


def contents(*events):
    batch = Batch()
    for event in events:
        batch.add(event if isinstance(event, Event) else decoded(event), ARRIVAL_MS)
    return listed(batch)


def listed(batch):
    """Give (buyer, item, time, quantity) for each line."""
    changes = batch.changes()
    return [
        (changes.buyer_keys[buyer], changes.item_ids[item], time_ms, units / UNIT)
        for buyer, (item, _, time_ms, units) in zip(changes.buyers, changes.lines.tolist(), strict=True)
    ]


def test_the_smallest_event_takes_the_defaults_and_unknown_fields_are_ignored():
    nulls = dict.fromkeys(["tenant", "type", "order_id", "timestamp", "quantity", "items"])
    assert contents(GOOD) == contents(GOOD | nulls | {"coupon": {"code": 1}}) == [("uann", "A", ARRIVAL_MS, 1)]


def test_ids_are_opaque_text_and_numbers_are_their_digits():
    item_ids = ["a", "A", " A", "017", 17, 2**70, "é", "e\u0301", "🫖"]
    assert [line[1] for line in contents(buy(17, *item_ids))] == list(map(str, item_ids))
    assert contents(buy(0, 0)) == contents(buy("0", "0")) == [("u0", "0", ARRIVAL_MS, 1)]


@pytest.mark.parametrize(
    "timestamp",
    [
        "2027-01-02T10:00:00.25Z",
        "2027-01-02t10:00:00.250000001z",
        "2027-01-02T15:30:00.25+05:30",
        "2027-01-02 10:00:00.25",
        1798884000.25,
        1798884000250,
        "1798884000250",
    ],
)
def test_each_spelling_of_a_time_gives_the_same_millisecond(timestamp):
    assert contents(GOOD | {"timestamp": timestamp}) == [("uann", "A", 1798884000250, 1)]


def test_a_leap_second_is_the_second_before_it():
    assert contents(GOOD | {"timestamp": "2016-12-31T23:59:60Z"}) == contents(GOOD | {"timestamp": 1483228799})


def test_protobuf_and_json_give_the_same_lines():
    event = {"type": "return", "order_id": "o1", "item_id": "A", "items": [{"item_id": "B", "quantity": 0.25}]}
    message = events_pb2.Event(**event, timestamp={"seconds": 1798884000, "nanos": 250_000_000})
    assert (
        contents(from_protobuf(message.SerializeToString()))
        == contents(event | {"timestamp": 1798884000250})
        == [("go1", "B", 1798884000250, -0.25), ("go1", "A", 1798884000250, -1)]
    )


LIMITS = {
    "user_id": (MAX_ID_CHARACTERS, lambda n: GOOD | {"user_id": "🫖" * n}),
    "order_id": (MAX_ID_CHARACTERS, lambda n: GOOD | {"order_id": "o" * n}),
    "item_id": (MAX_ID_CHARACTERS, lambda n: buy("ann", "A", 10 ** (n - 1))),
    "items": (MAX_EVENT_ITEMS, lambda n: buy("ann", *range(n))),
    "items in an event": (MAX_EVENT_ITEMS, lambda n: buy("ann", *range(n - 1), item_id="A")),
    "quantity": (MAX_QUANTITY, lambda n: GOOD | {"quantity": -n}),
    "quantity is": (MAX_QUANTITY, lambda n: buy("ann", "A", item_id="A", quantity=n - 1)),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_can_be_reached_and_is_named_when_passed(name):
    limit, event_of_size = LIMITS[name]
    assert contents(event_of_size(limit))
    with pytest.raises(InvalidInputError, match=f"{name}.* over the limit of {limit:,}"):
        contents(event_of_size(limit + 1))


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (b"", "not a JSON event"),
        (b"[]", "Expected `object`"),
        (b'{"user_id": "\xff", "item_id": "A"}', "not a JSON event"),
        (b'{"user_id": "\\ud800", "item_id": "A"}', "not a JSON event"),
        pytest.param(b'{"x": ' + b"[" * 100_000, "not a JSON event", id="deep"),
        pytest.param(b'{"user_id": %b, "item_id": "A"}' % (b"9" * 5000), "not a JSON event", id="long number"),
        ({"item_id": "A"}, "needs a user_id"),
        ({"user_id": "ann", "items": []}, "needs an item_id"),
        (buy("ann", "A", ""), "needs an item_id"),
        ({"type": "erase_user", "order_id": "o1"}, "needs a user_id"),
        (GOOD | {"type": "view"}, r"\$.type"),
        (GOOD | {"user_id": 1.5}, r"\$.user_id"),
        (GOOD | {"item_id": "A\0"}, "NUL"),
        (GOOD | {"quantity": "2"}, r"\$.quantity"),
        (GOOD | {"timestamp": "2027-02-30T10:00:00Z"}, "RFC 3339"),
        (GOOD | {"timestamp": -1}, "1970 and 9999"),
        (GOOD | {"timestamp": 1798884000250000}, "1970 and 9999"),
    ],
)
def test_a_bad_event_is_refused_with_its_reason_and_leaves_no_trace(event, reason):
    batch = Batch()
    with pytest.raises(InvalidInputError, match=reason):
        batch.add(decoded(event), ARRIVAL_MS)
    changes = batch.changes()
    assert (batch.events, changes.buyer_keys, changes.item_ids, len(changes.lines)) == (0, [], [], 0)


@pytest.mark.parametrize("quantity", [float("nan"), float("inf")])
def test_a_protobuf_quantity_must_be_a_number(quantity):
    with pytest.raises(InvalidInputError, match="quantity"):
        contents(from_protobuf(events_pb2.Event(**GOOD, quantity=quantity).SerializeToString()))


def test_an_event_that_does_not_fit_is_refused_whole_and_a_smaller_one_still_fits():
    batch = Batch(room=3)
    batch.add(decoded(buy("ann", "A", "B")), ARRIVAL_MS)
    with pytest.raises(InvalidInputError, match="stored-data limit"):
        batch.add(decoded(buy("bob", "C", "D")), ARRIVAL_MS)
    batch.add(decoded(buy("eve", "E", "E")), ARRIVAL_MS)
    assert [line[1] for line in listed(batch)] == ["A", "B", "E"]


SCALARS = st.none() | st.integers() | st.floats() | st.text() | st.datetimes().map(str)
FIELDS = st.dictionaries(st.sampled_from(["user_id", "order_id", "timestamp", "item_id", "quantity"]), SCALARS)


@settings(max_examples=300)
@given(FIELDS, st.binary())
def test_any_input_is_either_added_or_refused_as_invalid(fields, raw):
    batch = Batch()
    for read, value in (decoded, GOOD | fields), (from_json, raw), (from_protobuf, raw):
        with suppress(InvalidInputError):
            batch.add(read(value), ARRIVAL_MS)
    assert all(item and time_ms >= 0 and 0 < abs(size) <= MAX_QUANTITY for _, item, time_ms, size in listed(batch))
