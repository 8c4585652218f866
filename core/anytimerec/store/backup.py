"""Backups. One is a ZIP file of a SQLite database and its model files, whichever engines it was taken from."""

import os
import secrets
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from anytimerec.events.limits import InvalidInputError
from anytimerec.model.format import CorruptModelError, ModelFile, NewerModelError
from anytimerec.store import offsets, tenants, versions
from anytimerec.store.database import Database, Row
from anytimerec.store.errors import ConflictError, NotFoundError, UnavailableError
from anytimerec.store.files import Files
from anytimerec.store.store import Store

_DATABASE, _MODELS = "anytimerec.db", "models/"
_PAGE_ROWS = 2_000
_TENANT_IDS = "SELECT id FROM tenants UNION SELECT tenant FROM api_keys WHERE tenant IS NOT NULL"  # deleted ones too


class Contents(NamedTuple):
    tenants: int
    lines: int
    model_files: int
    partitions: int  # of Kafka topics, each with the offset at which ingest resumes
    tenants_to_rebuild: int  # whose served model could not be read

    @classmethod
    def of(cls, database: Database) -> "Contents":
        [(tenant_count, lines)] = database.rows("SELECT count(*), coalesce(sum(lines), 0) FROM tenants")
        [(damaged,)] = database.rows("SELECT count(DISTINCT tenant) FROM versions WHERE damaged = 1")
        return cls(tenant_count, lines, len(_file_names(database)), len(offsets.every(database)), damaged)


