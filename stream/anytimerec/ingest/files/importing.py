"""Write a file to a tenant's store. Every step is idempotent, so an import that stopped can be run again."""

from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from anytimerec.events.fold import warm_up
from anytimerec.events.limits import InvalidInputError
from anytimerec.events.lines import LINE, Changes
from anytimerec.ingest.files.contents import read_file
from anytimerec.ingest.files.pieces import Backlog, Pace
from anytimerec.ingest.files.report import Report
from anytimerec.ingest.files.table import Options
from anytimerec.store import items, tenants, traffic
from anytimerec.store.clock import now_ms
from anytimerec.store.database import Database
from anytimerec.store.items import ItemUpdate
from anytimerec.store.recording import record
from anytimerec.store.tenants import Tenant

_LEAST_ERASURES = 10


def import_file(database: Database, tenant: Tenant, path: Path, options: Options, report: Report) -> None:
    """Read the whole file, then write it in short transactions. A file that cannot be read changes nothing."""
    erasures: list[tuple[str, int]] = []
    updates: list[ItemUpdate] = []
    with TemporaryFile() as file:
        backlog = Backlog(file)
        for part in read_file(path, options, report, tenant=tenant.name):
            if isinstance(part, Changes):
                backlog.add(part)
                erasures += part.erasures.items()
            else:
                updates += part

        if report.kind != "catalogue":
            warm_up()
        erasures.sort()  # of a user's cut-offs, the latest wins
        for piece in Pace(_LEAST_ERASURES).slices(len(erasures)):  # first, so that erased lines are never stored
            record(
                database, tenant.id, Changes([], [], np.empty(0, np.int64), np.empty(0, LINE), dict(erasures[piece]))
            )
        for changes in backlog.pieces(report.progress):
            _record_within_limit(database, tenant.id, changes)

    for piece in Pace().slices(len(updates)):
        report.progress("Writing the catalogue", piece.start, len(updates))
        items.update(database, tenant.id, updates[piece], overwrite=report.kind == "catalogue")
    if report.kind != "catalogue":
        traffic.add(database, tenant.id, now_ms(), {"events": report.accepted, "rejected_events": report.rejected})


def _record_within_limit(database: Database, tenant_id: str, changes: Changes) -> None:
    """Lines that are stored already need no room, and only writing a piece shows which those are."""
    with database.transaction():
        before = tenants.lock(database, tenant_id).room
        record(database, tenant_id, changes)
        tenant = tenants.get(database, tenant_id)
        if before is not None and tenant.room is not None and tenant.room < min(before, 0):
            raise InvalidInputError(
                f"the file does not fit in the tenant's stored-data limit of {tenant.plan.max_rows:,} rows, and may be"
                " partly imported: raise the limit and import it again"
            )
