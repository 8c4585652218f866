"""Unary calls, straight from gRPC's completion queue. Every use of grpcio's private interface is in this module.

grpcio's own dispatch passes each call between two threads four times, which costs four times the CPU of this loop.
It still serves the ports, TLS, health checks and reflection.
"""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextlib import suppress
from typing import Any, NamedTuple

import grpc
import structlog
from grpc._cython import cygrpc  # type: ignore[attr-defined]

from anytimerec.server.relay import baton

log = structlog.get_logger()

Headers = tuple[tuple[str, Any], ...]
Reply = bytes | tuple[grpc.StatusCode, str]  # a message, or the status of a failure

_NO_FLAGS = 0
_LARGEST_QUICK_BYTES = 8192


class Method(NamedTuple):
    answer: Callable[[bytes, Headers], Reply]  # never raises
    threads: Executor
    is_quick: bool  # then the leader answers, unless the request is large


class Loop:
    """Make it before the server starts. `methods` are named by their paths, and `leaders` are threads to lead on."""

    def __init__(self, server: grpc.Server, methods: Mapping[str, Method], leaders: Executor) -> None:
        self._core = server._state.server  # type: ignore[attr-defined]
        self._methods, self._leaders = methods, leaders
        self._queue, self._ended = cygrpc.CompletionQueue(), threading.Event()
        self._core.register_completion_queue(self._queue)
        for path in methods:
            self._core.register_method(path)

    def start(self) -> None:
        """Call it once the server has started."""
        for path in self._methods:
            self._expect(path)
        self._pass_on()

    def stop(self) -> None:
        """Call it once the server has stopped."""
        self._queue.shutdown()
        self._ended.wait()

    def _pass_on(self) -> None:
        self._leaders.submit(self._lead)

    def _lead(self) -> None:
        baton.pass_on = self._pass_on
        while baton.pass_on is not None:
            try:
                self._take(self._queue.poll())  # kept in no variable: the server cannot stop while a call is held
            except Exception:
                log.exception("a gRPC call was dropped")

    def _take(self, event: Any) -> None:
        """A call makes three events. Their tags are its path, then its first event, then None."""
        tag = event.tag
        if tag is None:
            if event.completion_type == cygrpc.CompletionType.queue_shutdown:
                baton.pass_on = None
                self._ended.set()
        elif type(tag) is str:
            if event.success:
                self._expect(tag)
                event.call.start_server_batch((cygrpc.ReceiveMessageOperation(_NO_FLAGS),), event)
        elif (payload := event.batch_operations[0].message()) is None:  # cancelled, too large, or empty-handed
            _send(tag.call, (grpc.StatusCode.INVALID_ARGUMENT, "the call has no request message"))
        elif (method := self._methods[tag.tag]).is_quick and len(payload) <= _LARGEST_QUICK_BYTES:
            _answer(method, tag, payload)
        else:
            method.threads.submit(_answer, method, tag, payload)

    def _expect(self, path: str) -> None:
        with suppress(ValueError):  # the server is stopping
            self._core.request_registered_call(self._queue, self._queue, path, path)


def _answer(method: Method, arrival: Any, payload: bytes) -> None:
    _send(arrival.call, method.answer(payload, arrival.invocation_metadata))


def _send(call: Any, reply: Reply) -> None:
    operations = [cygrpc.SendInitialMetadataOperation(None, _NO_FLAGS), cygrpc.ReceiveCloseOnServerOperation(_NO_FLAGS)]
    if isinstance(reply, bytes):
        code, details = cygrpc.StatusCode.ok, b""
        operations.append(cygrpc.SendMessageOperation(reply, _NO_FLAGS))
    else:
        code, details = reply[0].value[0], reply[1].encode()
    operations.append(cygrpc.SendStatusFromServerOperation(None, code, details, _NO_FLAGS))
    call.start_server_batch(operations, None)
