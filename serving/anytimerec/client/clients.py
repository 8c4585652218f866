"""Connections: deadlines, retries, keys and TLS. Every call is idempotent, so gRPC itself may retry any of them."""

import json
from collections.abc import Coroutine
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, Self, TypeVar

import grpc

from anytimerec.client.calls import Calls
from anytimerec.events.limits import MAX_MESSAGE_BYTES
from anytimerec.v1 import recommender_pb2 as pb
from anytimerec.v1.recommender_pb2_grpc import RecommenderStub

MAX_RETRIES = 4  # gRPC makes at most five attempts

_Reply = TypeVar("_Reply")
_Later = Coroutine[Any, Any, _Reply]


class ServiceError(Exception):
    """A call failed. `code` is the name of a gRPC status, such as "INVALID_ARGUMENT" or "DEADLINE_EXCEEDED"."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class _Connection:
    _grpc: ModuleType

    def __init__(
        self,
        address: str = "127.0.0.1:50051",
        *,
        tenant: str = "",
        key: str | None = None,
        tls: bool = False,
        ca_file: str | Path | None = None,
        timeout_s: float = 10,
        retries: int = MAX_RETRIES,
    ) -> None:
        """An empty `tenant` means the key's tenant, or else "default".

        `tls` trusts the public authorities, and `ca_file` turns TLS on with your own. While the service is unavailable,
        a call is tried `retries` more times, with growing pauses. `timeout_s` covers all its attempts.
        """
        if not 0 <= retries <= MAX_RETRIES:
            raise ValueError(f"retries must be from 0 to {MAX_RETRIES}")
        self.tenant, self._address, self._timeout_s, self._retries = tenant, address, timeout_s, retries
        self._metadata = (("authorization", f"Bearer {key.strip()}"),) if key else ()
        authorities = Path(ca_file).read_bytes() if ca_file else None
        self._credentials = grpc.ssl_channel_credentials(authorities) if tls or ca_file else None

    @cached_property
    def _channel(self) -> Any:
        """Opened on first use, so that a client can be made before the process forks or its event loop starts."""
        options = _channel_options(self._retries)
        if self._credentials:
            return self._grpc.secure_channel(self._address, self._credentials, options)
        return self._grpc.insecure_channel(self._address, options)

    @cached_property
    def _stub(self) -> Any:
        return RecommenderStub(self._channel)

    def _invoke(self, rpc: str, request: object, timeout_s: float | None) -> Any:
        timeout_s = self._timeout_s if timeout_s is None else timeout_s
        return getattr(self._stub, rpc)(request, timeout=timeout_s, metadata=self._metadata)


class Client(
    _Connection,
    Calls[pb.ItemList, pb.BatchRecommendResponse, pb.RecordResponse, pb.UpdateItemsResponse, pb.GetStatusResponse],
):
    """Make one and keep it: threads may share it."""

    _grpc = grpc

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def _send(self, rpc: str, request: object, timeout_s: float | None) -> Any:
        try:
            return self._invoke(rpc, request, timeout_s)
        except grpc.RpcError as error:
            raise _translated(error) from None


class AsyncClient(
    _Connection,
    Calls[
        _Later[pb.ItemList],
        _Later[pb.BatchRecommendResponse],
        _Later[pb.RecordResponse],
        _Later[pb.UpdateItemsResponse],
        _Later[pb.GetStatusResponse],
    ],
):
    """`Client` for asyncio: await each call. It belongs to the event loop that first uses it."""

    _grpc = grpc.aio

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close()

    async def _send(self, rpc: str, request: object, timeout_s: float | None) -> Any:
        try:
            return await self._invoke(rpc, request, timeout_s)
        except grpc.RpcError as error:
            raise _translated(error) from None


def _translated(error: grpc.RpcError) -> ServiceError:
    return ServiceError(error.code().name, error.details() or "")


def _channel_options(retries: int) -> list[tuple[str, int | str]]:
    policy = {
        "maxAttempts": retries + 1,
        "initialBackoff": "0.25s",
        "maxBackoff": "2s",
        "backoffMultiplier": 2,
        "retryableStatusCodes": ["UNAVAILABLE"],
    }
    config = {
        "loadBalancingConfig": [{"round_robin": {}}],  # a name with several addresses spreads its calls over them
        "methodConfig": [{"name": [{}], "retryPolicy": policy}] if retries else [],
    }
    return [
        ("grpc.service_config", json.dumps(config)),
        ("grpc.per_rpc_retry_buffer_size", MAX_MESSAGE_BYTES),  # by default, a request over 256 KiB is not retried
        ("grpc.max_receive_message_length", -1),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),  # by default, up to two minutes after a long outage
    ]
