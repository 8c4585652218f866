"""Bind each RPC in the protos to the method that answers it. Both transports serve this one list."""

import re
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from anytimerec.store.keys import Key
from anytimerec.v1 import admin_pb2, recommender_pb2

RECOMMENDER: ServiceDescriptor = recommender_pb2.DESCRIPTOR.services_by_name["Recommender"]
ADMIN: ServiceDescriptor = admin_pb2.DESCRIPTOR.services_by_name["Admin"]


class Rpc(NamedTuple):
    method: MethodDescriptor
    request_type: type[Message]
    answer: Callable[[Any, Key], Message]

    @property
    def grpc_path(self) -> str:
        return f"/{self.method.containing_service.full_name}/{self.method.name}"

    @property
    def is_quick(self) -> bool:
        return self.method.output_type.name == "ItemList"


class Threads(NamedTuple):
    """Apart, so that writers who wait for the database never keep a query from its thread."""

    quick: Executor
    slow: Executor
    office: Executor  # few, since each opens a connection of its own for `store.database`

    def of(self, rpc: Rpc) -> Executor:
        return self.office if rpc.method.containing_service is ADMIN else self.quick if rpc.is_quick else self.slow


def bind(service: ServiceDescriptor, implementation: object) -> list[Rpc]:
    return [
        Rpc(method, GetMessageClass(method.input_type), getattr(implementation, _words(method, "_")))
        for method in service.methods
    ]


def http_path(method: MethodDescriptor) -> str:
    return f"/v1/{_words(method, '-')}"


def _words(method: MethodDescriptor, separator: str) -> str:
    return separator.join(re.findall("[A-Z][a-z]*", method.name)).lower()
