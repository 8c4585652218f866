"""The gRPC port: our services, health checks and reflection."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from anytimerec.events.limits import MAX_MESSAGE_BYTES, InvalidInputError
from anytimerec.server import metrics
from anytimerec.server.access import TRUSTED, Keyring
from anytimerec.server.errors import ForbiddenError, failure
from anytimerec.server.grpc_loop import Headers, Loop, Method, Reply
from anytimerec.server.listening import addresses
from anytimerec.server.rpcs import Rpc, Threads
from anytimerec.server.settings import ServerSettings

_MAX_PENDING_CALLS = 20_000  # not yet taken from gRPC, which by default cancels some from 1,000 on
_STREAM_THREADS = 16  # for health checks and reflection


class GrpcServer:
    def __init__(self, settings: ServerSettings, rpcs: Sequence[Rpc], keyring: Keyring, threads: Threads) -> None:
        options = [
            ("grpc.so_reuseport", int(settings.workers > 1)),  # gRPC's default would share the port with anybody
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
            ("grpc.enable_channelz", 0),  # nothing reads its counters
            ("grpc.server.max_pending_requests", _MAX_PENDING_CALLS),
            ("grpc.server.max_pending_requests_hard_limit", _MAX_PENDING_CALLS),
        ]
        self._server = server = grpc.server(ThreadPoolExecutor(_STREAM_THREADS, "grpc"), options=options)
        methods = {rpc.grpc_path: Method(_answer(rpc, keyring), threads.of(rpc), rpc.is_quick) for rpc in rpcs}
        self._loop = Loop(server, methods, threads.quick)

        services = sorted({rpc.method.containing_service.full_name for rpc in rpcs})
        self._health = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        for service in services:
            self._health.set(service, health_pb2.HealthCheckResponse.SERVING)
        reflection.enable_server_reflection([*services, health.SERVICE_NAME, reflection.SERVICE_NAME], server)

        for address in addresses(settings.host):
            target = f"[{address}]:{settings.grpc_port}" if ":" in address else f"{address}:{settings.grpc_port}"
            if settings.tls_cert and settings.tls_key:
                pair = settings.tls_key.read_bytes(), settings.tls_cert.read_bytes()
                server.add_secure_port(target, grpc.ssl_server_credentials([pair]))
            else:
                server.add_insecure_port(target)
        server.start()
        self._loop.start()

    def stop(self, grace_s: float) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(grace_s).wait()
        self._loop.stop()


def _answer(rpc: Rpc, keyring: Keyring) -> Callable[[bytes, Headers], Reply]:
    parse, observe = rpc.request_type.FromString, metrics.DURATION.labels(rpc.method.name).observe

    def answer(payload: bytes, headers: Headers) -> Reply:
        started_s, named = perf_counter(), dict(headers)
        try:
            key = keyring.identify(named.get("authorization"))
            if key is TRUSTED and "origin" in named:  # over TLS, a browser can speak HTTP/2 to this port
                raise ForbiddenError("a service without keys takes no calls from web pages")
            try:
                request = parse(payload)
            except DecodeError:
                raise InvalidInputError(f"the message is not a valid {rpc.method.input_type.name}") from None
            return rpc.answer(request, key).SerializeToString()
        except Exception as error:
            code, _, message = failure(error)
            metrics.ERRORS.labels(rpc.method.name, code).inc()
            return grpc.StatusCode[code], message
        finally:
            metrics.defer(observe, perf_counter() - started_s)

    return answer
