import json
import re
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from anytimerec.server import rpcs
from anytimerec.server.settings import Health
from tests.server.running import METHODS, ids
from tests.shop import buy


def samples(server):
    families = text_string_to_metric_families(server.http("/metrics")[1])
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_http_gives_the_same_replies_as_grpc(shop):
    for rpc, fields in [
        ("Recommend", {"user_id": "u0", "explain": True, "boosts": [{"item_ids": ["hat"], "factor": 2}]}),
        ("SimilarItems", {"item_id": "cup", "filter": {"only_item_ids": []}}),
        ("BoughtTogether", {"item_ids": ["cup"], "limit": 2, "offset": 1}),
        ("BuyAgain", {"user_id": "u0"}),
        ("Bestsellers", {"trending": True}),
        ("BatchRecommend", {"requests": [{"user_id": "u0"}, {"limit": 1001}]}),
        ("UpdateItems", {"items": [{"item_id": "cup", "categories": ["china"], "available": True}]}),
        ("GetStatus", {}),
        ("UpdateTenant", {"plan": {"settings": {"l2": 5}}}),
    ]:
        assert shop.http(rpcs.http_path(METHODS[rpc]), fields) == (200, shop(rpc, **fields))


def test_json_events_are_kafkas_and_numbers_are_ids(server):
    events = [{"user_id": 17, "item_id": 5, "timestamp": 1_700_000_000, "colour": "red"}, 3, buy("u", 6, quantity="x")]
    status, reply = server.http("/v1/record", {"events": events})
    assert (status, reply["accepted"], [rejection["index"] for rejection in reply["rejected"]]) == (200, 1, [1, 2])
    assert ids(server.http("/v1/buy-again", {"user_id": 17, "filter": {"only_item_ids": [5]}})[1]) == ["5"]


def test_a_bad_body_gets_an_error_that_names_the_fault(server):
    for body, naming in [
        (b"{", "not a valid JSON"),
        (b"[]", "not a valid JSON"),
        (b'{"user_id": "\xff"}', "not a valid JSON"),
        (b'{"filter":' * 100_000, "not a valid JSON"),
        ({"filter": {"max_prize": 1}}, "filter.max_prize"),
        ({"limit": -1}, "limit must be"),
        ({"item_ids": "A"}, "item_ids must be a list"),
        ({"boosts": [{"factor": "2"}]}, "boosts[0].factor"),
        ({"filter": {"exclude_item_ids": ["x"] * 200_000}}, "limit of 10,000"),
    ]:
        status, error = server.http("/v1/recommend", body)
        assert (status, error["code"], naming in error["message"]) == (400, "INVALID_ARGUMENT", True), error
    assert server.http("/v1/recomend", {})[1]["code"] == "NOT_FOUND"


MESSAGES = [*rpcs.RECOMMENDER.file.message_types_by_name.values(), *rpcs.ADMIN.file.message_types_by_name.values()]
FIELDS = st.sampled_from(sorted({field for message in MESSAGES for field in message.fields_by_name}))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_no_json_makes_the_server_fail(shop, data):
    method = METHODS[data.draw(st.sampled_from(sorted(METHODS)))]
    own = st.sampled_from([*method.input_type.fields_by_name, "tenant"])
    body = data.draw(st.dictionaries(own, VALUES, max_size=2))
    assert shop.http(rpcs.http_path(method), body)[0] in (200, 400, 404, 409, 429)


def test_the_openapi_document_describes_every_route_from_the_protos(server):
    _, document = server.http("/openapi.json")
    schemas = document["components"]["schemas"]
    assert set(document["paths"]) == set(map(rpcs.http_path, METHODS.values())) >= {"/v1/similar-items"}
    assert set(re.findall(r"#/components/schemas/(\w+)", json.dumps(document))) == set(schemas)
    assert all(path["post"]["description"] for path in document["paths"].values())
    assert schemas["RecommendRequest"]["properties"]["limit"]["description"] == "Defaults to 10."
    assert schemas["Filter"]["properties"]["only_item_ids"]["items"] == {"type": "string"}


def test_a_role_that_answers_no_queries_still_serves_probes_and_metrics(start):
    server = start(recommender=False)
    server.health = Health(alive=True, ready=False, detail="builder: starting")
    assert [server.http(path)[0] for path in ("/healthz", "/readyz", "/metrics")] == [200, 503, 200]
    assert server.http("/v1/bestsellers", {})[0] == 404


def test_metrics_follow_requests_and_agree_with_the_status(shop):
    before = samples(shop)
    sources = [item["source"] for item in shop("SimilarItems", item_id="cup")["items"]]
    budget = shop("GetStatus")["budget"]
    shop.http("/v1/record", {"events": [buy("u0", "hat"), buy("u1", "hat"), {}]})
    after = samples(shop)
    for sample, gain in {
        ("anytimerec_request_duration_seconds_count", "SimilarItems"): 1,
        ("anytimerec_recommendations_total", "model"): sources.count("model"),
        ("anytimerec_recommendations_total", "fallback"): sources.count("fallback"),
        ("anytimerec_events_total", "accepted"): 2,
        ("anytimerec_events_total", "rejected"): 1,
        ("anytimerec_build_behind", "default"): 1,
        ("anytimerec_consumer_lag_records",): 0,
    }.items():
        assert after[sample] - before[sample] == gain, sample
    assert after["anytimerec_budget_limit_cpu_seconds", "default"] == budget["cpu_seconds"]
    assert after["anytimerec_budget_remaining_cpu_seconds", "default"] == budget["remaining_cpu_seconds"]
    charged = sum(value for sample, value in after.items() if sample[0] == "anytimerec_build_cpu_seconds_total")
    assert charged == pytest.approx(budget["spent_cpu_seconds"])
    assert {"anytimerec_model_age_seconds", "anytimerec_build_pending_items"} <= {sample[0] for sample in after}


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_promtool_accepts_the_metrics(shop):
    shop.http("/v1/similar-items", {})
    subprocess.run(["promtool", "check", "metrics"], input=shop.http("/metrics")[1], text=True, check=True)
