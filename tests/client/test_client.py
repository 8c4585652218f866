"""Both clients against the real service."""

import asyncio
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import grpc
import pytest

from anytimerec.client import AsyncClient, Boost, Client, RecommendRequest, ServiceError
from anytimerec.store import keys, tenants
from anytimerec.store.store import Store
from anytimerec.v1 import recommender_pb2 as pb
from anytimerec.v1.recommender_pb2_grpc import RecommenderServicer, add_RecommenderServicer_to_server
from tests.service import Service, eventually, free_port
from tests.shop import build, buy, send


def ids(ranking):
    return [item.item_id for item in ranking.items]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("service")


@pytest.fixture(scope="module")
def site(folder):
    """A server with TLS and keys: its address, and a client's options."""
    store = Store(str(folder / "anytimerec.db"), str(folder / "models"))
    shop = tenants.configure(store.database, tenants.find(store.database, "default").id, method="jaccard-popular")
    orders = [("a", "tea", "pot"), ("b", "tea", "pot", "cup"), ("c", "hose", "7"), ("d", "hose"), ("e", "hose")]
    send(store.database, shop, *(buy(*order, order_id=order[0]) for order in orders), buy("17", "tea"))
    build(store, shop)
    tenants.create(store.database, "acme")
    _, key = keys.create(store.database, keys.OPERATOR, None, 0)
    cert, private = folder / "cert.pem", folder / "key.pem"
    openssl = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*openssl.split(), "-out", cert, "-keyout", private], check=True, capture_output=True)

    service = Service(
        folder / "log", "--role", "server", "--data-dir", folder, "--tls-cert", cert, "--tls-key", private
    )
    address, options = f"127.0.0.1:{service.grpc_port}", {"key": key, "ca_file": cert}
    with subprocess.Popen(service.arguments) as process:
        try:
            eventually(
                lambda: (
                    process.poll() is not None
                    or socket.create_connection(("127.0.0.1", service.grpc_port)).close() is None
                )
            )
            yield address, options
        finally:
            process.terminate()


@pytest.fixture
def client(site):
    address, options = site
    with Client(address, **options) as client:
        yield client


def test_every_kind_of_list_is_answered(client):
    ranking = client.recommend(17, limit=2, explain=True)
    assert (ids(ranking), ranking.items[0].because, ranking.model_version) == (["pot", "cup"], ["tea"], 1)
    assert ids(client.recommend(item_ids=["hose"], limit=1)) == ["7"]
    assert "tea" in ids(client.recommend("a", include_purchased=True))
    assert ids(client.similar_items(7, limit=1)) == ids(client.bought_together(["7"], limit=1)) == ["hose"]
    assert ids(client.buy_again("17")) == ["tea"]
    assert ids(client.bestsellers(limit=1, offset=2)) == ["pot"]
    assert client.get_status().users == 6


def test_options_become_rules(client):
    assert ids(client.recommend("17", only_item_ids=[])) == []
    assert ids(client.recommend("17", only_item_ids=[7, "cup"], exclude_item_ids={"cup"})) == ["7"]
    assert ids(client.recommend("17", limit=1, boosts=[Boost(item_ids=["cup"], factor=100)])) == ["cup"]


def test_a_batch_takes_ids_and_whole_requests(client):
    first, second, third = client.batch_recommend(
        [17, RecommendRequest(item_ids=["hose"], limit=1), RecommendRequest(limit=1001)], limit=2
    ).results
    assert (ids(first.list), ids(second.list), third.error.code) == (["pot", "cup"], ["7"], "INVALID_ARGUMENT")


def test_events_and_catalogue_changes_reach_the_named_tenant(site):
    address, options = site
    with Client(address, tenant="acme", **options) as client:
        order = {"user_id": 5, "timestamp": datetime(2026, 1, 5, tzinfo=UTC), "items": [{"item_id": 1}, {"item_id": 2}]}
        reply = client.record([order, {"user_id": "no item"}, {"type": "return", "user_id": "5", "item_id": "2"}])
        assert (reply.accepted, [rejection.index for rejection in reply.rejected]) == (2, [1])
        assert ids(client.buy_again(5)) == ["1"]

        client.update_items([{"item_id": 1, "categories": ["x"], "price": 0}, {"item_id": 3, "categories": ["x"]}])
        assert ids(client.bestsellers(categories=["x"], max_price=0)) == ["1"]
        client.update_items([{"item_id": 1, "categories": []}])
        assert ids(client.bestsellers(categories=["x"])) == ["3"]


