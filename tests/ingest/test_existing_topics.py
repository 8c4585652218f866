import json
import tomllib

import click
import pytest
from aiokafka import ConsumerRecord
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from anytimerec.cli.kafka import kafka_options
from anytimerec.cli.options import config_option
from anytimerec.events.limits import InvalidInputError
from anytimerec.events.lines import UNIT
from anytimerec.ingest.intake import Intake
from anytimerec.ingest.settings import Topic, read_topics
from anytimerec.store import histories, items, tenants
from anytimerec.v1.recommender_pb2 import UpdateItemsRequest
from tests.ingest.running import Ingest, read_so_far, settings_for
from tests.service import eventually
from tests.shop import buy, popularity

CONFIG = """
kafka = "127.0.0.1:9092"

[[topics]]
name = "acme-orders"
tenant = "acme"
fields = { user_id = "customer.id", order_id = "id", timestamp = "created_at", items = "cart.lines", type = "kind" }
item_fields = { item_id = "product.sku", quantity = "count" }
types = { paid = "purchase", refunded = "return", viewed = "ignore" }

[[topics]]
name = "acme-products"
tenant = "acme"
holds = "catalogue"
fields = { item_id = "sku", price = "variants.0.price", available = "in_stock" }
"""
ORDERS, PRODUCTS = read_topics(tomllib.loads(CONFIG)["topics"])


def order(kind, *skus):
    lines = [{"product": {"sku": sku}, "count": "2"} for sku in skus]
    return {"kind": kind, "id": 1, "customer": {"id": 17}, "created_at": 1700000000, "cart": {"lines": lines}}


def take_in(database, topic, *values, headers=()):
    """Give the reasons for the dead letters."""
    encoded = [value if isinstance(value, bytes) else json.dumps(value).encode() for value in values]
    intake = Intake(database)
    intake.add(topic, [ConsumerRecord(topic.name, 0, 0, 1, 0, None, value, None, 0, 0, headers) for value in encoded])
    with database.transaction():
        intake.write()
    return [letter.reason for letter in intake.dead_letters]


def catalogue(database, tenant):
    return {item.item_id: item[3:] for item in items.changed_since(database, tenant.id, 0)}


@pytest.fixture
def acme(database):
    return tenants.create(database, "acme")


def test_a_shops_own_orders_and_products_arrive_through_their_mappings(kafka, store, database, acme):
    for topic in ORDERS, PRODUCTS:
        kafka.create_topic(topic.name)
    kafka.publish(ORDERS.name, [order("paid", "A", "B"), order("viewed", "C"), order("refunded", "B")])
    kafka.publish(PRODUCTS.name, [{"sku": "A", "title": "Cup", "variants": [{"price": "9.50"}], "in_stock": False}])
    with Ingest(store, settings_for(kafka.address, ORDERS, PRODUCTS)):
        eventually(lambda: read_so_far(database) == 4)
    assert popularity(database, acme) == {"A": 1}
    assert catalogue(database, acme)["A"] == (0, "Cup", None, 9.5, None)
    lines = histories.of_user(database, acme, "17")
    assert sorted(lines["quantity"] / UNIT) == [-2, 2, 2]
    assert set(lines["time_ms"]) == {1_700_000_000_000}


def test_a_bound_topic_cannot_reach_another_tenant(database, tenant, acme):
    records = buy("ann", "A"), buy("bob", "A", tenant="acme"), buy("eve", "B", tenant="default")
    [reason] = take_in(database, Topic("orders", tenant="acme"), *records)
    assert "bound to the tenant 'acme'" in reason
    assert take_in(database, PRODUCTS, {"sku": "B", "tenant": "default"}) == [reason]
    assert (popularity(database, acme), catalogue(database, tenant)) == ({"A": 2}, {})


def test_the_operators_topic_honours_each_events_tenant(database, tenant, acme):
    assert take_in(database, Topic("purchases"), buy("ann", "A"), buy("ann", "B", tenant="acme")) == []
    assert (popularity(database, tenant), popularity(database, acme)) == ({"A": 1}, {"B": 1})


