"""Turn plain Python values into the service's messages."""

from collections.abc import Iterable, Mapping
from typing import Any, Required, TypedDict, TypeVar, Unpack

import msgspec

from anytimerec.events.event import Id, from_json, to_milliseconds
from anytimerec.v1 import recommender_pb2 as pb
from anytimerec.v1.events_pb2 import Event, EventItem

_Value = TypeVar("_Value")


class ListOptions(TypedDict, total=False):
    """What every ranking takes. An item must pass every rule that is set."""

    limit: int
    offset: int
    explain: bool
    boosts: Iterable[pb.Boost]
    exclude_item_ids: Iterable[Id]
    only_item_ids: Iterable[Id] | None  # an empty list allows nothing
    categories: Iterable[str]
    min_price: float | None
    max_price: float | None


class ItemChange(TypedDict, total=False):
    """A change to one catalogue entry. Fields that are absent keep their value."""

    item_id: Required[Id]
    title: str
    categories: Iterable[str]
    price: float
    available: bool
    group_id: Id


def text(value: Id | None) -> str:
    """The number 17 is the id "17"."""
    return "" if value is None else str(value)


def listed(values: Iterable[_Value]) -> list[_Value]:
    if isinstance(values, str):  # it would pass for a list of its characters
        raise TypeError(f"expected a list, such as [{values!r}]")
    return list(values)


def texts(values: Iterable[Id]) -> list[str]:
    return list(map(str, listed(values)))


def list_fields(**options: Unpack[ListOptions]) -> dict[str, Any]:
    """Give the fields that all list requests share."""
    if unknown := options.keys() - ListOptions.__annotations__.keys():
        raise TypeError(f"unknown options: {', '.join(sorted(unknown))}")
    rules = pb.Filter(
        exclude_item_ids=texts(options.get("exclude_item_ids", ())),
        categories=texts(options.get("categories", ())),
        min_price=options.get("min_price"),
        max_price=options.get("max_price"),
    )
    if (only := options.get("only_item_ids")) is not None:
        rules.only_item_ids.SetInParent()
        rules.only_item_ids.extend(texts(only))
    return {name: options.get(name) for name in ("limit", "offset", "explain", "boosts")} | {"filter": rules}


def item_message(change: ItemChange | pb.Item) -> pb.Item:
    if isinstance(change, pb.Item):
        return change
    fields: dict[str, Any] = {name: value for name, value in change.items() if value is not None}
    fields |= {name: text(fields[name]) for name in fields.keys() & {"item_id", "group_id"}}
    categories = fields.pop("categories", None)
    item = pb.Item(**fields)
    if categories is not None:
        item.categories.SetInParent()
        item.categories.extend(texts(categories))
    return item


def event_message(fields: Mapping[str, Any] | Event) -> Event:
    """Read a mapping as the service would read its JSON."""
    if isinstance(fields, Event):
        return fields
    event = from_json(msgspec.json.encode(dict(fields)))
    message = Event(
        tenant=text(event.tenant),
        type=text(event.type),
        user_id=text(event.user_id),
        order_id=text(event.order_id),
        item_id=text(event.item_id),
        quantity=event.quantity,
        items=[EventItem(item_id=text(item.item_id), quantity=item.quantity) for item in event.items or ()],
    )
    if event.timestamp is not None:
        message.timestamp.FromMilliseconds(to_milliseconds(event.timestamp))
    return message
