"""Sort records into each tenant's changes and the dead letters, and write the changes."""

from collections.abc import Iterable
from typing import NamedTuple

from anytimerec.events.batch import Batch
from anytimerec.events.event import from_protobuf
from anytimerec.events.limits import MAX_MESSAGE_BYTES, InvalidInputError, check_count
from anytimerec.ingest import formats
from anytimerec.ingest.reader import Record
from anytimerec.ingest.settings import Topic
from anytimerec.store import items, tenants, traffic
from anytimerec.store.clock import now_ms
from anytimerec.store.database import Database
from anytimerec.store.errors import NotFoundError
from anytimerec.store.items import ItemUpdate, named
from anytimerec.store.recording import record as record_changes
from anytimerec.store.tenants import Tenant


class DeadLetter(NamedTuple):
    record: Record
    reason: str


class _Share:
    """One tenant's part of an intake."""

    def __init__(self, tenant: Tenant) -> None:
        self.tenant = tenant
        self.batch = Batch(tenant.room)
        self.updates: list[ItemUpdate] = []
        self.new_item_ids: set[str] = set()
        self.rejected = 0


class Intake:
    def __init__(self, database: Database) -> None:
        self.dead_letters: list[DeadLetter] = []
        self._database = database
        self._shares: dict[str, _Share | None] = {}

    @property
    def events(self) -> int:
        return sum(share.batch.events for share in self._shares.values() if share)

    def add(self, topic: Topic, records: Iterable[Record], *, is_replay: bool = False) -> None:
        decode, holds_events, arrival_ms = formats.event_decoder(topic), topic.holds == "events", now_ms()
        shares: dict[str | None, _Share] = {}  # by what the record says of its tenant
        for record in records:
            value, named = record.value, None
            try:
                if value is None:
                    raise InvalidInputError("the record has no value")
                if len(value) > MAX_MESSAGE_BYTES:
                    check_count("bytes in a record", len(value), MAX_MESSAGE_BYTES)
                if not holds_events:
                    named, updates = formats.catalogue_updates(topic, value, record.headers)
                    self._add_updates(self._share(topic, named), updates)
                    continue
                headers = record.headers
                event = from_protobuf(value) if headers and formats.is_protobuf(headers) else decode(value)
                if event is not None:
                    named = event.tenant
                    share = shares.get(named) or shares.setdefault(named, self._share(topic, named))
                    share.batch.add(event, record.timestamp if record.timestamp > 0 else arrival_ms)
            except (InvalidInputError, NotFoundError) as error:
                self.dead_letters.append(DeadLetter(record, str(error)))
                if not is_replay and (sender := self._find(topic.tenant or named or tenants.DEFAULT)):
                    sender.rejected += 1

    def write(self) -> None:
        """Write inside the caller's transaction. Every writer locks tenants in order of id, so none deadlocks."""
        for share in sorted(filter(None, self._shares.values()), key=lambda share: share.tenant.id):
            tenant_id = share.tenant.id
            if share.updates:
                items.update(self._database, tenant_id, share.updates)
            record_changes(self._database, tenant_id, share.batch.changes())
            counts: dict[traffic.Name, int] = {"events": share.batch.events, "rejected_events": share.rejected}
            traffic.add(self._database, tenant_id, now_ms(), counts)

    def _share(self, topic: Topic, named: str | None) -> _Share:
        if topic.tenant and named and named != topic.tenant:
            raise InvalidInputError(f"the topic is bound to the tenant {topic.tenant!r}, and the record names another")
        name = topic.tenant or named or tenants.DEFAULT
        if share := self._find(name):
            return share
        raise NotFoundError(f"there is no tenant {name[:80]!r}")

    def _find(self, name: str) -> _Share | None:
        if name not in self._shares:
            try:
                self._shares[name] = _Share(tenants.find(self._database, name))
            except NotFoundError:
                self._shares[name] = None
        return self._shares[name]

    def _add_updates(self, share: _Share, updates: list[ItemUpdate]) -> None:
        """Refuse here what `items.update` would refuse later, when it would take the other records with it."""
        if (room := share.tenant.room) is not None:
            item_ids = {update.item_id for update in updates} - share.new_item_ids
            new = item_ids - {item.item_id for item in named(self._database, share.tenant.id, list(item_ids))}
            if new and len(share.new_item_ids) + len(new) > room:
                raise InvalidInputError("the tenant's stored-data limit is reached")
            share.new_item_ids |= new
        share.updates += updates
