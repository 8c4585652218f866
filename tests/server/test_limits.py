from anytimerec.store import tenants, traffic
from anytimerec.store.clock import now_ms
from tests.server.running import refused, stock_up
from tests.shop import buy


def many(count):
    return [f"i{n}" for n in range(count)]


LIMITS = [
    (256, "Recommend", lambda n: {"user_id": "é" * n}),
    (256, "Recommend", lambda n: {"item_ids": ["é" * n]}),
    (256, "SimilarItems", lambda n: {"item_id": "x" * n}),
    (256, "Bestsellers", lambda n: {"filter": {"only_item_ids": ["x" * n]}}),
    (256, "UpdateItems", lambda n: {"items": [{"item_id": "x" * n}]}),
    (1_000, "Bestsellers", lambda n: {"limit": n}),
    (10_000, "Bestsellers", lambda n: {"offset": n}),
    (1_000, "Recommend", lambda n: {"item_ids": many(n), "explain": True}),
    (1_000, "BoughtTogether", lambda n: {"item_ids": many(n)}),
    (10_000, "Recommend", lambda n: {"filter": {"exclude_item_ids": many(n)}}),
    (10_000, "Recommend", lambda n: {"filter": {"only_item_ids": many(n)}}),
    (10_000, "Recommend", lambda n: {"filter": {"categories": many(n)}}),
    (10_000, "Recommend", lambda n: {"boosts": [{"item_ids": many(n), "factor": 2}]}),
    (100, "Recommend", lambda n: {"boosts": [{"factor": 2}] * n}),
    (1_000, "BatchRecommend", lambda n: {"requests": [{"user_id": "u0"}] * n}),
    (10_000, "Record", lambda n: {"events": [buy("u0", "cup")] * n}),
    (10_000, "UpdateItems", lambda n: {"items": [{"item_id": item_id} for item_id in many(n)]}),
]


def test_each_limit_takes_its_number_and_refuses_one_more_by_name(shop):
    for limit, rpc, fields in LIMITS:
        shop(rpc, **fields(limit))
        with refused("INVALID_ARGUMENT", f"over the limit of {limit:,}"):
            shop(rpc, **fields(limit + 1))


def test_an_event_with_too_many_items_is_rejected_alone(server):
    reply = server("Record", events=[buy("u1", *many(10_001)), buy("u2", *many(10_000))])
    assert "limit of 10,000" in reply["rejected"][0]["reason"]
    assert server("GetStatus")["pairs"] == 10_000


def test_a_message_over_16_mib_is_refused_on_both_ports(server):
    with refused("RESOURCE_EXHAUSTED", "16777216"):
        server("Recommend", user_id="x" * 2**24)
    status, error = server.http("/v1/recommend", b"{}".ljust(2**24 + 1))
    assert (status, "16 MiB" in error["message"]) == (413, True)
    assert server.http("/v1/recommend", b"{}".ljust(2**24))[0] == 200


def test_a_batch_stops_listing_before_its_reply_outgrows_a_message(server):
    server("Record", events=[buy("u1", *(item_id.ljust(256, "x") for item_id in many(1000)))])
    results = server("BatchRecommend", requests=[{"limit": 1000}] * 70)["results"]
    assert len(results[0]["list"]["items"]) == 1000
    assert "16 MiB" in results[-1]["error"]["message"]


def test_requests_that_make_no_sense_are_refused(server):
    for rpc, fields, naming in [
        ("SimilarItems", {}, "item_id is required"),
        ("BoughtTogether", {}, "item_ids is required"),
        ("BuyAgain", {}, "user_id is required"),
        ("Recommend", {"user_id": "a\0"}, "NUL"),
        ("Bestsellers", {"boosts": [{"item_ids": ["A"]}]}, "factor"),
        ("Bestsellers", {"boosts": [{"factor": float("nan")}]}, "factor"),
        ("Bestsellers", {"filter": {"min_price": float("nan")}}, "price"),
        ("Bestsellers", {"filter": {"only_item_ids": [True]}}, "only text"),
    ]:
        with refused("INVALID_ARGUMENT", naming):
            server(rpc, **fields)
    with refused("NOT_FOUND", "nobody"):
        server("Bestsellers", tenant="nobody")


def test_the_rate_limit_counts_each_request_of_a_batch_and_spares_other_tenants(server, database):
    tenants.create(database, "slow", requests_per_second=0.001)
    results = server("BatchRecommend", tenant="slow", requests=[{}, {}])["results"]
    assert ("list" in results[0], results[1]["error"]["code"]) == (True, "RESOURCE_EXHAUSTED")
    for rpc in "Bestsellers", "Record", "GetStatus":
        with refused("RESOURCE_EXHAUSTED", "0.001 requests per second"):
            server(rpc, tenant="slow")
        server(rpc)
    assert server.http("/v1/bestsellers", {"tenant": "slow"})[0] == 429


def test_a_full_tenant_rejects_purchases_and_still_takes_erasures(server, database):
    tenants.create(database, "tiny", max_rows=4)
    assert server("Record", tenant="tiny", events=[buy("u1", "A", "B")])["accepted"] == 1
    reply = server("Record", tenant="tiny", events=[buy("u2", "A"), {"type": "erase_user", "user_id": "u1"}])
    assert (reply["accepted"], "stored-data limit" in reply["rejected"][0]["reason"]) == (1, True)
    with refused("INVALID_ARGUMENT", "stored-data limit"):
        server("UpdateItems", tenant="tiny", items=[{"item_id": item_id} for item_id in many(3)])


def test_traffic_is_counted_up_to_the_last_request(store, tenant, start):
    stock_up(store, tenant)
    server = start()
    sources = [item["source"] for item in server("SimilarItems", item_id="cup")["items"]]
    server("Record", events=[buy("u0", "hat"), {}])
    server.__exit__()
    counts = dict.fromkeys(["requests", "events", "rejected_events", "model_items", "fallback_items"], 0)
    for _, name, count in traffic.between(store.database, tenant.id, 0, now_ms() + 1):
        counts[name] += count
    assert list(counts.values()) == [2, 1, 1, sources.count("model"), sources.count("fallback")]
