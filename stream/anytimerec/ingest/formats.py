"""Read a record's value: our own JSON or protobuf, or a shop's JSON through its topic's field mapping."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError

from anytimerec.events.event import Event, Id, from_json
from anytimerec.events.limits import MAX_EVENT_ITEMS, InvalidInputError, check_count
from anytimerec.ingest.settings import Topic
from anytimerec.store.items import ItemUpdate
from anytimerec.v1.recommender_pb2 import UpdateItemsRequest

Headers = Sequence[tuple[str, bytes | None]]
_Shape = TypeVar("_Shape")


class _Entry(msgspec.Struct):
    item_id: Id | None = None
    title: str | None = None
    categories: list[Id] | str | None = None
    price: float | None = None
    available: bool | None = None
    group_id: Id | None = None

    def checked(self) -> ItemUpdate:
        names = [self.categories] if isinstance(self.categories, str) else self.categories
        update = ItemUpdate(
            "" if self.item_id is None else str(self.item_id),
            self.title,
            None if names is None else [str(name) for name in names],
            self.price,
            self.available,
            None if self.group_id is None else str(self.group_id),
        )
        update.check()
        return update


class _Entries(_Entry):
    """One catalogue entry, or the JSON of an `UpdateItemsRequest`."""

    tenant: str | None = None
    items: list[_Entry] | None = None


def is_protobuf(headers: Headers) -> bool:
    return any(name.lower() == "content-type" and b"protobuf" in (value or b"").lower() for name, value in headers)


def event_decoder(topic: Topic) -> Callable[[bytes], Event | None]:
    """Give the function that reads the topic's JSON events. It returns None for a type that the topic ignores."""
    if not (topic.fields or topic.item_fields or topic.types):
        return from_json

    def decode(value: bytes) -> Event | None:
        document = _renamed(value, topic)
        if (kind := topic.types.get(str(document.get("type")))) == "ignore":
            return None
        return _convert(document | {"type": kind} if kind else document, Event)

    return decode


def catalogue_updates(topic: Topic, value: bytes, headers: Headers) -> tuple[str | None, list[ItemUpdate]]:
    """Give the tenant that the record names, and its checked updates."""
    if is_protobuf(headers):
        try:
            document = MessageToDict(UpdateItemsRequest.FromString(value), preserving_proto_field_name=True)
        except (DecodeError, ValueError) as error:
            raise InvalidInputError(f"not a protobuf UpdateItemsRequest: {error}") from None
    else:
        document = _renamed(value, topic)
    record = _convert(document, _Entries)
    entries = [record] if record.items is None else record.items
    check_count("items in a record", len(entries), MAX_EVENT_ITEMS)
    return record.tenant, [entry.checked() for entry in entries]


def _renamed(value: bytes, topic: Topic) -> dict[str, Any]:
    try:
        document = _rename(msgspec.json.decode(value, type=dict), topic.fields)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInputError(f"not a JSON object: {error}") from None
    if topic.item_fields and isinstance(entries := document.get("items"), list):
        # An entry need not be an object: the path "." takes a list of bare ids.
        document["items"] = [_rename(entry, topic.item_fields) for entry in entries]
    return document


def _rename(document: Any, paths: dict[str, str]) -> dict[str, Any]:
    """Put what each path leads to under our name for it. A field without a path is found under that name already."""
    found = {name: _follow(document, path) if path else None for name, path in paths.items()}
    return document | found if isinstance(document, dict) else found


def _follow(value: Any, path: str) -> Any:
    if isinstance(value, dict) and path in value:  # a key may have dots in it
        return value[path]
    for step in filter(None, path.split(".")):
        if isinstance(value, list) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def _convert(document: dict[str, Any], shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.convert(document, shape, strict=False)  # shops write prices and quantities as text
    except msgspec.ValidationError as error:
        raise InvalidInputError(f"a field has the wrong type: {error}") from None