def backup(store: Store, path: Path) -> Contents:
    """Save the state as of one moment. Nobody waits for it, and the file appears only when it is whole."""
    with _workbench(path.parent) as folder:
        with (
            closing(Database.open(str(folder / _DATABASE))) as copy,
            ZipFile(folder / "draft", "w", ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            with store.database.snapshot(), copy.transaction():
                _copy_rows(store.database, copy, _layout(copy), {})
            _save_models(store.files, copy, archive)
            contents = Contents.of(copy)
            copy.close()  # which empties its log into the one file
            archive.write(folder / _DATABASE, _DATABASE)
        with (folder / "draft").open("rb+") as draft:
            os.fchmod(draft.fileno(), 0o600)
            os.fsync(draft.fileno())
        (folder / "draft").replace(path)
    return contents


def restore(store: Store, path: Path, *, replace: bool = False) -> Contents:
    """Make the store hold the backup's state and nothing else, in one transaction.

    Each tenant gets a new id. So to the running roles it is a new tenant, and nothing that they have cached about the
    old one, under change numbers that will now be given out again, can reach it.
    """
    with _unpacked(path) as (archive, saved):
        _check_may_overwrite(store.database, replace)
        store.files.create()
        new_ids = {old_id: secrets.token_hex(8) for (old_id,) in saved.rows(_TENANT_IDS)}
        try:
            for _, name in _file_names(saved):
                store.files.write(_moved(name, new_ids), [_checked(archive.read(_MODELS + name))])
        except BaseException:
            _delete_models(store, list(new_ids.values()))
            raise
        _delete_models(store, _swap_in(saved, store.database, new_ids, replace))
        return Contents.of(saved)


def _swap_in(saved: Database, database: Database, new_ids: dict[str, str], replace: bool) -> list[str]:
    """Replace every row, and give the ids of the tenants that were there."""
    layout = _layout(saved)
    with database.transaction():
        database.run(database.engine.lock_writers)
        _check_may_overwrite(database, replace)
        old_ids, positions = [row[0] for row in database.rows("SELECT id FROM tenants")], offsets.every(database)
        for table in reversed(layout):
            database.run(f'DELETE FROM "{table}"')
        with saved.snapshot():
            _copy_rows(saved, database, layout, new_ids)
        for position in positions:  # without a row, nothing would stop a running consumer from going on where it is
            unread = offsets.Position(position.topic, position.partition)
            with suppress(ConflictError):
                offsets.move(database, unread, unread)
    if old_ids:
        database.compact()
    return old_ids


def _check_may_overwrite(database: Database, replace: bool) -> None:
    in_use = "SELECT 1 FROM tenants WHERE name <> ? OR items > 0 OR erasures > 0 UNION SELECT 1 FROM api_keys"
    if not replace and database.row(in_use, tenants.DEFAULT):
        raise ConflictError("the database is not empty: add --replace to discard all that it holds")


def _layout(sqlite: Database) -> dict[str, list[str]]:
    """Give each table's columns, `tenants` first. Heartbeats are about the processes that run now, and stay out."""
    sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN ('alembic_version', 'builders')"
    return {
        table: [column for (column,) in sqlite.rows("SELECT name FROM pragma_table_info(?)", table)]
        for (table,) in sqlite.rows(sql + " AND name NOT LIKE 'sqlite%' ORDER BY name <> 'tenants'")
    }


def _copy_rows(source: Database, target: Database, layout: dict[str, list[str]], new_ids: dict[str, str]) -> None:
    for table, columns in layout.items():
        names, marks = ", ".join(f'"{column}"' for column in columns), ", ".join("?" * len(columns))
        for page in source.pages(f'SELECT {names} FROM "{table}"', size=_PAGE_ROWS):
            rows = [_with_new_id(row, columns, new_ids) for row in page] if new_ids else page
            target.run_many(f'INSERT INTO "{table}" ({names}) VALUES ({marks})', rows)


def _file_names(database: Database) -> list[tuple[str, str]]:
    return database.rows(
        "SELECT tenant, base_file FROM versions WHERE damaged = 0"
        " UNION SELECT tenant, delta_file FROM versions WHERE damaged = 0 AND delta_file IS NOT NULL"
    )


def _save_models(files: Files, copy: Database, archive: ZipFile) -> None:
    """A file may be damaged, or pruned since the snapshot. The data is whole, so the builder can make up for it."""
    for tenant_id, name in _file_names(copy):
        try:
            archive.writestr(_MODELS + name, _checked(files.read(name)))
        except (CorruptModelError, NotFoundError):
            for version in versions.every(copy, tenant_id):
                if name in (version.base_file, version.delta_file):
                    versions.report_damage(copy, tenant_id, version.version)
    copy.run(
        "DELETE FROM versions WHERE damaged = 1 AND NOT EXISTS"
        " (SELECT 1 FROM tenants WHERE id = tenant AND version IN (latest_version, pinned_version))"
    )


def _checked(content: bytes | memoryview) -> memoryview:
    try:
        ModelFile.parse(memoryview(content))
    except NewerModelError as error:
        raise ConflictError(str(error)) from None
    return memoryview(content)


def _moved(name: str, new_ids: dict[str, str]) -> str:
    file = PurePosixPath(name)
    return f"{new_ids[file.parent.name]}/{file.name}"


def _with_new_id(row: Row, columns: list[str], new_ids: dict[str, str]) -> Row:
    values = list(row)
    for n, column in enumerate(columns):
        if column in ("id", "tenant"):
            values[n] = new_ids.get(row[n], row[n])
        elif column in ("base_file", "delta_file") and row[n]:
            values[n] = _moved(row[n], new_ids)
    return tuple(values)


def _delete_models(store: Store, tenant_ids: list[str]) -> None:
    with suppress(UnavailableError):  # no row names them, so they only take up room
        for tenant_id in tenant_ids:
            versions.delete_files(store, tenant_id)


@contextmanager
def _unpacked(path: Path) -> Iterator[tuple[ZipFile, Database]]:
    """Open a backup. Its database is migrated like any other, and refused if a later release made it."""
    try:
        with _workbench(None) as folder, ZipFile(path) as archive:
            if _DATABASE not in archive.namelist():
                raise BadZipFile(f"it holds no {_DATABASE}")
            with closing(Database.open(archive.extract(_DATABASE, folder))) as saved:
                yield archive, saved
    except (BadZipFile, EOFError, zlib.error, sqlite3.DatabaseError, CorruptModelError) as error:
        raise InvalidInputError(f"{path} is not a backup, or is damaged: {error}") from None


@contextmanager
def _workbench(parent: Path | None) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix=".anytimerec-backup-", dir=parent) as folder:
            yield Path(folder)
    except OSError as error:
        raise UnavailableError(f"the backup's files cannot be used: {error}") from None
