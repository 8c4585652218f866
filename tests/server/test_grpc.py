"""These are also the contract tests of `grpc_loop`, which uses grpcio's private interface."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from anytimerec.server.listening import check_can_listen
from anytimerec.server.settings import ServerSettings
from anytimerec.store import tenants
from anytimerec.store.errors import ConflictError
from anytimerec.v1 import recommender_pb2 as pb
from tests.server.running import ids, refused
from tests.service import Service, eventually, free_port
from tests.shop import buy

PURCHASE = pb.RecordRequest(events=[buy("u0", "hat")]).SerializeToString()


def test_health_and_reflection_know_both_services_and_need_no_key(server):
    server("CreateKey", scope="operator")
    reflection, health = ProtoReflectionDescriptorDatabase(server.channel), health_pb2_grpc.HealthStub(server.channel)
    for service in "anytimerec.v1.Recommender", "anytimerec.v1.Admin":
        assert service in reflection.get_services()
        assert reflection.FindFileContainingSymbol(service).service[0].method
        status = health.Check(health_pb2.HealthCheckRequest(service=service)).status
        assert status == health_pb2.HealthCheckResponse.SERVING


def test_malformed_calls_get_their_status_and_the_server_goes_on(server):
    path = "/anytimerec.v1.Recommender/Recommend"
    with refused("INVALID_ARGUMENT", "not a valid RecommendRequest"):
        server.method("Recommend")(b"\xff\xff")
    with refused("INVALID_ARGUMENT", "no request message"):
        server.channel.stream_unary(path)(iter([]))
    with refused("UNIMPLEMENTED"):
        server.channel.unary_unary(path + "Me")(b"")
    for _ in range(50):
        server.method("Recommend").future(b"").cancel()
    headers = [("trace-bin", b"\xff")]
    assert server.method("Recommend")(b"", compression=grpc.Compression.Gzip, metadata=headers, timeout=60) == b""


def test_thousands_of_calls_at_once_are_all_answered(shop):
    request, method = pb.RecommendRequest(user_id="u0").SerializeToString(), shop.method("Recommend")
    calls = [method.future(request) for _ in range(3500)]
    assert {len(pb.ItemList.FromString(call.result()).items) for call in calls} == {4}


def test_writers_waiting_for_the_database_hold_up_no_query(shop, database):
    with database.transaction():
        writes = [shop.method("Record").future(PURCHASE) for _ in range(40)]
        assert ids(shop("Recommend", user_id="u0"))[0] == "pot"
        assert not any(write.done() for write in writes)
    assert {pb.RecordResponse.FromString(write.result()).accepted for write in writes} == {1}


def test_a_stopping_server_finishes_the_calls_in_progress(shop, database):
    with database.transaction():
        write = shop.method("Record").future(PURCHASE)
        shop("Bestsellers")  # on the same connection, so the write has arrived
        time.sleep(0.2)
        shop.stop.set()
        time.sleep(0.3)
    assert pb.RecordResponse.FromString(write.result()).accepted == 1
    shop.serving.result(60)


def test_a_flood_is_held_back_while_another_tenant_is_answered(start, database):
    tenants.create(database, "small")
    server = start(tenant_share=0.04)
    server("Bestsellers"), server("Bestsellers", tenant="small")
    flood = [server.method("Bestsellers").future(b"") for _ in range(400)]
    server("Bestsellers", tenant="small")
    assert not all(call.done() for call in flood)
    assert {call.code().name for call in flood} == {"OK", "RESOURCE_EXHAUSTED"}


@pytest.mark.parametrize("option", ["grpc_port", "http_port"])
def test_a_port_that_a_stranger_would_share_counts_as_taken(store, option):
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as stranger:
        ports = {"grpc_port": free_port(), "http_port": free_port(), option: stranger.getsockname()[1]}
        with pytest.raises(ConflictError, match=option.replace("_", "-")):
            check_can_listen(store, ServerSettings(workers=2, **ports))


def test_a_lone_worker_shares_its_port_with_nobody(server):
    with pytest.raises(RuntimeError, match="bind"):
        grpc.server(ThreadPoolExecutor(1)).add_insecure_port(server.target)


def test_two_workers_share_the_ports_and_one_scrape_counts_both(tmp_path):
    with Service(tmp_path / "log", "--role", "server", "--server-workers", 2, "--data-dir", tmp_path) as service:
        eventually(lambda: service.get("/readyz").count("ready") == 2, 240)
        for n in range(20):  # a new connection each time, so that both workers get some
            service.call("record", events=[buy(f"u{n}", "A")])
        assert 'anytimerec_events_total{outcome="accepted"} 20.0' in service.get("/metrics")
