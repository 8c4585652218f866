"""Messages as snake_case JSON.

Requests differ from protobuf's own mapping in one way: a whole number may stand for text, as ids often do in a shop.
"""

from typing import Any, TypeVar

import msgspec
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from anytimerec.events.limits import MAX_FILTER_IDS, InvalidInputError, check_count

_Message = TypeVar("_Message", bound=Message)
_Shape = TypeVar("_Shape")

_JSON_TYPES: dict[int, tuple[tuple[type, ...], str]] = {
    FieldDescriptor.TYPE_STRING: ((str, int), "text"),
    FieldDescriptor.TYPE_BOOL: ((bool,), "true or false"),
    FieldDescriptor.TYPE_UINT32: ((int,), "a whole number from 0 to 4,294,967,295"),
    FieldDescriptor.TYPE_DOUBLE: ((float, int), "a number"),
}


def to_dict(message: Message) -> dict[str, Any]:
    return MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)


def decode(body: bytes, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.json.decode(body or b"{}", type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInputError(f"the body is not a valid JSON request: {str(error)[:200]}") from None


def parse(body: bytes, message_type: type[_Message]) -> _Message:
    fields = _fields(message_type.DESCRIPTOR, decode(body, dict), "")  # type: ignore[arg-type]
    try:
        return message_type(**fields)
    except (TypeError, ValueError, OverflowError, RecursionError):
        raise InvalidInputError("the request holds a value that is out of range") from None


def _fields(message: Descriptor, document: object, path: str) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise InvalidInputError(f"{path.rstrip('.')} must be an object")
    if message.name == "Struct":
        return document
    fields = {}
    for name, value in document.items():
        field = message.fields_by_name.get(name) or message.fields_by_camelcase_name.get(name)
        if field is None:  # a misspelt filter must not pass for no filter
            known = ", ".join(message.fields_by_name)
            raise InvalidInputError(f"there is no field {path + name[:80]!r}: the fields are {known}")
        if value is not None:
            fields[field.name] = _field(field, value, path + name)
    return fields


def _field(field: FieldDescriptor, value: object, path: str) -> object:
    holds_texts = field.message_type is not None and field.message_type.name == "ListValue"
    if not (field.is_repeated or holds_texts):
        return _value(field, value, path)
    if not isinstance(value, list):
        raise InvalidInputError(f"{path} must be a list")
    if len(value) > 10 * MAX_FILTER_IDS:  # nearer the mark, the handler names the list's own limit
        check_count(f"entries in {path}", len(value), MAX_FILTER_IDS)
    if holds_texts or field.type == FieldDescriptor.TYPE_STRING:
        return [entry if type(entry) is str else _scalar(FieldDescriptor.TYPE_STRING, entry, path) for entry in value]
    return [_value(field, entry, f"{path}[{n}]") for n, entry in enumerate(value)]


def _value(field: FieldDescriptor, value: object, path: str) -> object:
    return _fields(field.message_type, value, path + ".") if field.message_type else _scalar(field.type, value, path)


def _scalar(kind: int, value: Any, path: str) -> object:
    types, expected = _JSON_TYPES[kind]
    if type(value) not in types or (kind == FieldDescriptor.TYPE_UINT32 and not 0 <= value < 2**32):
        raise InvalidInputError(f"{path} must be {expected}")
    return str(value) if kind == FieldDescriptor.TYPE_STRING else value
