"""A few database connections, lent to the many threads that answer requests."""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Concatenate, ParamSpec, TypeVar

import structlog

from anytimerec.server.relay import step_aside
from anytimerec.store.database import Database
from anytimerec.store.engines import LOCK_TIMEOUT_S
from anytimerec.store.errors import UnavailableError

log = structlog.get_logger()

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_PROBE_S = 0.25
_READ_PATIENCE_S = 2  # for a free connection: a database that hangs must not hold up every caller


class _Waits(threading.local):
    total_s = 0.0


_waits = _Waits()


def working_s() -> float:
    """A clock that stands still while this thread waits for the database."""
    return time.monotonic() - _waits.total_s


class Connections:
    """While the database cannot be reached, calls fail at once and one thread waits for it to come back."""

    def __init__(self, url: str, size: int, writes: bool = False) -> None:
        self._url = url
        self._patience_s = LOCK_TIMEOUT_S if writes else _READ_PATIENCE_S
        self._idle = [Database(url, pooled=True) for _ in range(size)]  # a stack, so that few ever connect
        self._blocks = writes or self._idle[0].engine.dialect != "sqlite"
        self._tickets: SimpleQueue[None] = SimpleQueue()  # a semaphore, at a tenth of the cost
        self._outage = threading.Lock()
        for _ in range(size):
            self._tickets.put(None)

    @property
    def down(self) -> bool:
        return self._outage.locked()

    def run(
        self,
        work: Callable[Concatenate[Database, _Arguments], _Result],
        *arguments: _Arguments.args,
        **named: _Arguments.kwargs,
    ) -> _Result:
        """Call `work` with a database of its own."""
        if self._outage.locked():
            raise UnavailableError("the database is unavailable")
        if self._blocks or not self._idle:
            step_aside()
        started_s = time.monotonic()
        try:
            self._tickets.get(timeout=self._patience_s)
        except Empty:
            raise UnavailableError("the database is too slow") from None
        database = self._idle.pop()
        try:
            return work(database, *arguments, **named)
        except UnavailableError as error:
            self._begin_outage(error)
            raise
        finally:
            self._idle.append(database)
            self._tickets.put(None)
            if self._blocks:
                _waits.total_s += time.monotonic() - started_s

    def close(self) -> None:
        for database in list(self._idle):
            database.close()

    def _begin_outage(self, error: UnavailableError) -> None:
        if self._outage.acquire(blocking=False):
            log.error("database is unavailable", error=str(error))
            threading.Thread(target=self._await_recovery, daemon=True).start()

    def _await_recovery(self) -> None:
        database = Database(self._url)
        while not _answers(database):
            time.sleep(_PROBE_S)
        database.close()
        self._outage.release()
        log.info("database is back")


def _answers(database: Database) -> bool:
    try:
        return bool(database.rows("SELECT count(*) FROM alembic_version"))
    except UnavailableError:
        return False
