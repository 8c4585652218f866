"""The two calls that change a shop: events, and the catalogue."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from anytimerec.events.batch import Batch
from anytimerec.events.event import Event
from anytimerec.events.limits import MAX_RECORD_EVENTS, InvalidInputError, check_count
from anytimerec.server import rules
from anytimerec.store import items, recording, tenants, traffic
from anytimerec.store.clock import now_ms
from anytimerec.store.database import Database
from anytimerec.store.items import MAX_CATEGORIES, ItemUpdate
from anytimerec.store.tenants import Tenant
from anytimerec.v1 import recommender_pb2 as pb

Encoded = TypeVar("Encoded")

MAX_UPDATED_ITEMS = 10_000


def record(
    database: Database, tenant: Tenant, events: Sequence[Encoded], decode: Callable[[Encoded], Event]
) -> pb.RecordResponse:
    """Store the valid events in one transaction, and give the reason for each of the others."""
    check_count("events in a Record", len(events), MAX_RECORD_EVENTS)
    reply, arrival_ms = pb.RecordResponse(), now_ms()
    batch = Batch(None if tenant.room is None else tenants.get(database, tenant.id).room)
    for index, encoded in enumerate(events):
        try:
            event = decode(encoded)
            if event.tenant and event.tenant != tenant.name:
                raise InvalidInputError(f"the call is for the tenant {tenant.name!r}, and the event names another")
            batch.add(event, arrival_ms)
        except InvalidInputError as error:
            reply.rejected.add(index=index, reason=str(error))
    reply.accepted, changes = batch.events, batch.changes()
    with database.transaction():
        recording.record(database, tenant.id, changes)
        traffic.add(database, tenant.id, arrival_ms, {"events": reply.accepted, "rejected_events": len(reply.rejected)})
    return reply


def update_items(database: Database, tenant: Tenant, changes: Sequence[pb.Item]) -> pb.UpdateItemsResponse:
    """Apply all the changes, or none."""
    check_count("items in an UpdateItems", len(changes), MAX_UPDATED_ITEMS)
    updates = []
    for index, change in enumerate(changes):
        try:
            updates.append(_update(change))
        except InvalidInputError as error:
            raise InvalidInputError(f"items[{index}]: {error}") from None
    items.update(database, tenant.id, updates)
    return pb.UpdateItemsResponse(updated=len(updates))


def _update(change: pb.Item) -> ItemUpdate:
    present: dict[str, Any] = {"item_id": "", **{field.name: value for field, value in change.ListFields()}}
    if "categories" in present:
        check_count("categories of an item", len(change.categories), MAX_CATEGORIES)
        present["categories"] = rules.texts(change.categories)
    update = ItemUpdate(**present)
    update.check()
    return update
