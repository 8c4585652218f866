"""Each RPC as `POST /v1/<rpc-in-kebab-case>`, answered by the same method as over gRPC."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from time import perf_counter

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf.message import Message

from anytimerec.events.event import from_json
from anytimerec.server import json_mapping, metrics, openapi
from anytimerec.server.errors import failure
from anytimerec.server.recommender import Recommender
from anytimerec.server.rpcs import Rpc, Threads, http_path
from anytimerec.server.site import Site, error_response, json_response
from anytimerec.store.keys import Key

_Answer = Callable[[bytes, Key], Message]


class _Record(msgspec.Struct, forbid_unknown_fields=True):
    """Events stay JSON until the decoder that Kafka's go through, so both take the same and reject one at a time."""

    tenant: str | None = None
    events: list[msgspec.Raw] = []


def add_routes(
    app: web.Application, site: Site, rpcs: Sequence[Rpc], recommender: Recommender, threads: Threads
) -> None:
    def record(body: bytes, key: Key) -> Message:
        request = json_mapping.decode(body, _Record)
        return recommender.record_encoded(request.tenant or "", request.events, from_json, key)

    async def describe(_: web.Request) -> web.Response:
        return json_response(openapi.document([rpc.method for rpc in rpcs]))

    app.router.add_get("/openapi.json", describe)
    for rpc in rpcs:
        answer = record if rpc.method.name == "Record" else _from_json(rpc)
        app.router.add_post(http_path(rpc.method), _handler(rpc.method.name, answer, site, threads.of(rpc)))


def _from_json(rpc: Rpc) -> _Answer:
    return lambda body, key: rpc.answer(json_mapping.parse(body, rpc.request_type), key)


def _handler(name: str, answer: _Answer, site: Site, pool: Executor) -> Handler:
    observe = metrics.DURATION.labels(name).observe

    def respond(request: web.Request, body: bytes) -> web.Response:
        started_s = perf_counter()
        try:
            return json_response(json_mapping.to_dict(answer(body, site.key(request))))
        except Exception as error:
            failed = failure(error)
            metrics.ERRORS.labels(name, failed.code).inc()
            return error_response(failed)
        finally:
            observe(perf_counter() - started_s)

    async def handle(request: web.Request) -> web.Response:
        return await asyncio.get_running_loop().run_in_executor(pool, respond, request, await request.read())

    return handle
