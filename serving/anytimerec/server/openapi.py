"""The OpenAPI document of the HTTP mirror, derived from the protos and their comments."""

import functools
import re
from collections.abc import Sequence
from importlib import metadata, resources
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor

from anytimerec.server.rpcs import http_path
from anytimerec.v1 import recommender_pb2 as pb

Schema = dict[str, Any]

_SCALARS: dict[int, Schema] = {
    FieldDescriptor.TYPE_STRING: {"type": "string"},
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_UINT32: {"type": "integer", "minimum": 0},
    FieldDescriptor.TYPE_FLOAT: {"type": "number", "format": "float"},
    FieldDescriptor.TYPE_DOUBLE: {"type": "number", "format": "double"},
}
_WELL_KNOWN: dict[str, Schema] = {
    "google.protobuf.ListValue": {"type": "array", "items": {"type": "string"}},
    "google.protobuf.Struct": {"type": "object"},
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
}
_DECLARATION = re.compile(
    r"(?P<comment>(?:^ *//.*\n)*)"
    r"^(?:(?:message|service) (?P<outer>\w+)| +rpc (?P<rpc>\w+)| +[^/\n]* (?P<field>\w+) = )",
    re.MULTILINE,
)


def document(methods: Sequence[MethodDescriptor]) -> Schema:
    schemas: dict[str, Schema] = {}
    services = dict.fromkeys(method.containing_service.name for method in methods)
    return {
        "openapi": "3.1.0",
        "info": {"title": "anytimerec", "version": metadata.version("anytimerec")},
        "tags": [{"name": service, **_described(service)} for service in services],
        "paths": {http_path(method): {"post": _operation(method, schemas)} for method in methods},
        "components": {"schemas": schemas, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "security": [{"key": []}, {}],  # a service on loopback is open until its first key
    }


def _operation(method: MethodDescriptor, schemas: dict[str, Schema]) -> Schema:
    def body(message: Descriptor) -> Schema:
        return {"content": {"application/json": {"schema": _message(message, schemas)}}}

    service = method.containing_service.name
    return {
        "operationId": method.name,
        "tags": [service],
        **_described(f"{service}.{method.name}"),
        "requestBody": body(method.input_type),
        "responses": {
            "200": {"description": "The reply.", **body(method.output_type)},
            "default": {"description": "The call failed.", **body(pb.Error.DESCRIPTOR)},
        },
    }


def _message(message: Descriptor, schemas: dict[str, Schema]) -> Schema:
    """Refer to a message, and add it and all that it holds to `schemas`."""
    if message.full_name in _WELL_KNOWN:
        return _WELL_KNOWN[message.full_name]
    if message.name not in schemas:
        properties = {
            field.name: _field(field, schemas) | _described(f"{message.name}.{field.name}") for field in message.fields
        }
        schemas[message.name] = {"type": "object", **_described(message.name), "properties": properties}
    return {"$ref": f"#/components/schemas/{message.name}"}


def _field(field: FieldDescriptor, schemas: dict[str, Schema]) -> Schema:
    message = field.message_type
    if message and message.GetOptions().map_entry:
        return {"type": "object", "additionalProperties": _field(message.fields_by_name["value"], schemas)}
    schema = _message(message, schemas) if message else _SCALARS[field.type]
    return {"type": "array", "items": schema} if field.is_repeated else schema


def _described(name: str) -> Schema:
    return {"description": text} if (text := _comments().get(name)) else {}


@functools.cache
def _comments() -> dict[str, str]:
    """Map `Outer` and `Outer.member` to the comment above it. Python's stubs leave the comments out."""
    comments, outer = {}, ""
    for file in resources.files("anytimerec.v1").iterdir():
        for found in _DECLARATION.finditer(file.read_text("utf-8") if file.name.endswith(".proto") else ""):
            outer, member = found["outer"] or outer, found["rpc"] or found["field"]
            comments[f"{outer}.{member}" if member else outer] = " ".join(found["comment"].replace("//", "").split())
    return comments