def test_paths_reach_bare_ids_and_dotted_keys_and_can_hide_a_field(database, tenant):
    topic = Topic("t", fields={"items": "skus", "user_id": "user.id", "type": ""}, item_fields={"item_id": "."})
    assert take_in(database, topic, {"user.id": "ann", "skus": ["A", 7], "type": "order"}) == []
    assert popularity(database, tenant) == {"A": 1, "7": 1}


def test_catalogue_records_apply_in_order_and_change_only_their_fields(database, tenant):
    topic = Topic("products", holds="catalogue")
    first = {"items": [{"item_id": "A", "title": "Cup", "price": 1, "categories": "Tea"}, {"item_id": 7}]}
    [reason] = take_in(database, topic, first, {"item_id": "A", "price": -1}, {"item_id": "A", "price": 2})
    assert "price" in reason
    request = UpdateItemsRequest(items=[{"item_id": "7", "available": False, "categories": {}}]).SerializeToString()
    assert take_in(database, topic, request, headers=[("Content-Type", b"application/protobuf")]) == []
    assert catalogue(database, tenant) == {"A": (1, "Cup", '["Tea"]', 2, None), "7": (0, None, "[]", None, None)}


def test_a_full_tenant_still_updates_its_items_and_erases_its_users(database):
    tenant = tenants.create(database, "acme", max_rows=1)
    [reason] = take_in(database, PRODUCTS, {"sku": "A"}, {"sku": "B"}, {"sku": "A", "title": "Cup"})
    assert take_in(database, Topic("t", "acme"), buy("ann", "A"), {"type": "erase_user", "user_id": "bob"}) == [reason]
    assert catalogue(database, tenant) == {"A": (1, "Cup", None, None, None)}


NAMES = st.sampled_from(["customer", "id", "cart", "lines", "product", "sku", "count", "kind", "variants", "items"])
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.sampled_from(["nan", 10**400])
)
DOCUMENTS = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.binary() | DOCUMENTS | st.dictionaries(NAMES, DOCUMENTS).map(order("paid", "A").__or__)))
def test_no_record_takes_a_good_one_with_it(database, acme, values):
    assert len(take_in(database, ORDERS, *values, order("paid", "good"))) <= len(values)
    assert len(take_in(database, PRODUCTS, *values, {"sku": "good"})) <= len(values)
    assert popularity(database, acme)["good"] == 1


def parse(*arguments, **env):
    found = []
    command = click.command()(config_option(kafka_options(lambda kafka: found.append(kafka))))
    result = CliRunner().invoke(command, arguments, env=env, catch_exceptions=False)
    return found[0] if found else result.output


def test_topics_come_from_the_file_a_variable_or_the_default(tmp_path):
    (config := tmp_path / "anytimerec.toml").write_text(CONFIG)
    assert parse() is None
    assert parse("--kafka", "localhost:9092").topics == (Topic("purchases"),)
    assert parse("--config", config).topics == (ORDERS, PRODUCTS)
    assert parse("--config", config, "--kafka-topic", "more").topics == (ORDERS, PRODUCTS, Topic("more"))
    assert parse("--config", config, ANYTIMEREC_TOPICS='[{"name": "t", "tenant": "a"}]').topics == (Topic("t", "a"),)
    assert "Invalid value for '--topics'" in parse("--topics", "orders")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--kafka", "localhost"], "HOST:PORT"),
        (["--kafka-topic", "two words"], "invalid topics"),
        (["--topics", '[{"name": "t", "fields": {"user": "id"}}]'], "no field 'user'"),
        (["--topics", '[{"name": "t", "tennant": "a"}]'], "tennant"),
        (["--topics", '[{"name": "t"}, {"name": "t"}]'], "twice"),
        (["--kafka-username", "ann"], "a mechanism, a username and a password"),
        (["--kafka-ca-file", __file__], "TLS files"),
    ],
)
def test_a_bad_setting_is_named(arguments, message):
    with pytest.raises(InvalidInputError, match=message):
        parse("--kafka", "localhost:9092", *arguments)
