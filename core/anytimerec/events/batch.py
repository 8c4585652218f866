"""Check events, and gather their lines for one transaction."""

import numpy as np

from anytimerec.events.event import Event, Id, to_milliseconds
from anytimerec.events.limits import MAX_EVENT_ITEMS, MAX_QUANTITY, InvalidInputError, check_count, check_id
from anytimerec.events.lines import GUEST, LINE, UNIT, USER, Changes, order_key


class Batch:
    """One tenant's events. An event is added whole or not at all, and only while its plan leaves `room` for lines."""

    def __init__(self, room: int | None = None) -> None:
        self.events = 0
        self._room = room
        self._buyer_keys: dict[str, int] = {}
        self._item_ids: dict[str, int] = {}
        self._buyers: list[int] = []
        self._lines: list[tuple[int, int, int, int]] = []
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
            quantities = _quantities(event)
            if self._room is not None and len(self._lines) + len(quantities) > self._room:
                raise InvalidInputError("the tenant's stored-data limit is reached")
            for (item_id, is_return), quantity in quantities.items():
                item = self._item_ids.setdefault(item_id, len(self._item_ids))
                self._buyers.append(self._buyer_keys.setdefault(key, len(self._buyer_keys)))
                self._lines.append((item, order_key(order_id, stated_ms, is_return), time_ms, quantity))
        else:
            raise InvalidInputError("an event needs a user_id, or an order_id if it is a guest order")
        self.events += 1

    def changes(self) -> Changes:
        buyers, lines = np.array(self._buyers, np.int64), np.array(self._lines, LINE)
        return Changes(list(self._buyer_keys), list(self._item_ids), buyers, lines, self._erasures)


def _quantities(event: Event) -> dict[tuple[str, bool], int]:
    """Add up the event's signed quantities by item, purchases and returns apart."""
    totals: dict[tuple[str, bool], int] = {}
    is_return = event.type == "return"
    if event.items:
        check_count("items in an event", len(event.items), MAX_EVENT_ITEMS)
        for item in event.items:
            _add_item(totals, item.item_id, item.quantity, is_return)
    if event.item_id not in (None, "") or not event.items:
        _add_item(totals, event.item_id, event.quantity, is_return)
    return totals


def _add_item(totals: dict[tuple[str, bool], int], item_id: Id | None, quantity: float | None, is_return: bool) -> None:
    if item_id is None or item_id == "":
        raise InvalidInputError("a purchase or a return needs an item_id, or items that each have one")
    if quantity is None:
        quantity = 1
    is_return = is_return or quantity < 0
    key = check_id("item_id", item_id), is_return
    size = abs(quantity) * UNIT + abs(totals.get(key, 0))
    if not size <= MAX_QUANTITY * UNIT:  # refuses NaN too
        raise InvalidInputError(f"quantity is over the limit of {MAX_QUANTITY:,}, or is not a number")
    if units := round(size):
        totals[key] = -units if is_return else units
