"""The real server on loopback ports, in a thread of the test's own process."""

import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import grpc
import pytest

from anytimerec.server import rpcs
from anytimerec.server.json_mapping import to_dict
from anytimerec.server.main import serve
from anytimerec.server.settings import Health, ServerSettings
from anytimerec.store.store import Store
from anytimerec.v1 import admin_pb2, recommender_pb2
from tests.service import eventually, free_port
from tests.shop import build, buy, send

METHODS = {method.name: method for service in (rpcs.RECOMMENDER, rpcs.ADMIN) for method in service.methods}
ITEMS = {"cup", "saucer", "pot", "spoon", "bag", "hat"}


def stock_up(store, tenant):
    """Six items. The bag sells best, and the saucer goes with the cup."""
    orders = [("cup", "saucer")] * 6 + [("cup", "pot")] * 3 + [("pot", "spoon")] * 2 + [("bag",)] * 12 + [("hat",)]
    send(store.database, tenant, *(buy(f"u{n}", *order, order_id=f"o{n}") for n, order in enumerate(orders)))
    build(store, tenant)


def ids(reply):
    return [item["item_id"] for item in reply["items"]]


@contextmanager
def refused(code, naming=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert (caught.value.code().name, naming in caught.value.details()) == (code, True), caught.value.details()


class Running:
    def __init__(self, store, **settings):
        self.settings = ServerSettings(**{"grpc_port": free_port(), "http_port": free_port()} | settings)
        self.store, self.health = Store(store.database_url, store.models_url), Health(True, True, "")
        self.target = f"127.0.0.1:{self.settings.grpc_port}"
        self.channel = grpc.insecure_channel(self.target, [("grpc.max_receive_message_length", -1)])

    def __enter__(self):
        self.stop, ready, thread = threading.Event(), threading.Event(), ThreadPoolExecutor(1)
        self.serving = thread.submit(serve, self.store, self.settings, self.stop, ready.set, lambda: self.health)
        thread.shutdown(wait=False)
        eventually(lambda: ready.is_set() or self.serving.done(), 280)
        assert not self.serving.done(), self.serving.result()
        return self

    def __exit__(self, *_):
        self.channel.close()
        self.stop.set()
        self.serving.result(60)

    def method(self, rpc):
        return self.channel.unary_unary(f"/{METHODS[rpc].containing_service.full_name}/{rpc}")

    def __call__(self, rpc, key=None, **fields):
        """Call over gRPC, and give the reply as JSON would."""
        messages = admin_pb2 if METHODS[rpc].containing_service is rpcs.ADMIN else recommender_pb2
        request = getattr(messages, METHODS[rpc].input_type.name)(**fields).SerializeToString()
        reply = self.method(rpc)(request, timeout=120, metadata=[("authorization", f"Bearer {key}")] if key else None)
        return to_dict(getattr(messages, METHODS[rpc].output_type.name).FromString(reply))

    def http(self, path, body=None, key=None, headers=()):
        """POST the body, or GET without one. Give the status, and the JSON or text."""
        headers = dict(headers) | ({"Authorization": f"Bearer {key}"} if key else {})
        with closing(http.client.HTTPConnection("127.0.0.1", self.settings.http_port, timeout=120)) as connection:
            encoded = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
            connection.request("GET" if body is None else "POST", path, encoded, headers)
            reply = connection.getresponse()
            text = reply.read().decode()
            return reply.status, json.loads(text) if "json" in reply.headers["Content-Type"] else text
