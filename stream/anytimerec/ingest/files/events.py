"""Read a JSON Lines file of events, each exactly as if it had come over Kafka."""

from collections.abc import Iterator
from pathlib import Path

from anytimerec.events.batch import Batch
from anytimerec.events.event import from_json
from anytimerec.events.limits import InvalidInputError
from anytimerec.events.lines import UNDATED, Changes
from anytimerec.ingest.files.jsonlines import JsonLines
from anytimerec.ingest.files.report import Report

_CHARACTERS_PER_PART = 4 << 20


def read_events(path: Path, table: JsonLines, tenant: str | None, report: Report) -> Iterator[Changes]:
    """Give the events in parts. If a tenant is named, reject the events that name another."""
    report.kind = "events"
    written_ms = int(path.stat().st_mtime * 1000)  # with the clock's time, a second import would erase more
    batch, characters = Batch(), 0
    for number, line in table.lines():
        try:
            event = from_json(line.encode())
            if tenant and event.tenant and event.tenant != tenant:
                raise InvalidInputError(f"the event is for the tenant {event.tenant[:64]!r}: see --tenant")
            batch.add(event, written_ms if event.type == "erase_user" else UNDATED)
            report.accepted += 1
        except InvalidInputError as error:
            report.reject(number, str(error))
        if (characters := characters + len(line)) > _CHARACTERS_PER_PART:
            yield batch.changes()
            batch, characters = Batch(), 0
    yield batch.changes()
