"""Check events, and gather their lines for one transaction."""

from collections.abc import Collection

import numpy as np

from anytimerec.events.event import Event, EventItem, to_milliseconds
from anytimerec.events.limits import MAX_EVENT_ITEMS, MAX_QUANTITY, InvalidInputError, check_count, check_id
from anytimerec.events.lines import GUEST, LINE, UNIT, USER, Changes, order_key, pack_line

_TOO_MUCH = f"quantity is over the limit of {MAX_QUANTITY:,}, or is not a number"


class _Positions(dict[str, int]):
    """Numbers its keys in the order of their first use."""

    def __missing__(self, key: str) -> int:
        return self.setdefault(key, len(self))


class Batch:
    """One tenant's events. An event is added whole or not at all, and only while its plan leaves `room` for lines."""

    def __init__(self, room: int | None = None) -> None:
        self.events = 0
        self._room = room
        self._buyer_keys, self._item_ids = _Positions(), _Positions()
        self._buyers: list[int] = []
        self._lines = bytearray()
        self._erasures: dict[str, int] = {}

    def add(self, event: Event, default_ms: int) -> None:
        """Add the event, or raise `InvalidInputError`. `default_ms` is its time unless it states one."""
        user_id = "" if event.user_id is None else check_id("user_id", event.user_id)
        order_id = "" if event.order_id is None else check_id("order_id", event.order_id)
        stated_ms = None if event.timestamp is None else to_milliseconds(event.timestamp)
        time_ms = default_ms if stated_ms is None else stated_ms

        if event.type == "erase_user":
            if not user_id:
                raise InvalidInputError("erase_user needs a user_id")
            self._erasures[USER + user_id] = max(time_ms, self._erasures.get(USER + user_id, 0))
        elif user_id or order_id:
            key = USER + user_id if user_id else GUEST + order_id
            lines = _lines(event) if event.items else (_line(event, event.type == "return"),)
            if self._room is not None and len(self._buyers) + len(lines) > self._room:
                raise InvalidInputError("the tenant's stored-data limit is reached")
            for item_id, units in lines:
                if units:
                    order = order_key(order_id, stated_ms, units < 0)
                    self._buyers.append(self._buyer_keys[key])
                    self._lines += pack_line(self._item_ids[item_id], order, time_ms, units)
        else:
            raise InvalidInputError("an event needs a user_id, or an order_id if it is a guest order")
        self.events += 1

    def changes(self) -> Changes:
        buyers, lines = np.array(self._buyers, np.int64), np.frombuffer(self._lines.copy(), LINE)
        return Changes(list(self._buyer_keys), list(self._item_ids), buyers, lines, self._erasures)


def _lines(event: Event) -> Collection[tuple[str, int]]:
    """Add up the event's quantities by item, purchases and returns apart."""
    entries: list[Event | EventItem] = [*(event.items or ()), *([] if event.item_id in (None, "") else [event])]
    check_count("items in an event", len(entries), MAX_EVENT_ITEMS)
    totals: dict[tuple[str, bool], int] = {}
    for entry in entries:
        item_id, units = _line(entry, event.type == "return")
        total = totals[item_id, units < 0] = totals.get((item_id, units < 0), 0) + units
        if abs(total) > MAX_QUANTITY * UNIT:
            raise InvalidInputError(_TOO_MUCH)
    return [(item_id, units) for (item_id, _), units in totals.items()]


def _line(entry: Event | EventItem, is_return: bool) -> tuple[str, int]:
    """Give the item's id and its quantity in units, which are negative for a return."""
    item_id, quantity = entry.item_id, entry.quantity
    if item_id is None or item_id == "":
        raise InvalidInputError("a purchase or a return needs an item_id, or items that each have one")
    if quantity is None:
        units = UNIT
    elif abs(quantity) <= MAX_QUANTITY:  # refuses NaN too
        units = round(quantity * UNIT)
    else:
        raise InvalidInputError(_TOO_MUCH)
    return check_id("item_id", item_id), -abs(units) if is_return else units