def test_the_asyncio_client_gives_the_same_answers_and_errors(site, client):
    address, options = site
    twin = AsyncClient(address, **options)  # made before its event loop

    async def ask():
        async with twin:
            with pytest.raises(ServiceError, match=r"INVALID_ARGUMENT: .* limit of 1,000"):
                await twin.bestsellers(limit=1001)
            return await asyncio.gather(twin.recommend("a"), twin.similar_items("tea"))

    assert asyncio.run(ask()) == [client.recommend("a"), client.similar_items("tea")]


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"key": None}, "UNAUTHENTICATED"),
        ({"tenant": "nobody"}, "NOT_FOUND"),
        ({"ca_file": None}, "UNAVAILABLE"),
        ({"ca_file": None, "tls": True}, "UNAVAILABLE"),
    ],
    ids=["no key", "unknown tenant", "no TLS", "untrusted certificate"],
)
def test_a_refusal_carries_its_code(site, changes, code):
    address, options = site
    with Client(address, retries=0, **options | changes) as client, pytest.raises(ServiceError) as refusal:
        client.get_status()
    assert refusal.value.code == code


def test_mistakes_are_caught_before_anything_is_sent():
    client = Client(f"127.0.0.1:{free_port()}")
    with pytest.raises(TypeError, match=r"such as \['tea'\]"):
        client.recommend(item_ids="tea")
    with pytest.raises(TypeError, match="unknown options: category"):
        client.recommend("a", category=["x"])
    with pytest.raises(ValueError, match="quantity"):
        client.record([{"user_id": "a", "item_id": "tea", "quantity": "two"}])


class Flaky(RecommenderServicer):
    """Fails twice, as a server does while its database restarts, and is slow to report its status."""

    def __init__(self, code):
        self.code, self.attempts = code, 0

    def Record(self, request, context):  # noqa: N802
        self.attempts += 1
        if self.attempts <= 2:
            context.abort(self.code, "not now")
        return pb.RecordResponse(accepted=len(request.events))

    def GetStatus(self, request, context):  # noqa: N802
        time.sleep(1)
        return pb.GetStatusResponse()


@pytest.fixture
def flaky(request):
    servicer, server = Flaky(getattr(request, "param", grpc.StatusCode.UNAVAILABLE)), grpc.server(ThreadPoolExecutor(2))
    add_RecommenderServicer_to_server(servicer, server)
    servicer.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield servicer
    server.stop(0)


def test_even_a_large_call_is_retried_while_the_service_is_unavailable(flaky):
    with Client(flaky.address) as client:
        assert client.record([{"user_id": "u" * 200, "item_id": "A"}] * 5_000).accepted == 5_000
    assert flaky.attempts == 3


@pytest.mark.parametrize(
    ("flaky", "retries", "attempts"),
    [
        (grpc.StatusCode.UNAVAILABLE, 0, 1),
        (grpc.StatusCode.UNAVAILABLE, 1, 2),
        (grpc.StatusCode.RESOURCE_EXHAUSTED, 4, 1),
    ],
    indirect=["flaky"],
)
def test_retries_end_at_their_limit_and_leave_refusals_alone(flaky, retries, attempts):
    with Client(flaky.address, retries=retries) as client, pytest.raises(ServiceError, match="not now"):
        client.record([])
    assert flaky.attempts == attempts


def test_a_call_has_the_deadline_of_its_client_unless_it_names_one(flaky):
    with Client(flaky.address, timeout_s=0.1) as client:
        with pytest.raises(ServiceError, match="DEADLINE_EXCEEDED"):
            client.get_status()
        assert client.get_status(timeout_s=30) == pb.GetStatusResponse()


def test_importing_the_client_leaves_the_heavy_libraries_alone():
    check = "import sys, anytimerec.client; print(sys.modules.keys() & {'numba', 'numpy', 'pyarrow', 'aiokafka'})"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
