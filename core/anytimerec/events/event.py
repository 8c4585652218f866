"""An event as a shop sends it, in JSON or protobuf."""

import re
from datetime import UTC, datetime
from typing import Literal

import msgspec
from google.protobuf.message import DecodeError

from anytimerec.events.limits import InvalidInputError
from anytimerec.v1 import events_pb2

Id = str | int

_YEAR_10000_MS = 253_402_300_800_000
_SMALLEST_MS = 100_000_000_000  # the year 1973 in milliseconds, and the year 5138 in seconds
_UNIX_TIME = re.compile(r"\d{9,}(\.\d*)?")  # shorter text, such as 20270102, is a date


class EventItem(msgspec.Struct, gc=False):
    item_id: Id
    quantity: float | None = None


class Event(msgspec.Struct, gc=False):
    """The fields of `anytimerec.v1.Event`. Decoding checks their types, and `Batch.add` checks the rest."""

    tenant: str | None = None
    type: Literal["purchase", "return", "erase_user", "", None] = None
    user_id: Id | None = None
    order_id: Id | None = None
    timestamp: str | float | None = None
    item_id: Id | None = None
    quantity: float | None = None
    items: list[EventItem] | None = None


_decode = msgspec.json.Decoder(Event).decode


def from_json(value: bytes | msgspec.Raw) -> Event:
    try:
        return _decode(value)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInputError(f"not a JSON event: {error}") from None


def from_protobuf(value: bytes) -> Event:
    try:
        return from_message(events_pb2.Event.FromString(value))
    except DecodeError as error:
        raise InvalidInputError(f"not a protobuf event: {error}") from None


def from_message(message: events_pb2.Event) -> Event:
    kind = message.type
    if kind not in ("purchase", "return", "erase_user", ""):
        raise InvalidInputError("type must be purchase, return or erase_user")
    stated = message.timestamp
    return Event(
        message.tenant,
        kind,  # type: ignore[arg-type]
        message.user_id,
        message.order_id,
        stated.seconds + stated.nanos / 1e9 if message.HasField("timestamp") else None,
        message.item_id,
        _quantity(message),
        [EventItem(item.item_id, _quantity(item)) for item in message.items],
    )


def _quantity(message: events_pb2.Event | events_pb2.EventItem) -> float | None:
    return message.quantity if message.HasField("quantity") else None


def to_milliseconds(timestamp: str | float) -> int:
    """Read RFC 3339 text, or Unix seconds or milliseconds. Text without an offset is in UTC."""
    if isinstance(timestamp, str) and (":" in timestamp or not _UNIX_TIME.fullmatch(timestamp)):
        try:
            moment = datetime.fromisoformat(timestamp.upper().replace("59:60", "59:59"))  # a leap second
        except ValueError:
            raise InvalidInputError("timestamp must be RFC 3339, or Unix seconds or milliseconds") from None
        milliseconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000
    else:
        number = float(timestamp)
        milliseconds = number if number >= _SMALLEST_MS else number * 1000
    if not 0 <= milliseconds < _YEAR_10000_MS:
        raise InvalidInputError("timestamp must lie between the years 1970 and 9999")
    return round(milliseconds)
