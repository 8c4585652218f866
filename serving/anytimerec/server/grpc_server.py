"""The gRPC port: our services, health checks and reflection."""

from collections.abc import Sequence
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
from anytimerec.server.listening import addresses
from anytimerec.server.rpcs import Rpc
from anytimerec.server.settings import ServerSettings


class GrpcServer:
    def __init__(
        self, settings: ServerSettings, rpcs: Sequence[Rpc], keyring: Keyring, pool: ThreadPoolExecutor
    ) -> None:
        options = [
            ("grpc.so_reuseport", int(settings.workers > 1)),  # gRPC's default would share the port with anybody
            ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
        ]
        self._server = server = grpc.server(pool, options=options)
        services = sorted({rpc.method.containing_service.full_name for rpc in rpcs})
        for service in services:
            own = [rpc for rpc in rpcs if rpc.method.containing_service.full_name == service]
            handlers = {rpc.method.name: _handler(rpc, keyring) for rpc in own}
            server.add_registered_method_handlers(service, handlers)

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

    def stop(self, grace_s: float) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(grace_s).wait()


def _handler(rpc: Rpc, keyring: Keyring) -> "grpc.RpcMethodHandler[bytes, bytes]":
    parse, answer, observe = rpc.request_type.FromString, rpc.answer, metrics.DURATION.labels(rpc.method.name).observe

    def handle(payload: bytes, context: grpc.ServicerContext) -> bytes:
        started_s = perf_counter()
        try:
            headers: dict[str, str] = dict(context.invocation_metadata())  # type: ignore[arg-type]
            key = keyring.identify(headers.get("authorization"))
            if key is TRUSTED and "origin" in headers:  # over TLS, a browser can speak HTTP/2 to this port
                raise ForbiddenError("a service without keys takes no calls from web pages")
            try:
                request = parse(payload)
            except DecodeError:
                raise InvalidInputError(f"the message is not a valid {rpc.method.input_type.name}") from None
            return answer(request, key).SerializeToString()
        except Exception as error:
            code, _, message = failure(error)
            metrics.ERRORS.labels(rpc.method.name, code).inc()
            context.abort(grpc.StatusCode[code], message)
        finally:
            observe(perf_counter() - started_s)

    return grpc.unary_unary_rpc_method_handler(handle)
