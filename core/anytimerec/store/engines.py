"""All that differs between database engines, and how SQLite does it."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Protocol

from anytimerec.events.limits import InvalidInputError
from anytimerec.store import extras

LOCK_TIMEOUT_S = 30

_KEYS_PER_QUERY = 500
_SCRUB_WAIT_S = 2


class Engine(Protocol):
    begin_write: str
    begin_read: str
    lock_schema: str  # run first in a transaction, so that one process migrates at a time
    lock_writers: str  # run first in a transaction, to keep all other writers out
    find_table: str  # gives a row if the table that its parameter names exists
    dialect: str  # SQLAlchemy's name for it, which Alembic needs
    outages: tuple[type[Exception], ...]

    def connect(self) -> Any:
        """Open a DB-API connection in autocommit mode."""

    def execute(self, connection: Any, sql: str, parameters: Sequence[object]) -> Any:
        """Run a statement, and give its cursor."""

    def execute_many(self, connection: Any, sql: str, rows: Iterable[Sequence[object]]) -> None: ...

    def pages(self, connection: Any, sql: str, parameters: Sequence[object], size: int) -> Iterator[list[Any]]:
        """Read a result without holding all of it in memory."""

    def among(self, sql: str, keys: Sequence[object]) -> Iterator[tuple[str, Sequence[object]]]:
        """Turn a query with `IN (...)` into real ones, each with the parameters that stand for its keys."""

    def is_lost(self, connection: Any) -> bool:
        """Whether the server has hung up."""

    def unblock(self, error: Exception) -> None:
        """If the error was a long wait for a frozen process's lock, take the lock from it."""

    def scrub(self, connection: Any) -> None:
        """Clear deleted rows from the files: now, or as soon as a long read has ended."""

    def compact(self, connection: Any) -> None:
        """Clear stale copies of moved rows too."""


def engine_for(url: str) -> Engine:
    scheme, separator, rest = url.partition("://")
    if not separator and "password=" not in url:  # libpq's other form must not become a file's name
        return Sqlite(Path(url))
    if scheme == "sqlite":
        return Sqlite(Path(rest.removeprefix("/")))
    if scheme in ("postgresql", "postgres"):
        extras.require("postgres", "PostgreSQL")
        from anytimerec.store.postgres import Postgres

        return Postgres(url)
    raise InvalidInputError("the database must be a file path, a sqlite:/// URL or a postgresql:// URL")


class Sqlite:
    begin_write = "BEGIN IMMEDIATE"  # a deferred transaction that later needs the write lock fails without waiting
    begin_read = "BEGIN"
    lock_schema = lock_writers = "SELECT 1"  # the write lock is enough
    find_table = "SELECT 1 FROM sqlite_master WHERE name = ?"
    dialect = "sqlite"
    outages: tuple[type[Exception], ...] = (sqlite3.OperationalError,)

    def __init__(self, path: Path) -> None:
        self.path = path
        self._scrubber = threading.Thread()

    def connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(
            self.path, timeout=LOCK_TIMEOUT_S, isolation_level=None, check_same_thread=False, cached_statements=256
        )
        connection.executescript(
            """
            PRAGMA journal_mode = WAL;
            PRAGMA journal_size_limit = 67108864;
            PRAGMA synchronous = FULL;
            PRAGMA secure_delete = ON;
            PRAGMA foreign_keys = ON;
            PRAGMA cache_size = -32768;
            """
        )
        return connection

    def execute(self, connection: sqlite3.Connection, sql: str, parameters: Sequence[object]) -> sqlite3.Cursor:
        return connection.execute(sql, parameters)

    def execute_many(self, connection: sqlite3.Connection, sql: str, rows: Iterable[Sequence[object]]) -> None:
        connection.executemany(sql, rows)

    def pages(self, connection: Any, sql: str, parameters: Sequence[object], size: int) -> Iterator[list[Any]]:
        with closing(connection.execute(sql, parameters)) as cursor:
            while page := cursor.fetchmany(size):
                yield page

    def among(self, sql: str, keys: Sequence[object]) -> Iterator[tuple[str, Sequence[object]]]:
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            yield sql.replace("...", ",".join("?" * len(some))), some

    def is_lost(self, connection: sqlite3.Connection) -> bool:
        return False

    def unblock(self, error: Exception) -> None:
        """Only the frozen process's death frees a file lock, and its supervisor sees to that."""

    def scrub(self, connection: sqlite3.Connection) -> None:
        if not _empty_the_log(connection, 0 if self._scrubber.is_alive() else _SCRUB_WAIT_S):
            logging.getLogger(__name__).warning("a long read keeps deleted rows in the database's files for now")
            if not self._scrubber.is_alive():
                self._scrubber = threading.Thread(target=self._scrub_later, daemon=True)
                self._scrubber.start()

    def _scrub_later(self) -> None:
        """Writers go on meanwhile."""
        while True:
            time.sleep(_SCRUB_WAIT_S)
            with suppress(sqlite3.OperationalError), closing(self.connect()) as connection:
                if _empty_the_log(connection, wait_s=0):
                    return

    def compact(self, connection: sqlite3.Connection) -> None:
        connection.execute("VACUUM")
        self.scrub(connection)


def _empty_the_log(connection: sqlite3.Connection, wait_s: float) -> bool:
    """The checkpoint keeps writers out while it waits for readers, so it is tried briefly and often."""
    deadline_s = time.monotonic() + wait_s
    connection.execute("PRAGMA busy_timeout = 50")
    while (
        is_busy := connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    ) and time.monotonic() < deadline_s:
        time.sleep(0.05)
    connection.execute(f"PRAGMA busy_timeout = {1000 * LOCK_TIMEOUT_S}")
    return not is_busy
