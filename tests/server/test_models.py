import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from anytimerec.model import format as model_format
from anytimerec.server.access import TRUSTED
from anytimerec.server.recommender import Recommender
from anytimerec.server.settings import ServerSettings
from anytimerec.store import tenants, versions
from anytimerec.v1 import recommender_pb2 as pb
from tests.server.running import ids, refused, stock_up
from tests.service import eventually
from tests.shop import build, buy, send


def newest_file(store, tenant):
    version = versions.every(store.database, tenant.id)[0]
    return Path(store.models_url, version.delta_file or version.base_file)


def publish_another(store, tenant):
    send(store.database, tenant, buy("late", "hat", "bag"))
    build(store, tenant)
    return newest_file(store, tenant)


def test_under_load_each_reply_comes_whole_from_one_version(server, store, database, tenant):
    send(database, tenant, buy("u1", "A", "B"))
    build(store, tenant)
    send(database, tenant, buy("u2", *"ACDE"))
    build(store, tenant)
    eventually(lambda: server("Bestsellers")["model_version"] == 2)
    stop, seen = threading.Event(), []

    def keep_asking():
        while not stop.wait(0.002):
            reply = server("SimilarItems", item_id="A")
            from_model = sorted(item["item_id"] for item in reply["items"] if item["source"] == "model")
            seen.append((reply["model_version"], "".join(from_model)))

    with ThreadPoolExecutor() as pool:
        askers = [pool.submit(keep_asking) for _ in range(4)]
        try:
            for version in [2, 1] * 3:
                versions.pin(database, tenant.id, version)
                eventually(lambda version=version: seen and seen[-1][0] == version, 30)
        finally:
            stop.set()
    assert [asker.result() for asker in askers] == [None] * 4
    assert set(seen) == {(1, "B"), (2, "BCDE")}


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9])])
def test_a_damaged_model_is_reported_while_the_previous_one_serves(shop, start, store, tenant, damage):
    damage(publish_another(store, tenant))
    eventually(lambda: shop("Bestsellers") and versions.every(store.database, tenant.id)[0].damaged)
    for server in shop, start():  # one has the previous version in memory, and one must go and find it
        reply = server("SimilarItems", item_id="cup")
        assert (reply["model_version"], ids(reply)[0]) == (1, "saucer")
    build(store, tenant)
    eventually(lambda: shop("Bestsellers")["model_version"] == 3)


def test_a_model_of_a_newer_format_is_refused_clearly(store, tenant, start, monkeypatch):
    with monkeypatch.context() as later_release:
        later_release.setattr(model_format, "FORMAT", model_format.FORMAT + 1)
        stock_up(store, tenant)
    with refused("FAILED_PRECONDITION", "upgrade anytimerec"):
        start()("Bestsellers")
    assert not versions.every(store.database, tenant.id)[0].damaged


def test_queries_are_answered_while_the_model_store_is_away(shop, start, store, tenant):
    publish_another(store, tenant)
    away = Path(store.models_url).rename(store.models_url + ".away")
    cold = start()
    assert shop("Bestsellers")["model_version"] == 1
    assert (cold("Bestsellers")["model_version"], ids(cold("Bestsellers"))[0]) == (0, "bag")
    away.rename(store.models_url)
    eventually(lambda: shop("Bestsellers")["model_version"] == cold("Bestsellers")["model_version"] == 2)
    assert not versions.every(store.database, tenant.id)[0].damaged


def test_without_the_database_only_a_users_history_is_missed(shop, database):
    tables = "tenants", "histories", "api_keys", "alembic_version"
    for table in tables:
        database.run(f"ALTER TABLE {table} RENAME TO away_{table}")
    time.sleep(1)
    assert ids(shop("Recommend", item_ids=["cup"]))[0] == ids(shop("SimilarItems", item_id="cup"))[0] == "saucer"
    assert not shop("Bestsellers")["degraded"]
    assert shop("Recommend", user_id="u0")["degraded"]
    for rpc, fields in ("BuyAgain", {"user_id": "u0"}), ("Record", {"events": [buy("u0", "hat")]}), ("GetStatus", {}):
        with refused("UNAVAILABLE", "database"):
            shop(rpc, **fields)
    assert "anytimerec_database_up 0" in shop.http("/metrics")[1]
    for table in tables:
        database.run(f"ALTER TABLE away_{table} RENAME TO {table}")
    eventually(lambda: not shop("Recommend", user_id="u0")["degraded"])
    eventually(lambda: shop.http("/v1/record", {"events": [buy("u0", "hat")]})[0] == 200)


def test_erasing_the_anchors_changes_an_ensembles_very_next_answer(store, database, tenant):
    tenants.configure(database, tenant.id, method="mra-score", settings={"l1": 0, "l2": 1, "local_models": 30})
    stock_up(store, tenant)
    request = pb.RecommendRequest(item_ids=["cup"])
    with Recommender(store) as running, Recommender(store) as restarted:
        before = [item.score for item in running.recommend(request).items]
        assert running.shops.get("default", TRUSTED).models.served.scorer.anchors
        send(database, tenant, *({"type": "erase_user", "user_id": f"u{n}"} for n in range(24)))
        after = running.recommend(request)
        assert after == restarted.recommend(request)
        assert [item.score for item in after.items] != before


@pytest.mark.parametrize(("settings", "kept"), [({}, "abc"), ({"idle_s": 0}, "c"), ({"cache_mib": 0}, "c")])
def test_shops_leave_memory_when_idle_or_too_many_and_come_back_whole(store, database, settings, kept):
    for name in "abc":
        stock_up(store, tenants.create(database, name))
    with Recommender(store, ServerSettings(**settings)) as recommender:
        replies = [recommender.recommend(pb.RecommendRequest(tenant=name, user_id="u0")) for name in "abc"]
        recommender.shops.evict()
        assert "".join(shop.tenant.name for shop in recommender.shops.loaded()) == kept
        assert recommender.recommend(pb.RecommendRequest(tenant="a", user_id="u0")) == replies[0]


def test_tenants_and_concurrent_callers_add_few_descriptors(server, database):
    names = [tenants.create(database, f"t{n}").name for n in range(150)]
    before = psutil.Process().num_fds()
    with ThreadPoolExecutor(50) as pool:
        list(pool.map(lambda name: server("Recommend", tenant=name, user_id="unknown"), names))
    assert psutil.Process().num_fds() - before < 30
