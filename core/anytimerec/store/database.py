"""One connection per thread, and transactions, for SQL that SQLite and PostgreSQL both understand."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from anytimerec.store.engines import Engine, engine_for
from anytimerec.store.errors import UnavailableError
from anytimerec.store.migrations import migrate

Row = tuple[Any, ...]

_REPEATABLE = ("SELECT", "BEGIN")


class _Session:
    connection: Any = None
    in_transaction = False
    must_scrub = False


class _SessionPerThread(_Session, threading.local):
    pass


class Database:
    """Safe to share between threads. Outside a transaction each statement commits alone. Parameters are `?`."""

    def __init__(self, url: str, *, pooled: bool = False) -> None:
        """A `pooled` database is one connection, which threads must use in turn."""
        self.url = url
        self.engine: Engine = engine_for(url)
        self._session = _Session() if pooled else _SessionPerThread()

    @classmethod
    def open(cls, url: str) -> "Database":
        """Connect, and create or upgrade the schema."""
        database = cls(url)
        migrate(database)
        return database

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        try:
            return self._execute(sql, parameters).fetchall()  # type: ignore[no-any-return]
        except self.engine.outages as error:
            raise self._unavailable(error) from error

    def row(self, sql: str, *parameters: object) -> Row | None:
        rows = self.rows(sql, *parameters)
        return rows[0] if rows else None

    def rows_among(self, sql: str, *parameters: object, keys: Sequence[object]) -> list[Row]:
        """Run a query whose last parameter is the list in `IN (...)`, however long that list is."""
        rows = []
        for query, some in self.engine.among(sql, keys) if len(keys) else ():
            rows += self.rows(query, *parameters, *some)
        return rows

    def pages(self, sql: str, *parameters: object, size: int) -> Iterator[list[Row]]:
        """Read a long result in bounded memory. Call it inside `snapshot`."""
        with self._guarded():
            yield from self.engine.pages(self._connection(), sql, parameters, size)

    def run(self, sql: str, *parameters: object) -> int:
        """Run a statement, and return how many rows it changed."""
        with self._guarded():
            return int(self._execute(sql, parameters).rowcount)

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._guarded():
            self.engine.execute_many(self._connection(), sql, rows)

    def transaction(self) -> AbstractContextManager[None]:
        """Write all or nothing, durably. Inside another transaction it is simply part of that one."""
        return self._between(self.engine.begin_write)

    def snapshot(self) -> AbstractContextManager[None]:
        """Read one consistent state, without holding up writers."""
        return self._between(self.engine.begin_read)

    def scrub_after_commit(self) -> None:
        """Once the current transaction commits, clear what it deleted from the database's files."""
        self._session.must_scrub = True

    def compact(self) -> None:
        """Rewrite the database's files, so that they hold live rows only. Writers wait meanwhile."""
        with self._guarded():
            self.engine.compact(self._connection())

    def close(self) -> None:
        """Close this thread's connection, which rolls back its transaction. The next call connects again."""
        connection, self._session.connection = self._session.connection, None
        if connection is not None:
            connection.close()

    @contextmanager
    def _between(self, begin: str) -> Iterator[None]:
        session = self._session
        if session.in_transaction:
            yield
            return
        self.run(begin)
        session.in_transaction, session.must_scrub = True, False
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            with suppress(UnavailableError):  # a broken connection has rolled back already
                self.run("ROLLBACK")
            raise
        finally:
            session.in_transaction = False
        if session.must_scrub:
            with self._guarded():
                self.engine.scrub(self._connection())

    def _execute(self, sql: str, parameters: Sequence[object]) -> Any:
        connection = self._connection()
        try:
            return self.engine.execute(connection, sql, parameters)
        except self.engine.outages:
            # An idle connection learns of a restart only when it is next used. A read is safe to send again.
            if self._session.in_transaction or not (self.engine.is_lost(connection) and sql.startswith(_REPEATABLE)):
                raise
        self.close()
        return self.engine.execute(self._connection(), sql, parameters)

    def _connection(self) -> Any:
        session = self._session
        if session.connection is None:
            if session.in_transaction:  # going on would commit the rest of the transaction without its start
                raise UnavailableError("the database connection was lost during a transaction")
            session.connection = self.engine.connect()
        return session.connection

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except self.engine.outages as error:
            raise self._unavailable(error) from error

    def _unavailable(self, error: Exception) -> UnavailableError:
        self.close()
        self.engine.unblock(error)
        reason = str(error).partition("\n")[0]  # later lines can quote a row
        return UnavailableError(f"the database is unavailable: {reason}")
