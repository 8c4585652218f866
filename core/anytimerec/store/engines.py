"""All that differs between SQLite and PostgreSQL."""

import sqlite3
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any, Protocol

from anytimerec.events.limits import InvalidInputError

LOCK_TIMEOUT_S = 30


class Engine(Protocol):
    begin_write: str
    begin_read: str
    lock_schema: str  # run first in a transaction, so that one process migrates at a time
    find_table: str  # gives a row if the table that its parameter names exists
    dialect: str  # SQLAlchemy's name for it, which Alembic needs
    outages: tuple[type[Exception], ...]

    def connect(self) -> Any:
        """Open a DB-API connection in autocommit mode."""

    def translate(self, sql: str) -> str: ...

    def long_cursor(self, connection: Any) -> AbstractContextManager[Any]:
        """Give a cursor that does not hold its whole result in memory."""

    def scrub(self, connection: Any) -> None:
        """Clear deleted rows from the files."""

    def compact(self, connection: Any) -> None:
        """Clear stale copies of moved rows too."""


def engine_for(url: str) -> Engine:
    scheme, separator, rest = url.partition("://")
    if not separator:
        return Sqlite(Path(url))
    if scheme == "sqlite":
        return Sqlite(Path(rest.removeprefix("/")))
    raise InvalidInputError("the database must be a file path, a sqlite:/// URL or a postgresql:// URL")


class Sqlite:
    begin_write = "BEGIN IMMEDIATE"  # a deferred transaction that later needs the write lock fails without waiting
    begin_read = "BEGIN"
    lock_schema = "SELECT 1"  # the write lock is enough
    find_table = "SELECT 1 FROM sqlite_master WHERE name = ?"
    dialect = "sqlite"
    outages: tuple[type[Exception], ...] = (sqlite3.OperationalError,)

    def __init__(self, path: Path) -> None:
        self.path = path

    def connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=LOCK_TIMEOUT_S, isolation_level=None, cached_statements=256)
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

    def translate(self, sql: str) -> str:
        return sql

    def long_cursor(self, connection: sqlite3.Connection) -> AbstractContextManager[sqlite3.Cursor]:
        return closing(connection.cursor())

    def scrub(self, connection: sqlite3.Connection) -> None:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def compact(self, connection: sqlite3.Connection) -> None:
        connection.execute("VACUUM")
        self.scrub(connection)
