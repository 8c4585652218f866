"""PostgreSQL, through psycopg."""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg import errors
from psycopg.abc import Buffer
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import NumericBinaryLoader

from anytimerec.events.limits import InvalidInputError

Connection = psycopg.Connection[Any]

LOCK_TIMEOUT_S = 10

# With a bare @ or / in a password, libpq takes part of it for the host or the database, and quotes that in errors.
_URL = re.compile(r"\w+://([^@/?]*@)?[^@]*")
_DEFAULTS = {"connect_timeout": 3, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 10_000}
_STRING_OR_PARAMETER = re.compile(r"'[^']*'|\?")

# Every query has an index made for it. A new or growing table has no useful statistics, and a plan that scans it
# would stay cached while it fills up.
_PLANNING = "SET enable_seqscan = off; SET jit = off"

# `idle_in_transaction_session_timeout` would miss a client that froze in the middle of a pipeline.
_EVICT_FROZEN_WRITERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
    AND application_name = current_setting('application_name') AND backend_xid IS NOT NULL
    AND wait_event IN ('ClientRead', 'ClientWrite') AND state_change < now() - 0.8 * $1 * interval '1 second'
"""


class Postgres:
    begin_write = "BEGIN ISOLATION LEVEL READ COMMITTED"  # writers take row locks, and must see what they waited for
    begin_read = "BEGIN ISOLATION LEVEL REPEATABLE READ"
    lock_schema = "SELECT pg_advisory_xact_lock(hashtext('anytimerec schema'))"
    lock_writers = "LOCK TABLE offsets, tenants IN EXCLUSIVE MODE"
    find_table = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
    dialect = "postgresql"
    outages: tuple[type[Exception], ...] = (
        psycopg.OperationalError,
        errors.InsufficientPrivilege,
        errors.ReadOnlySqlTransaction,  # after a failover, the connection may lead to a standby
    )

    def __init__(self, url: str) -> None:
        try:
            stated = conninfo_to_dict(url) if _URL.fullmatch(url) else None
        except psycopg.ProgrammingError:  # its message quotes the URL
            stated = None
        if stated is None:
            raise InvalidInputError(
                "the database URL must look like postgresql://USER:PASSWORD@HOST:PORT/NAME, with libpq's options"
                " and with any @, / or % in the password percent-encoded"
            )
        self._options: dict[str, Any] = {"application_name": "anytimerec", **_DEFAULTS, **stated}
        self._options["client_encoding"] = "UTF8"

    def connect(self) -> Connection:
        connection = psycopg.connect(**self._options, autocommit=True, cursor_factory=psycopg.RawCursor)
        if connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
            connection.close()
            raise InvalidInputError("the PostgreSQL database must have the encoding UTF8, to hold any shop's ids")
        connection.adapters.register_loader("numeric", _PlainNumber)
        connection.execute(f"{_PLANNING}; SET lock_timeout = '{LOCK_TIMEOUT_S}s'")
        return connection

    def execute(self, connection: Connection, sql: str, parameters: Sequence[object]) -> Any:
        return connection.execute(_numbered(sql), parameters, binary=True)

    def execute_many(self, connection: Connection, sql: str, rows: Iterable[Sequence[object]]) -> None:
        connection.cursor().executemany(_numbered(sql), rows)

    def pages(self, connection: Connection, sql: str, parameters: Sequence[object], size: int) -> Iterator[list[Any]]:
        """The cursor ends with its transaction. Closing it from here could come too late, and abort the next one."""
        cursor = f"pages_{secrets.token_hex(4)}"
        connection.execute(f"DECLARE {cursor} NO SCROLL CURSOR FOR {_numbered(sql)}", parameters)
        while page := connection.execute(f"FETCH {size:d} FROM {cursor}", binary=True, prepare=False).fetchall():
            yield page

    def among(self, sql: str, keys: Sequence[object]) -> Iterator[tuple[str, Sequence[object]]]:
        yield sql.replace("IN (...)", "= ANY(?)"), [list(keys)]

    def is_lost(self, connection: Connection) -> bool:
        return connection.broken

    def unblock(self, error: Exception) -> None:
        if isinstance(error, errors.LockNotAvailable):
            with suppress(psycopg.Error), self.connect() as connection:
                connection.execute(_EVICT_FROZEN_WRITERS, [LOCK_TIMEOUT_S])

    def scrub(self, connection: Connection) -> None:
        """Autovacuum does this in its own time."""

    compact = scrub


class _PlainNumber(NumericBinaryLoader):
    """Give sums and averages as SQLite does, and not as `Decimal`."""

    def load(self, data: Buffer) -> Any:
        value = super().load(data)
        return int(value) if value.as_tuple().exponent == 0 else float(value)


@lru_cache(maxsize=1024)
def _numbered(sql: str) -> str:
    numbers = count(1)
    return _STRING_OR_PARAMETER.sub(lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql)
