"""Published model versions: their rows in the database, and their files."""

import json
import secrets
from itertools import pairwise
from typing import Any, NamedTuple

from anytimerec.store import quality, tenants
from anytimerec.store.clock import DAY_MS, HOUR_MS, MINUTE_MS
from anytimerec.store.database import Database
from anytimerec.store.errors import NotFoundError
from anytimerec.store.store import Store

GRACE_MS = MINUTE_MS  # for a server that has read the pointer to open the files
_KEEP_NEWEST = 5
_KEEP_PERIODS = 3  # and the last version of so many recent hours, and days, so that there is something to go back to


class Version(NamedTuple):
    version: int
    created_ms: int
    base_file: str
    delta_file: str | None
    cpu_us: int  # of the slice that made it
    damaged: int  # 1 once somebody has failed to read its files
    summary: dict[str, Any]  # method, settings, data position, total CPU and validated quality


_COLUMNS = ", ".join(Version._fields)


def new_file_name(tenant_id: str, at_ms: int) -> str:
    return f"{tenant_id}/{at_ms}-{secrets.token_hex(4)}.model"


def every(database: Database, tenant_id: str) -> list[Version]:
    """List the kept versions, newest first."""
    return _select(database, "ORDER BY version DESC", tenant_id)


def get(database: Database, tenant_id: str, version: int) -> Version:
    if found := _select(database, "AND version = ?", tenant_id, version):
        return found[0]
    raise NotFoundError(f"there is no model version {version}")


def _select(database: Database, clause: str, *parameters: object) -> list[Version]:
    rows = database.rows(f"SELECT {_COLUMNS} FROM versions WHERE tenant = ? {clause}", *parameters)
    return [Version._make((*row[:-1], json.loads(row[-1]))) for row in rows]


def publish(database: Database, tenant_id: str, draft: Version) -> int:
    """Give the draft the next number and point the tenant at it, inside the caller's transaction."""
    sql = "UPDATE tenants SET latest_version = latest_version + 1 WHERE id = ? RETURNING latest_version"
    [(version,)] = database.rows(sql, tenant_id)
    row = version, *draft[1:-1], json.dumps(draft.summary)
    database.run(f"INSERT INTO versions (tenant, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", tenant_id, *row)
    quality.note(database, tenant_id, version, draft.summary)
    return int(version)


def report_damage(database: Database, tenant_id: str, version: int) -> None:
    """Say that a version's files are corrupt or missing. If it is the latest, the builder writes a sound one."""
    with database.transaction():
        latest = tenants.lock(database, tenant_id).latest_version
        sql = "UPDATE versions SET damaged = 1 WHERE tenant = ? AND version = ? AND damaged = 0"
        if database.run(sql, tenant_id, version) and version == latest:
            database.run("UPDATE tenants SET change = change + 1 WHERE id = ?", tenant_id)


def pin(database: Database, tenant_id: str, version: int | None) -> None:
    """Serve this version whatever is built later. None goes back to serving the latest."""
    with database.transaction():
        tenants.lock(database, tenant_id)
        if version is not None:
            get(database, tenant_id, version)
        database.run("UPDATE tenants SET pinned_version = ? WHERE id = ?", version, tenant_id)


def worth_keeping(versions: list[Version], pinned: int | None, at_ms: int) -> list[Version]:
    """Choose among versions, newest first."""
    kept = {pinned, *(version.version for version in versions[:_KEEP_NEWEST])}
    kept |= {old.version for new, old in pairwise(versions) if new.created_ms > at_ms - GRACE_MS}
    for period_ms in HOUR_MS, DAY_MS:
        last_of_period = {version.created_ms // period_ms: version.version for version in reversed(versions)}
        kept.update(sorted(last_of_period.values())[-_KEEP_PERIODS:])
    return [version for version in versions if version.version in kept]


def prune(store: Store, tenant_id: str, at_ms: int) -> None:
    """Drop old versions, then every file that no version names, such as one left by a crash."""
    database = store.database
    names = store.files.list(tenant_id)  # first, so that a file written from now on is safe
    with database.transaction():
        pinned = tenants.lock(database, tenant_id).pinned_version
        versions = every(database, tenant_id)
        kept = worth_keeping(versions, pinned, at_ms)
        dropped = [(tenant_id, version.version) for version in versions if version not in kept]
        database.run_many("DELETE FROM versions WHERE tenant = ? AND version = ?", dropped)
        if database.row("SELECT 1 FROM builds WHERE tenant = ? AND builder IS NOT NULL", tenant_id):
            return  # a running slice may have written a file that it has yet to publish
    for name in set(names).difference(*((version.base_file, version.delta_file) for version in kept)):
        store.files.delete(name)


def delete_tenant(store: Store, tenant_id: str) -> None:
    """Remove all the tenant's models and data. The files go first, so that after a failure it can be tried again."""
    delete_files(store, tenant_id)
    tenants.delete(store.database, tenant_id)
    delete_files(store, tenant_id)  # in case a slice ended meanwhile


def delete_files(store: Store, tenant_id: str) -> None:
    for name in store.files.list(tenant_id):
        store.files.delete(name)
